// A Log as bytes, so that a piece scanned by one process can be appended in another.
#include "readers/omniprobe/log.hpp"

namespace numaloc::omniprobe {
namespace {

// Padding holds whatever lay in memory, so a type that has any does not compile as plain bytes.
template <class T>
constexpr bool kIsPlainBytes = std::has_unique_object_representations_v<T>;

// One description serves both directions. `Archive::raw` moves bytes, and `Archive::kLoads` says
// whether containers must first be sized.
template <class Archive>
struct Transfer : Archive {
  template <class... Ts>
  void operator()(Ts&... values) {
    (one(values), ...);
  }

  template <class T>
    requires kIsPlainBytes<T>
  void one(T& value) {
    this->raw(&value, sizeof value);
  }

  template <class T>
    requires requires(T items) { items.resize(0); }
  void one(T& items) {
    uint64_t size = items.size();
    one(size);
    items.resize(size);
    using Item = typename T::value_type;
    if constexpr (kIsPlainBytes<Item>) {
      if (size > 0) this->raw(items.data(), size * sizeof(Item));
    } else {
      for (Item& item : items) one(item);
    }
  }

  template <class A, class B>
  void one(std::pair<A, B>& pair) {
    (*this)(pair.first, pair.second);
  }

  template <class T>
  void one(std::optional<T>& maybe) {
    bool present = maybe.has_value();
    one(present);
    if (present) one(maybe ? *maybe : maybe.emplace());
  }

  template <class T>
  void one(Interner<T>& table) {
    (*this)(table.items, table.starts);
    if constexpr (Archive::kLoads) {
      const Interner<T> unindexed = std::exchange(table, {});
      for (uint32_t id = 0; id < unindexed.size(); ++id) table.intern(unindexed[id]);
    }
  }

  void one(Half& half) { (*this)(half.fields, half.lanes, half.line, half.is_row, half.kernel); }

  void one(Recording& all) {
    (*this)(all.sites, all.shapes, all.site_shapes, all.waves, all.histories, all.blocks,
            all.dropped_lanes, all.waves_per_workgroup, all.has_stray_lanes);
  }

  void one(Log& log) {
    (*this)(log.halves, log.expected_twin, log.damage.count, log.damage.earliest, log.refusal,
            log.lines, log.json_records, log.rows);
    uint64_t count = log.dispatches.size();
    one(count);
    for (auto entry = log.dispatches.begin(); count > 0; --count) {
      DispatchKey key = Archive::kLoads ? DispatchKey() : entry++->first;
      one(key);
      one(log.dispatches[key]);
    }
  }
};

struct Saver {
  static constexpr bool kLoads = false;
  void raw(const void* data, size_t size) { bytes.append(static_cast<const char*>(data), size); }
  std::string bytes;
};

struct Loader {
  static constexpr bool kLoads = true;
  void raw(void* data, size_t size) {
    if (size > bytes.size()) throw InputError("a pickled piece of a log is cut short");
    std::memcpy(data, bytes.data(), size);
    bytes.remove_prefix(size);
  }
  std::string_view bytes;
};

}  // namespace

std::string serialise(const Log& log) {
  Transfer<Saver> saver;
  saver(const_cast<Log&>(log));  // saving changes nothing
  return std::move(saver.bytes);
}

Log deserialise(std::string_view bytes) {
  Transfer<Loader> loader{{bytes}};
  Log log;
  loader(log);
  return log;
}

}  // namespace numaloc::omniprobe
