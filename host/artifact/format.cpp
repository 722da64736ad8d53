#include "artifact/format.hpp"

#include <algorithm>
#include <array>

#include "graft/cxx/text.hpp"
#include "graph/limits.hpp"
#include "runtime/sizes.hpp"
#include "support/binary.hpp"

namespace graft::host {
namespace {

// As in PNG, a transfer that treats the file as text changes it.
constexpr std::string_view kMagic = "\x89GRAFT\r\n";

// The table follows the header, and the data follows at the next aligned offset.
struct Header {
  std::array<char, kMagic.size()> magic{};
  uint64_t version = 0;
  uint64_t checksum = 0;  // Of all that comes after it.
  uint64_t file_size = 0;
  uint64_t table_size = 0;
};
constexpr size_t kChecksumEnd = offsetof(Header, file_size);

// A fuzzer could not otherwise reach the table.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr bool kVerifiesChecksum = false;
#else
constexpr bool kVerifiesChecksum = true;
#endif

Bytes padding_after(uint64_t offset) {
  static constexpr std::array<std::byte, GRAFT_ALIGNMENT> kZeros{};
  return Bytes(kZeros).first(align_up(offset) - offset);
}

// The members of a record, in the order that they are stored.
template <class Record, class Plain = std::remove_const_t<Record>>
auto stored_members(Record& it) {
  if constexpr (std::same_as<Plain, Program>) {
    return std::tie(it.tensors, it.inputs, it.outputs, it.partitions, it.fallback_notice,
                    it.messages, it.target, it.symbols, it.formulas, it.conditions);
  } else if constexpr (std::same_as<Plain, Partition>) {
    return std::tie(it.backend, it.plugin, it.payload_version, it.ops, it.inputs, it.outputs,
                    it.sections, it.symbols, it.bodies);
  } else if constexpr (std::same_as<Plain, Port> || std::same_as<Plain, Condition>) {
    auto& [a, b, c, d, e] = it;
    return std::tie(a, b, c, d, e);
  } else if constexpr (std::same_as<Plain, Symbol>) {
    return std::tie(it.name, it.bounds, it.tensor, it.axis);
  } else if constexpr (std::same_as<Plain, Formula>) {
    return std::tie(it.kind, it.left, it.right);
  } else {
    auto& [first, second] = it;
    return std::tie(first, second);
  }
}

template <class T>
concept Struct = std::is_aggregate_v<T>;

// A table may end after the program, without the meanings of its ports.
class TableWriter : public RecordWriting<TableWriter> {
 public:
  explicit TableWriter(const Program& program) {
    add(program);
    if (!program.meanings.empty()) add(program.meanings);
  }

  const std::vector<Bytes>& data() const { return data_; }
  uint64_t end() const { return sizeof(Header) + bytes().size(); }
  uint64_t file_size() const { return align_up(end()) + data_size_; }

  void put(const auto& it) { RecordWriting::put(it); }
  void put(const Struct auto& it) { add(stored_members(it)); }
  void put(DType dtype) { add(to_string(dtype)); }

  // What is one piece of memory is stored once, and so is one again when it is read.
  void put(const Constant& constant) {
    const Bytes bytes = constant.bytes();
    const auto [entry, is_new] =
        offsets_.try_emplace({bytes.data(), bytes.size()}, align_up(data_size_));
    add(entry->second, bytes.size());
    if (!is_new) return;
    data_.insert(data_.end(), {padding_after(data_size_), bytes});
    data_size_ = entry->second + bytes.size();
  }

 private:
  std::vector<Bytes> data_;
  uint64_t data_size_ = 0;
  std::map<std::pair<const std::byte*, size_t>, uint64_t> offsets_;
};

class TableReader : public RecordReading<TableReader> {
 public:
  TableReader(Bytes table, Constant data) : RecordReading(table), data_(std::move(data)) {}

  Program program() {
    auto whole = next<Program>();
    if (!is_at_end()) get(whole.meanings);
    return whole;
  }

  void get(auto& it) { RecordReading::get(it); }
  void get(Struct auto& it) {
    constexpr size_t kLevels = std::same_as<decltype(it), Program&> ? 1 : 0;
    depth_ += kLevels;
    if (depth_ > kMaxBodyDepth + 1) throw invalid_input("its bodies nest too deeply");
    auto members = stored_members(it);
    get(members);
    depth_ -= kLevels;
  }

  void get(Constant& it) {
    const auto [offset, length] = next<std::pair<uint64_t, uint64_t>>();
    const Bytes all = data_.bytes();
    if (offset % GRAFT_ALIGNMENT != 0 || offset > all.size() || length > all.size() - offset)
      throw invalid_input("a section lies outside the file");
    it = {data_.owner(), all.subspan(offset, length)};
  }

  void get(Tensor& tensor) {
    const std::optional<DType> dtype = parse_dtype(text());
    if (!dtype) throw invalid_input("a tensor has an unknown element type");
    tensor = {{*dtype, next<Extents>()}, next<std::optional<Constant>>()};
    const size_t size = tensor.constant || tensor.type.is_static() ? tensor.type.byte_size() : 0;
    if (tensor.constant && tensor.constant->bytes().size() != size)
      throw invalid_input("a constant does not fill its shape");
  }

 private:
  Constant data_;
  size_t depth_ = 0;
};

void check_data_flow(const Program& program);

// The bodies check the operands that they get, and the executor checks their results.
void check_control_flow(const Program& program, const Partition& partition) {
  const std::vector<Program>& bodies = partition.bodies;
  std::ranges::for_each(bodies, check_data_flow);
  const auto is_scalar = [&](size_t operand, DType dtype) {
    return operand < partition.inputs.size() &&
           program.tensors[partition.inputs[operand]].type == Type{dtype, {}};
  };
  const size_t results = partition.outputs.size();
  const Program& body = bodies.front();
  const bool fits = bodies.size() == 1
                        ? is_scalar(0, DType::i64) && is_scalar(1, DType::boolean) &&
                              results + 2 <= partition.inputs.size() &&
                              body.outputs.size() == results + 1 &&
                              body.tensors[body.outputs[0].tensor].type == Type{DType::boolean, {}}
                        : bodies.size() == 2 && is_scalar(0, DType::boolean) &&
                              body.inputs.size() < partition.inputs.size() &&
                              body.outputs.size() == results && bodies[1].outputs.size() == results;
  if (!fits) throw invalid_input("a body does not fit its operands or results");
}

// The executor relies on each tensor being written once, before it is read.
void check_data_flow(const Program& program) {
  std::vector<bool> is_written;
  is_written.reserve(program.tensors.size());
  for (const Tensor& tensor : program.tensors) is_written.push_back(tensor.constant.has_value());
  const auto expect = [&](TensorId tensor, bool written) {
    if (tensor >= is_written.size() || is_written[tensor] != written)
      throw invalid_input("a tensor is read before it is written, or written twice");
    is_written[tensor] = true;
  };
  for (const Port& input : program.inputs) {
    expect(input.tensor, input.is_bound);
    if (input.is_bound && !program.tensors[input.tensor].constant)
      throw invalid_input("a bound input has no value");
  }
  for (const Partition& partition : program.partitions) {
    for (const TensorId tensor : partition.inputs) expect(tensor, true);
    for (const TensorId tensor : partition.outputs) expect(tensor, false);
    if (!partition.bodies.empty()) check_control_flow(program, partition);
  }
  for (const Port& output : program.outputs) expect(output.tensor, true);
  for (const auto* ports : {&program.inputs, &program.outputs}) {
    for (const Port& port : *ports) {
      if (port.axes.size() != program.tensors[port.tensor].type.shape.size())
        throw invalid_input("a port does not have the rank of its tensor");
    }
  }
  draw_up_agenda(program);
}

Header read_header(Bytes file) {
  Header header;
  if (file.size() < sizeof header)
    throw invalid_input("the artifact is cut short within its header");
  std::memcpy(&header, file.data(), sizeof header);
  if (!as_text(file).starts_with(kMagic) || header.version == 0)
    throw invalid_input("the artifact is damaged in its header");
  if (header.version > kArtifactVersion) {
    throw unsupported("the artifact has format version ", header.version,
                      ", which is newer than this Graft's ", kArtifactVersion);
  }
  if (file.size() != header.file_size) {
    throw invalid_input("the artifact is ",
                        file.size() < header.file_size ? "cut short" : "damaged", ": it has ",
                        file.size(), " bytes, and its header says ", header.file_size);
  }
  if (kVerifiesChecksum && checksum({{file.subspan(kChecksumEnd)}}) != header.checksum)
    throw invalid_input("the artifact is damaged: its checksum does not match");
  return header;
}

template <class Use>
void with_pieces(const Program& program, const Use& use) {
  const TableWriter table(program);
  Header header{.version = kArtifactVersion,
                .file_size = table.file_size(),
                .table_size = table.bytes().size()};
  std::ranges::copy(kMagic, header.magic.begin());

  const Bytes header_bytes = std::as_bytes(std::span(&header, 1));
  std::vector<Bytes> pieces{header_bytes.first(kChecksumEnd), header_bytes.subspan(kChecksumEnd),
                            table.bytes(), padding_after(table.end())};
  pieces.insert(pieces.end(), table.data().begin(), table.data().end());
  header.checksum = checksum(std::span(pieces).subspan(1));
  use(pieces);
}

}  // namespace

bool is_artifact(Bytes content) {
  const std::string_view start = as_text(content).substr(0, kMagic.size());
  if (start.size() < kMagic.size()) return !start.empty() && kMagic.starts_with(start);
  size_t differences = 0;
  for (size_t i = 0; i < kMagic.size(); ++i) differences += start[i] != kMagic[i];
  return differences <= 1;
}

Program read_artifact(const Constant& content) {
  const Bytes file = content.bytes();
  const Header header = read_header(file);
  try {
    if (header.table_size > file.size() ||
        align_up(sizeof header + header.table_size) > file.size())
      throw invalid_input("its table lies outside the file");
    const Bytes data = file.subspan(align_up(sizeof header + header.table_size));
    Program program =
        TableReader(file.subspan(sizeof header, header.table_size), {content.owner(), data})
            .program();
    check_data_flow(program);
    for (const Port& input : program.inputs) {
      for (size_t axis = 0; axis < input.axes.size(); ++axis) {
        const bool is_open = program.tensors[input.tensor].type.shape[axis] < 0;
        if (is_open == input.axes[axis].name.empty())
          throw invalid_input("an input's open axes are not those that have names");
      }
    }
    return program;
  } catch (const Error& error) {
    throw invalid_input("the artifact is damaged: ", error.what());
  }
}

void write_artifact(const Program& program, const fs::path& path, Purpose purpose) {
  with_pieces(program,
              [&](std::span<const Bytes> pieces) { write_atomically(path, pieces, purpose); });
}

std::string artifact_bytes(const Program& program) {
  std::string bytes;
  bytes.reserve(artifact_size(program));
  with_pieces(program, [&](std::span<const Bytes> pieces) {
    for (const Bytes piece : pieces) bytes += as_text(piece);
  });
  return bytes;
}

uint64_t artifact_size(const Program& program) { return TableWriter(program).file_size(); }

}  // namespace graft::host
