#include "clml/codegen/cover.hpp"

#include <unordered_set>

#include "clml/loader.hpp"

namespace graft::clml {

graft_clml_library library_to_compile_for(const Context& context) try {
  return load_library(context);
} catch (const Error& error) {
  context.log(GRAFT_LOG_INFO, "the operators of the first interface are used, since ",
              error.what());
  return {
      .operator_types =
          "conv2d depthwise_conv2d conv2d_transpose dense batch_norm max_pool2d average_pool2d "
          "global_max_pool2d global_average_pool2d add subtract multiply divide minimum maximum "
          "softmax relu clip concat reshape"};
}

void cover(const std::vector<Node>& nodes, const Limits& limits,
           const std::function<bool(Node, const Verdict&)>& take) {
  std::unordered_set<Node> free(nodes.begin(), nodes.end());
  const auto is_free = [&](Node node) { return free.contains(node); };
  for (auto root = nodes.rbegin(); root != nodes.rend(); ++root) {
    if (!is_free(*root)) continue;
    const Verdict verdict = look_up(*root, limits, is_free);
    if (!take(*root, verdict)) continue;
    for (const Node node : verdict.chain.nodes()) free.erase(node);
  }
}

}  // namespace graft::clml
