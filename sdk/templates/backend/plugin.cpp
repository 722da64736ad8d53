// A backend is a codegen and a runtime of one name. This one runs add, mul and relu on f32.
#include <iterator>
#include <unordered_map>

#include "graft/codegen.hpp"
#include "graft/runtime.hpp"

namespace {

// The payload is a list of steps on numbered tensors. It is stored in artifacts, so it holds no
// pointer, and its version rises when its layout changes.
constexpr uint64_t kVersion = 1;

enum class Op : int64_t { add, mul, relu };
struct Step {
  Op op;
  int64_t a, b, result;
};

enum class Place : int64_t { input, output, constant, scratch };
struct Slot {
  Place place;
  int64_t at;  // The number of an input or output, or else an offset in elements.
  int64_t length;
};

// Empty if the backend can run the node.
std::string obstacle(graft::Node node) {
  if (!node.is("add") && !node.is("mul") && !node.is("relu")) return "it has no such op";
  if (node.output().dtype() != graft::DType::f32) return "it takes only f32";
  for (const graft::Value input : node.inputs()) {
    if (input.element_count() != 1 && input.dims() != node.output().dims())
      return "it broadcasts only single numbers";
  }
  return "";
}

class Codegen {
 public:
  static constexpr uint64_t kPayloadVersion = kVersion;

  // The host joins what is claimed into partitions, and offers the rest to the next backend.
  static void claim(graft::Offer& offer, const graft::Context& /*context*/) {
    for (const graft::Node node : offer.nodes()) {
      if (const std::string reason = obstacle(node); reason.empty()) {
        offer.claim({node});
      } else {
        offer.decline(node, reason);
      }
    }
  }

  // `graph` is one partition. A run gets its inputs and outputs in this order.
  static void compile(const graft::Graph& graph, graft::PayloadBuilder& payload,
                      const graft::Context& /*context*/) {
    std::vector<Slot> slots;
    std::unordered_map<graft::Value, int64_t> numbers;
    const auto add_slot = [&](graft::Value value, Place place, int64_t at) {
      slots.push_back({place, at, value.element_count()});
      numbers[value] = std::ssize(slots) - 1;
    };
    for (int64_t at = 0; const graft::Value input : graph.inputs())
      add_slot(input, Place::input, at++);
    for (int64_t at = 0; const graft::Value output : graph.outputs())
      add_slot(output, Place::output, at++);

    std::vector<float> constants;
    int64_t scratch_length = 0;
    const auto slot_of = [&](graft::Value value) {
      if (numbers.contains(value)) return numbers[value];
      if (value.is_constant()) {
        add_slot(value, Place::constant, std::ssize(constants));
        std::ranges::copy(value.elements<float>(), std::back_inserter(constants));
      } else {
        add_slot(value, Place::scratch, scratch_length);
        scratch_length += value.element_count();
      }
      return numbers[value];
    };

    std::vector<Step> steps;
    for (const graft::Node node : graph.nodes()) {
      const Op op = node.is("add") ? Op::add : node.is("mul") ? Op::mul : Op::relu;
      steps.push_back(
          {op, slot_of(node.input(0)), slot_of(node.inputs().back()), slot_of(node.output())});
    }
    payload.add_array("slots", slots);
    payload.add_array("steps", steps);
    payload.add_array("constants", constants);
  }
};

// All runs share it, from any thread. What a run writes goes into its state.
class Partition {
 public:
  Partition(const graft::Payload& payload, const graft::Context& /*context*/) {
    if (payload.version() != kVersion) throw graft::unsupported("compile the model again");
    slots_ = payload.array<Slot>("slots");
    steps_ = payload.array<Step>("steps");
    constants_ = payload.array<float>("constants");
  }

  std::vector<float> create_state(const graft::Context& /*context*/) const {
    int64_t length = 0;
    for (const Slot& slot : slots_) length += slot.place == Place::scratch ? slot.length : 0;
    return std::vector<float>(length);
  }

  void run(std::vector<float>& scratch, const graft::Run& run,
           const graft::Context& /*context*/) const {
    const auto target = [&](const Slot& slot) {
      if (slot.place == Place::output) return graft::host_elements<float>(run.outputs()[slot.at]);
      return std::span(scratch).subspan(slot.at, slot.length);
    };
    const auto source = [&](const Slot& slot) -> std::span<const float> {
      if (slot.place == Place::input)
        return graft::host_elements<const float>(run.inputs()[slot.at]);
      return slot.place == Place::constant ? constants_.subspan(slot.at, slot.length)
                                           : target(slot);
    };
    for (const Step& step : steps_) {
      const std::span<const float> a = source(slots_[step.a]);
      const std::span<const float> b = source(slots_[step.b]);
      const std::span<float> result = target(slots_[step.result]);
      for (size_t i = 0; i < result.size(); ++i)
        result[i] = apply(step.op, a[a.size() == 1 ? 0 : i], b[b.size() == 1 ? 0 : i]);
    }
  }

 private:
  static float apply(Op op, float a, float b) {
    if (op == Op::relu) return a < 0 ? 0 : a;  // NaN stays NaN.
    return op == Op::add ? a + b : a * b;
  }

  std::span<const Slot> slots_;
  std::span<const Step> steps_;
  std::span<const float> constants_;
};

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "my-plugin",
  "version": "0.1.0",
  "description": "Runs add, mul and relu on f32",
  "provides": [{"kind": "codegen"}, {"kind": "runtime"}],
  "targets": [{"name": "my-plugin", "backends": ["my-plugin", "cpu"]}]
})",
             graft::codegen<Codegen>("my-plugin"), graft::runtime<Partition>("my-plugin"))
