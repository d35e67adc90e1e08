#include "trace/payload.hpp"

#include <functional>
#include <utility>

#include "support/error.hpp"
#include "support/interner.hpp"

namespace numaloc::nloc {
namespace {

constexpr size_t kOpsPerProgressCheck = 1 << 20;

void require(bool holds, const char* fault) {
  if (!holds) throw InputError(std::string("malformed trace: ") + fault);
}

class Encoder {
 public:
  void number(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
    bytes.push_back(static_cast<char>(value));
  }

  void difference(uint64_t value, uint64_t& previous) {
    const uint64_t step = value - previous;
    number((step << 1) ^ (0 - (step >> 63)));
    previous = value;
  }

  template <class Row, class... Field>
  void table(const std::vector<Row>& rows, Field... members) {
    number(rows.size());
    fields(rows, members...);
  }

  template <class Row, class... Field>
  void fields(const std::vector<Row>& rows, Field... members) {
    (column(rows, members), ...);
  }

  std::string bytes;

 private:
  template <class Row, class Field>
  void column(const std::vector<Row>& rows, Field field) {
    uint64_t previous = 0;
    for (const Row& row : rows) {
      difference(static_cast<uint64_t>(std::invoke(field, row)), previous);
    }
  }
};

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && at_ != end_; shift += 7) {
      const auto byte = static_cast<uint8_t>(*at_++);
      value |= uint64_t{byte & 0x7fu} << shift;
      if (byte < 0x80) return value;
    }
    throw InputError("malformed trace: a number with no end");
  }

  uint64_t difference(uint64_t& previous) {
    const uint64_t folded = number();
    return previous += (folded >> 1) ^ (0 - (folded & 1));
  }

  size_t count(size_t min_bytes_each) {
    const uint64_t rows = number();
    require(rows <= remaining() / min_bytes_each && rows <= UINT32_MAX, "more rows than bytes");
    return rows;
  }

  template <class Row, class... Field>
  void table(std::vector<Row>& rows, Field... members) {
    rows.resize(count(sizeof...(members)));
    fields(rows, members...);
  }

  template <class Row, class... Field>
  void fields(std::vector<Row>& rows, Field... members) {
    (column(rows, members), ...);
  }

  template <class T>
  static void narrow(uint64_t value, T& field) {
    field = static_cast<T>(value);
    if (static_cast<uint64_t>(field) != value) require(false, "a number too large for its field");
  }

  size_t remaining() const { return static_cast<size_t>(end_ - at_); }

 private:
  template <class Row, class Field>
  void column(std::vector<Row>& rows, Field field) {
    uint64_t previous = 0;
    for (Row& row : rows) narrow(difference(previous), std::invoke(field, row));
  }

  const char* at_;
  const char* end_;
};

// The order of tables and fields is the file format: changing it needs a new version.
// `templates` are the distinct ops once an access's address is left out; kernels have few.
template <class Coder, class AllColumns, class Templates>
void code_tables(Coder& coder, AllColumns& columns, Templates& templates, uint32_t version) {
  coder.table(columns.streams, &Stream::x, &Stream::y, &Stream::z, &Stream::first_op,
              &Stream::num_ops, &Stream::first_wave, &Stream::num_waves, &Stream::observed_die);
  coder.table(columns.sites, &Site::line, &Site::column, &Site::width_bytes, &Site::operation,
              &Site::width_inferred, &Site::scalar);
  coder.table(columns.works, &Work::matrix_flops, &Work::vector_instructions,
              &Work::lds_instructions);
  coder.table(columns.tables, std::identity());
  coder.table(columns.tile_starts, std::identity());
  coder.table(columns.tile_records, &TileRecord::offset_bytes, &TileRecord::shape,
              &TileRecord::wave);
  coder.table(columns.shape_starts, std::identity());
  coder.table(columns.runs, &Run::offset_bytes, &Run::stride_bytes, &Run::count);
  coder.table(templates, &Op::address, &Op::step_bytes, &Op::kind, &Op::argument, &Op::site,
              &Op::table);
  if (version < 2) return;
  coder.fields(columns.sites, &Site::cache_policy, &Site::eviction, &Site::scope, &Site::ordering,
               &Site::atomic_kind, &Site::polled, &Site::result_used, &Site::to_lds,
               &Site::same_value);
  coder.fields(columns.works, &Work::transcendental_instructions, &Work::spill_instructions,
               &Work::lds_bytes, &Work::matrix_type, &Work::matrix_kind, &Work::serial);
}

}  // namespace

std::string encode(const Program& program, Progress& progress) {
  const Columns& columns = program.columns();
  Interner<Op> templates;
  Encoder template_ids, addresses;
  std::vector<Address> last_address(columns.sites.size());
  uint64_t last_template = 0;
  for (size_t index = 0; index < columns.ops.size(); ++index) {
    if (index % kOpsPerProgressCheck == 0) progress.advance();
    Op blank = columns.ops[index];
    if (blank.kind == OpKind::kAccess) {
      addresses.difference(std::exchange(blank.address, 0), last_address[blank.site]);
    }
    template_ids.difference(templates.intern(blank), last_template);
  }

  Encoder out;
  for (const uint32_t extent : columns.grid) out.number(extent);
  code_tables(out, columns, templates.items, kVersion);
  out.number(columns.ops.size());
  out.number(template_ids.bytes.size());
  out.bytes.append(template_ids.bytes).append(addresses.bytes);
  return std::move(out.bytes);
}

Program decode(std::string_view payload, Progress& progress, uint32_t version) {
  Decoder in(payload);
  Columns columns;
  std::vector<Op> templates;
  for (uint32_t& extent : columns.grid) Decoder::narrow(in.number(), extent);
  code_tables(in, columns, templates, version);
  for (const Op& blank : templates) {
    require(blank.kind != OpKind::kAccess || blank.site < columns.sites.size(), "an unknown site");
  }

  const size_t num_ops = in.count(1);
  const uint64_t template_id_bytes = in.number();
  require(template_id_bytes <= in.remaining(), "ops past the end");
  const std::string_view rest = payload.substr(payload.size() - in.remaining());
  Decoder template_ids(rest.substr(0, template_id_bytes)),
      addresses(rest.substr(template_id_bytes));
  std::vector<Address> last_address(columns.sites.size());
  uint64_t template_id = 0;
  columns.ops.reserve(num_ops);
  for (size_t index = 0; index < num_ops; ++index) {
    if (index % kOpsPerProgressCheck == 0) progress.advance();
    if (template_ids.difference(template_id) >= templates.size()) require(false, "an unknown op");
    Op& op = columns.ops.emplace_back(templates[template_id]);
    if (op.kind == OpKind::kAccess) op.address = addresses.difference(last_address[op.site]);
  }
  require(template_ids.remaining() + addresses.remaining() == 0, "bytes after the last op");
  return Program(std::move(columns));
}

}  // namespace numaloc::nloc
