// Reading the table of an artifact, which docs/architecture.md specifies. It runs none of its code.
//
// The host has to have accepted the bytes: this checks neither their sum nor what refers to what.
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "graft/cxx/dtype.hpp"
#include "graft/cxx/formulas.hpp"

namespace graft::artifact {

// All text and bytes lie in the artifact. Extents are references, as formulas.hpp defines them.
struct Tensor {
  DType dtype = DType::f32;
  Dims shape;
  std::optional<std::string_view> constant;
};

// Only one that is open has a name.
struct Axis {
  std::string_view name;
  int64_t min = 0;
  int64_t max = 0;
};

struct Port {
  std::string_view name;
  int64_t tensor = 0;
  bool has_default = false;
  bool is_bound = false;  // An input that has to equal its tensor's constant.
  std::vector<Axis> axes;
};

// A run reads its value off an axis of a tensor, or else as `axis` says.
struct Symbol : Axis {
  static constexpr int64_t kElement = -1;
  static constexpr int64_t kRandom = -2;

  int64_t tensor = 0;
  int64_t axis = kElement;
};

// It is waived where `guard` is 0.
struct Condition {
  int64_t left = 0;
  int64_t relation = GRAFT_RELATION_EQUAL;
  int64_t right = 0;
  std::string_view reason;
  int64_t guard = 1;
};

struct Program;

// One with a body is a `loop`, and one with two an `if`. Their `symbols` are the values of their
// operands, or kUnknown. A loop's section "appended" has a byte for each state: whether the body,
// given that state without rows, yields just the rows to add to it.
struct Partition {
  static constexpr int64_t kUnknown = INT64_MAX;

  std::string_view backend;
  std::string_view plugin;
  int64_t payload_version = 0;
  std::map<std::string_view, int64_t> ops;
  Dims inputs;
  Dims outputs;
  std::map<std::string_view, std::string_view> sections;
  Dims symbols;
  std::vector<Program> bodies;
};

struct Program {
  std::vector<Tensor> tensors;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Partition> partitions;  // In the order that they run.
  std::string_view target;
  std::vector<Symbol> symbols;
  std::vector<Formula> formulas;
  std::vector<Condition> conditions;
  std::map<std::string_view, std::string_view> meanings;  // By the port's name.
};

inline constexpr std::string_view kMagic = "\x89GRAFT\r\n";

namespace detail {

class Reader {
 public:
  explicit Reader(std::string_view file) : rest_(file) {
    if (take(kMagic.size()) != kMagic) throw invalid_input("it is no artifact");
    if (const int64_t version = number(); version != 1)
      throw unsupported("the artifact has format version ", version, ", not 1");
    take(2 * sizeof(int64_t));  // The checksum and the file's size.
    const std::string_view table = text();
    take(-(file.size() - rest_.size()) % GRAFT_ALIGNMENT);
    data_ = rest_;
    rest_ = table;
  }

  Program whole() {
    Program all = program();
    if (!rest_.empty()) all.meanings = map(&Reader::text);
    return all;
  }

 private:
  std::string_view take(uint64_t length) {
    if (length > rest_.size()) throw invalid_input("the artifact is cut short");
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return taken;
  }

  int64_t number() {
    int64_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view text() { return take(number()); }
  std::string_view data() {
    const uint64_t offset = number();
    return data_.substr(offset, number());
  }

  template <class Item>
  std::vector<Item> list(Item (Reader::*read)()) {
    std::vector<Item> items;
    for (int64_t left = number(); left > 0; --left) items.push_back((this->*read)());
    return items;
  }
  template <class Item>
  std::map<std::string_view, Item> map(Item (Reader::*read)()) {
    std::map<std::string_view, Item> items;
    for (int64_t left = number(); left > 0; --left) items.insert({text(), (this->*read)()});
    return items;
  }
  Dims numbers() { return list(&Reader::number); }

  Tensor tensor() {
    const std::optional<DType> dtype = parse_dtype(text());
    if (!dtype) throw invalid_input("a tensor of the artifact has an unknown element type");
    return {*dtype, numbers(), number() != 0 ? std::optional(data()) : std::nullopt};
  }
  Axis axis() { return {text(), number(), number()}; }
  Port port() { return {text(), number(), number() != 0, number() != 0, list(&Reader::axis)}; }
  Symbol symbol() { return {axis(), number(), number()}; }
  Formula formula() { return {number(), number(), number()}; }
  Condition condition() { return {number(), number(), number(), text(), number()}; }
  std::pair<int64_t, std::string_view> message() { return {number(), text()}; }
  Partition partition() {
    return {text(),
            text(),
            number(),
            map(&Reader::number),
            numbers(),
            numbers(),
            map(&Reader::data),
            numbers(),
            list(&Reader::program)};
  }
  Program program() {
    Program read{list(&Reader::tensor), list(&Reader::port), list(&Reader::port),
                 list(&Reader::partition)};
    text();  // What the compile told its user.
    list(&Reader::message);
    read.target = text();
    read.symbols = list(&Reader::symbol);
    read.formulas = list(&Reader::formula);
    read.conditions = list(&Reader::condition);
    return read;
  }

  std::string_view rest_;
  std::string_view data_;
};

}  // namespace detail

inline Program read(std::string_view file) { return detail::Reader(file).whole(); }

// Calls `visit` with the program, and then with each body inside it.
template <class Visit>
void for_each_program(const Program& program, const Visit& visit) {
  visit(program);
  for (const Partition& partition : program.partitions) {
    for (const Program& body : partition.bodies) for_each_program(body, visit);
  }
}

}  // namespace graft::artifact
