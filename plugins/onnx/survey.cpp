#include "survey.hpp"

#include <deque>
#include <unordered_set>

#include "graft/cxx/text.hpp"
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
  Names parts;
  for (const auto& [type, finding] : findings) {
    parts.push_back(concat(type, " (", counted(finding.count, "node"),
                           finding.count == 1 ? ", '" : ", first '", finding.first_node, "'",
                           finding.reason.empty() ? "" : ": ", finding.reason, ")"));
  }
  return concat("unsupported operator", parts.size() == 1 ? ": " : "s: ", graft::join(parts));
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

void Refusals::add(const std::string& place, const std::string& kind, const std::string& cause) {
  const auto same = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.kind == kind && entry.cause == cause; });
  if (same == entries_.end()) return entries_.push_back({place, kind, cause});
  ++same->others;
}

void Refusals::throw_if_any() const {
  if (empty()) return;
  Names lines;
  if (entries_.size() > 1)
    lines.push_back(concat(entries_.size(), " things keep it from running:"));
  for (const auto& [place, kind, cause, others] : entries_)
    lines.push_back(concat(place, others > 0 ? concat(" and ", others, " more") : "",
                           place.empty() ? "" : ": ", cause));
  throw unsupported(graft::join(lines, "\n  "),
                    "\nExport the model without that, cut it off with --outputs, or add a missing "
                    "operator as a plugin");
}

}  // namespace graft::onnx
