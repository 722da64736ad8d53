#include "survey.hpp"

#include <deque>
#include <unordered_set>

#include "operators/operators.hpp"
#include "plugin_op.hpp"

namespace graft::onnx {
namespace {

struct Finding {
  int64_t count = 0;
  std::string first_node;
  std::string reason;
};

struct Visit {
  const Body* body;
  const Opsets* opsets;
  bool is_in_branch;
};

std::string list(const std::map<std::string, Finding>& findings) {
  std::string text = findings.size() == 1 ? "unsupported operator: " : "unsupported operators: ";
  const char* separator = "";
  for (const auto& [type, finding] : findings) {
    text += concat(separator, type, " (", finding.count,
                   finding.count == 1 ? " node, '" : " nodes, first '", finding.first_node, "'",
                   finding.reason.empty() ? "" : ": ", finding.reason, ")");
    separator = ", ";
  }
  return text;
}

}  // namespace

Survey survey_operators(const Model& model, Schedules& schedules, const Graph& graph) {
  Survey survey;
  std::map<std::string, Finding> findings;
  std::unordered_set<const Body*> seen;
  // Branches wait at the back, so a function that is also called outside one is first met there.
  std::deque<Visit> pending{{&model.graph, &model.opsets, false}};
  const auto enqueue = [&](const Visit& visit) {
    visit.is_in_branch ? pending.push_back(visit) : pending.push_front(visit);
  };
  while (!pending.empty()) {
    const auto [body, opsets, is_in_branch] = pending.front();
    pending.pop_front();
    if (!seen.insert(body).second) continue;
    for (const ModelNode* node : schedules.of(*body).nodes) {
      for (const ModelAttribute& attribute : node->attributes) {
        if (attribute.graph)
          enqueue({attribute.graph.get(), opsets, is_in_branch || node->type == "If"});
      }
      if (const Function* function = model.function_called_by(*node)) {
        enqueue({&function->body, &function->opsets, is_in_branch});
      } else if (!find_operator(*node, *opsets) && !graph.has_op(plugin_op_of(*node))) {
        Finding& finding = findings[node->type];
        if (finding.count++ == 0) finding = {1, node->name, reason_to_refuse(node->type)};
        survey.blocks_import |= !is_in_branch;
      }
    }
  }
  survey.refusal = list(findings);
  return survey;
}

}  // namespace graft::onnx
