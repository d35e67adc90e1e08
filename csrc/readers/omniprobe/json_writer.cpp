#include "readers/omniprobe/json_writer.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <string>

namespace numaloc {
namespace {

constexpr size_t kFlushBytes = 1 << 20;
constexpr size_t kMaxDigits = 20;
constexpr size_t kMaxRecordBytes = 1024 + kMaxLanes * (kMaxDigits + 1);  // without the name

constexpr auto kFourDigits = [] {
  std::array<std::array<char, 4>, 10000> table{};
  for (int value = 0; value < 10000; ++value) {
    for (int at = 3, rest = value; at >= 0; --at, rest /= 10) {
      table[value][at] = static_cast<char>('0' + rest % 10);
    }
  }
  return table;
}();

// Appends to a buffer that is known to have room.
class Printer {
 public:
  explicit Printer(char* start) : at(start) {}

  void text(std::string_view piece) { at = std::copy(piece.begin(), piece.end(), at); }

  void field(std::string_view key, uint64_t value) {
    text(key);
    at = std::to_chars(at, at + kMaxDigits, value).ptr;
  }

  // Neighbouring lanes differ only in their last digits, so the others are converted once.
  void address(Address value) {
    constexpr Address kLowLimit = 100'000'000;
    const Address high = value / kLowLimit, low = value % kLowLimit;
    if (high == 0) return field("", value);
    if (high != high_) {
      high_ = high;
      num_high_digits_ =
          std::to_chars(high_digits_, std::end(high_digits_), high).ptr - high_digits_;
    }
    std::memcpy(at, high_digits_, sizeof high_digits_);
    at += num_high_digits_;
    std::memcpy(at, &kFourDigits[low / 10000], 4);
    std::memcpy(at + 4, &kFourDigits[low % 10000], 4);
    at += 8;
  }

  char* at;

 private:
  Address high_ = 0;
  char high_digits_[16] = {};
  ptrdiff_t num_high_digits_ = 0;
};

std::string_view op_type(Operation operation) {
  if (operation == Operation::kAtomic) return "readwrite";
  return writes(operation) ? "write" : "read";
}

void print_record(const Program& program, const Stream& stream, const Op& op, Address address,
                  const TileRecord& record, uint64_t timestamp, Printer& out) {
  uint32_t lanes = 0;
  for (const Run& run : program.shape(record.shape)) lanes += run.count;
  const Site& site = program.site(op);
  out.field(",\"exec\": ", UINT64_MAX >> (kMaxLanes - lanes));
  out.field(",\"timestamp\": ", timestamp);
  out.field(",\"dwarf_line\": ", site.line);
  // A reader infers one width per source position, so sites with no position must still differ.
  out.field(",\"dwarf_column\": ", site.line == 0 && site.column == 0 ? op.site : site.column);
  out.field(",\"block_idx_x\": ", stream.x);
  out.field(",\"block_idx_y\": ", stream.y);
  out.field(",\"block_idx_z\": ", stream.z);
  out.field(",\"wave_num\": ", stream.first_wave + record.wave);
  out.field(",\"xcc_id\": ", stream.observed_die == kUnknownDie ? 0 : stream.observed_die);
  out.field(",\"se_id\": 0,\"cu_id\": 0,\"active_lane_count\": ", lanes);
  out.text(",\"user_type\": 0,\"op_type\": \"");
  out.text(op_type(site.operation));
  out.text("\",\"addresses\": [");
  program.for_each_lane(record.shape, address + static_cast<Address>(record.offset_bytes),
                        [&](Address lane) {
                          out.address(lane);
                          out.text(",");
                        });
  --out.at;
  out.text("]}\n");
}

}  // namespace

std::array<Address, 2> lane_address_range(const Program& program) {
  std::array<Address, 2> range = {kAddressLimit, 0};
  for (const Stream& stream : program.columns().streams) {
    program.for_each_op(stream, [&](const Op& op, uint32_t trips) {
      if (op.kind != OpKind::kAccess) return;
      const auto [low, end] = program.bounds(op, trips);
      range = {std::min(range[0], low), std::max(range[1], end - program.site(op).width_bytes)};
    });
  }
  return range;
}

void write_omniprobe_json(const Program& program, std::string_view kernel, uint64_t dispatch_id,
                          const std::function<void(std::string_view)>& sink, Progress& progress) {
  const std::string opening = "{\"kernel_name\": \"" + std::string(kernel) +
                              "\",\"dispatch_id\": " + std::to_string(dispatch_id);
  std::string buffer(kFlushBytes + opening.size() + kMaxRecordBytes, '\0');
  Printer out(buffer.data());
  uint64_t records = 0, reported = 0;
  const auto flush = [&] {
    sink({buffer.data(), static_cast<size_t>(out.at - buffer.data())});
    out.at = buffer.data();
    progress.advance(records - reported);
    reported = records;
  };
  for (const Stream& stream : program.columns().streams) {
    program.for_each_step(stream, [&](const Op& op, uint32_t iteration) {
      if (op.kind != OpKind::kAccess) return;
      for (const TileRecord& record : program.tile(op.argument)) {
        out.text(opening);
        print_record(program, stream, op, program.address(op, iteration), record, ++records, out);
        if (out.at >= buffer.data() + kFlushBytes) flush();
      }
    });
  }
  flush();
}

}  // namespace numaloc
