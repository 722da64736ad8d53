// Computes at compile time what depends on no input, unless the result would take much more room
// than what it is computed from.
#include <unordered_set>

#include "graft/pass.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

// Limits on results that are larger than their operands, in bytes. Repeating or widening elements
// costs a backend next to nothing, so only vectors such as a bias are worth storing that way.
constexpr int64_t kLargestUnpacked = int64_t{16} << 10;
constexpr int64_t kLargestGrown = int64_t{1} << 20;
constexpr int64_t kTotalGrowth = int64_t{64} << 20;

int64_t byte_size(Value value) { return value.element_count() * byte_width(value.dtype()); }

// Stops short of an overflow, far above what memory holds.
int64_t total_size(const std::vector<Value>& values) {
  int64_t size = 0;
  for (const Value value : std::unordered_set(values.begin(), values.end()))
    size = std::min(size + byte_size(value), INT64_MAX / 4);
  return size;
}

// No backend computes in 16-bit floats, so their weights are better widened once.
bool widens_half_floats(Node node) {
  return node.is("cast") && is_float(node.input(0).dtype()) && node.output().dtype() == DType::f32;
}

bool only_unpacks(Node node) {
  return node.is("broadcast") || node.is("dequantize") ||
         (node.is("cast") && is_integer(node.input(0).dtype()));
}

bool has_open_attribute(Node node) {
  return (node.is("slice") && !is_static(node.get_extents("starts"))) ||
         (node.is("wrap_index") && !is_static(node.get_extents("extent"))) ||
         (node.is("extent") && !is_static(node.get_extents("value")));
}

class Folder {
 public:
  explicit Folder(Graph& graph) : graph_(graph) {
    std::vector<Value> constants;
    for (const Node node : graph.nodes())
      std::ranges::copy_if(node.inputs(), std::back_inserter(constants), &Value::is_constant);
    largest_result_ = std::max(kLargestGrown, 2 * total_size(constants));
  }

  void run(const Context& context) {
    for (const Node node : graph_.nodes()) {
      if (reads_only_known(node) && is_worth_storing(node)) known_.insert(node);
    }
    for (const Node node : graph_.nodes()) {
      if (!known_.contains(node)) continue;
      context.throw_if_cancelled();
      if (!reads_only_known(node) || !fold(node, context)) known_.erase(node);
    }
  }

 private:
  bool reads_only_known(Node node) const {
    return std::ranges::all_of(node.inputs(), [&](Value input) {
      return input.is_constant() || known_.contains(input.producer());
    });
  }

  bool is_worth_storing(Node node) {
    if (node.is("if") || node.is("loop")) return false;
    if (!is_static(node.output().shape()) || has_open_attribute(node)) return false;
    if (node.is("dequantize") && node.output().rank() > 1) return false;
    if (node.is("graft.dequantize_blocks")) return false;
    const int64_t size = total_size(node.outputs());
    const int64_t growth = size - total_size(node.inputs());
    if (size > largest_result_) return false;
    if (growth <= 0 || widens_half_floats(node)) return true;
    if (size > (only_unpacks(node) ? kLargestUnpacked : kLargestGrown) || growth > growth_left_)
      return false;
    growth_left_ -= growth;
    return true;
  }

  // A chain is computed in one go at its end, so that the steps between never become constants.
  bool fold(Node node, const Context& context) {
    if (!node.output(1) && known_.contains(node.output().sole_user())) return true;
    try {
      for (size_t i = 0; node.output(i); ++i) {
        const Value result = node.output(i);
        if (result.is_used()) graph_.replace(result, graph_.evaluate(result));
      }
      return true;
    } catch (const Error& error) {
      // Such as an index out of range, which is for a run to report.
      if (error.code() != GRAFT_INVALID_INPUT && error.code() != GRAFT_UNSUPPORTED) throw;
      context.log(GRAFT_LOG_DEBUG, "a constant ", node.op(), " is left as it is: ", error.what());
      return false;
    }
  }

  Graph& graph_;
  std::unordered_set<Node> known_;  // Nodes whose results can be, and may be, computed now.
  int64_t largest_result_ = 0;
  int64_t growth_left_ = kTotalGrowth;
};

void fold_constants(Graph& graph, const Context& context) { Folder(graph).run(context); }

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "fold-constants", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Computes what depends on no input, unless that would inflate it",
  "provides": [{"kind": "pass", "name": "fold-constants",
                "phase": "canonicalize", "level": 1,
                "after": ["eliminate-dead-code", "eliminate-common-subexpressions"]}]
})",
             graft::pass<graft::passes::fold_constants>("fold-constants"))
