// The reference backend: a plain interpreter of the whole op set, against which every other backend
// is checked. Its codegen only writes the graph down.
#include "graft/codegen.hpp"

#include <unordered_map>

#include "interpreter.hpp"

namespace graft::reference {
namespace {

Argument to_argument(const graft_attribute& attribute) {
  Argument argument{.name = std::string(view(attribute.name))};
  if (attribute.kind == GRAFT_ATTRIBUTE_STRING) {
    argument.text.assign(static_cast<const char*>(attribute.data), attribute.count);
  } else if (attribute.kind == GRAFT_ATTRIBUTE_FLOAT) {
    argument.number = *static_cast<const double*>(attribute.data);
  } else {
    const auto* ints = static_cast<const int64_t*>(attribute.data);
    argument.ints.assign(ints, ints + attribute.count);
  }
  return argument;
}

class ProgramWriter {
 public:
  explicit ProgramWriter(const Graph& graph) : formulas_(graph.symbols()) {
    program_.inputs = slots_of(graph.inputs());
    for (const Node node : graph.nodes()) add_step(node);
    program_.outputs = slots_of(graph.outputs());
    program_.formulas = formulas_.formulas();
  }

  void write(PayloadBuilder& builder) const {
    builder.add_section(kProgramSection, encode(program_));
    const auto constants = builder.allocate_section(kConstantsSection, constants_size_);
    for (const auto& [value, slot] : slots_) {
      if (!value.is_constant()) continue;
      std::copy_n(value.bytes().data(), value.bytes().size(),
                  constants.data() + program_.slots[slot].constant_offset);
    }
  }

 private:
  void add_step(Node node) {
    Step step{
        .op = node.op(), .inputs = slots_of(node.inputs()), .outputs = slots_of(node.outputs())};
    for (const std::string& source : node.sources())
      step.sources += concat(step.sources.empty() ? "" : ", ", source);
    for (const Attribute& attribute : node.attributes()) {
      Argument& argument = step.arguments.emplace_back(to_argument(attribute.to_c()));
      argument.holds_extents = attribute.to_c().kind == GRAFT_ATTRIBUTE_EXTENTS;
      if (argument.holds_extents != 0)
        argument.ints = formulas_.add(node.get_extents(argument.name));
    }
    program_.steps.push_back(std::move(step));
  }

  std::vector<int64_t> slots_of(const std::vector<Value>& values) {
    std::vector<int64_t> slots;
    slots.reserve(values.size());
    for (const Value value : values) {
      const auto [entry, is_new] = slots_.try_emplace(value, std::ssize(program_.slots));
      if (is_new) add_slot(value);
      slots.push_back(entry->second);
    }
    return slots;
  }

  void add_slot(Value value) {
    Slot& slot = program_.slots.emplace_back(Slot{value.dtype(), formulas_.add(value.shape())});
    if (!value.is_constant()) return;
    slot.constant_offset =
        (constants_size_ + GRAFT_ALIGNMENT - 1) / GRAFT_ALIGNMENT * GRAFT_ALIGNMENT;
    constants_size_ = slot.constant_offset + std::ssize(value.bytes());
  }

  FormulaWriter formulas_;
  Program program_;
  std::unordered_map<Value, int64_t> slots_;
  int64_t constants_size_ = 0;
};

struct Codegen {
  static constexpr uint64_t kPayloadVersion = reference::kPayloadVersion;

  static void claim(Offer& offer, const Context& /*context*/) {
    for (const Node node : offer.nodes()) {
      if (find_kernel(node.op())) {
        offer.claim({node});
      } else {
        offer.decline(node, "the op is not built in");
      }
    }
  }

  static void compile(const Graph& graph, PayloadBuilder& builder, const Context& /*context*/) {
    ProgramWriter(graph).write(builder);
  }
};

}  // namespace
}  // namespace graft::reference

GRAFT_PLUGIN(R"({
  "name": "reference",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "A plain interpreter of every op: slow, and the measure of the other backends",
  "provides": [{"kind": "codegen", "name": "reference"}, {"kind": "runtime", "name": "reference"}]
})",
             graft::codegen<graft::reference::Codegen>("reference"),
             graft::runtime<graft::reference::Interpreter>("reference"))
