// The program section is a sequence of 64-bit words. Lists and text follow their lengths.
#include "program.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace graft::reference {
namespace {

using Word = std::array<char, sizeof(int64_t)>;

// Each record's members in stored order, for both directions.
void visit_members(auto& record, const auto& visit) {
  using Record = std::remove_cvref_t<decltype(record)>;
  if constexpr (std::is_same_v<Record, Slot>) {
    visit(record.dtype, record.dims, record.constant_offset);
  } else if constexpr (std::is_same_v<Record, Argument>) {
    visit(record.name, record.ints, record.number, record.text, record.holds_extents);
  } else if constexpr (std::is_same_v<Record, Formula>) {
    visit(record.kind, record.left, record.right);
  } else if constexpr (std::is_same_v<Record, Step>) {
    visit(record.op, record.sources, record.inputs, record.outputs, record.arguments);
  } else {
    visit(record.slots, record.inputs, record.outputs, record.steps, record.formulas);
  }
}

struct Writer {
  void write(int64_t number) { bytes.append(std::bit_cast<Word>(number).data(), sizeof(Word)); }
  void write(double number) { write(std::bit_cast<int64_t>(number)); }
  void write(DType dtype) { write(int64_t{to_c(dtype)}); }
  void write(const std::string& text) {
    write(std::ssize(text));
    bytes += text;
  }
  template <class Element>
  void write(const std::vector<Element>& list) {
    write(std::ssize(list));
    for (const Element& element : list) write(element);
  }
  void write(const auto& record) {
    visit_members(record, [&](const auto&... members) { (write(members), ...); });
  }

  std::string bytes;
};

void require(bool condition, std::string_view fault) {
  if (!condition) throw invalid_input("the reference program is damaged: ", fault);
}

struct Reader {
  std::string_view take(uint64_t length) {
    require(length <= rest.size(), "it ends early");
    const std::string_view taken = rest.substr(0, length);
    rest.remove_prefix(length);
    return taken;
  }
  uint64_t word() {
    Word bytes{};
    take(bytes.size()).copy(bytes.data(), bytes.size());
    return std::bit_cast<uint64_t>(bytes);
  }

  void read(int64_t& number) { number = std::bit_cast<int64_t>(word()); }
  void read(double& number) { number = std::bit_cast<double>(word()); }
  void read(DType& dtype) { dtype = static_cast<DType>(word()); }
  void read(std::string& text) { text = take(word()); }
  template <class Element>
  void read(std::vector<Element>& list) {
    for (uint64_t left = word(); left > 0; --left) read(list.emplace_back());
  }
  void read(auto& record) {
    visit_members(record, [&](auto&... members) { (read(members), ...); });
  }

  std::string_view rest;
};

void check_slot(const Slot& slot, size_t constants_size) {
  require(parse_dtype(to_string(slot.dtype)).has_value(), "an element type is unknown");
  int64_t size = byte_width(slot.dtype);
  for (const int64_t extent : slot.dims) {
    require(extent < 0 ? slot.constant_offset == Slot::kNotConstant
                       : !__builtin_mul_overflow(size, extent, &size),
            "a shape is invalid");
  }
  if (slot.constant_offset == Slot::kNotConstant) return;
  require(slot.constant_offset >= 0 && slot.constant_offset % GRAFT_ALIGNMENT == 0 &&
              size <= static_cast<int64_t>(constants_size) - slot.constant_offset,
          "a constant is out of place");
}

void check_order(const Program& program) {
  enum class Filler { none, caller, step };
  std::vector<Filler> fillers;
  fillers.reserve(program.slots.size());
  for (const Slot& slot : program.slots)
    fillers.push_back(slot.constant_offset == Slot::kNotConstant ? Filler::none : Filler::caller);
  const auto filler_of = [&](int64_t slot) -> Filler& {
    require(slot >= 0 && slot < std::ssize(fillers), "a value does not exist");
    return fillers[slot];
  };
  const auto fill = [&](int64_t slot, Filler filler) {
    require(filler_of(slot) == Filler::none, "a value is defined twice");
    filler_of(slot) = filler;
  };

  for (const int64_t slot : program.inputs) fill(slot, Filler::caller);
  for (const Step& step : program.steps) {
    require(!step.outputs.empty(), "a step has no result");
    for (const int64_t slot : step.inputs)
      require(filler_of(slot) != Filler::none, "a value is read before it is defined");
    for (const int64_t slot : step.outputs) fill(slot, Filler::step);
  }
  for (const int64_t slot : program.outputs) {
    require(filler_of(slot) == Filler::step, "an output is not a result of its own");
    filler_of(slot) = Filler::caller;
  }
}

}  // namespace

std::string encode(const Program& program) {
  Writer writer;
  writer.write(program);
  return std::move(writer.bytes);
}

Program decode(std::string_view bytes, size_t constants_size) {
  Program program;
  Reader reader{bytes};
  reader.read(program);
  require(reader.rest.empty(), "it goes on past its end");
  for (const Slot& slot : program.slots) check_slot(slot, constants_size);
  check_order(program);
  return program;
}

}  // namespace graft::reference
