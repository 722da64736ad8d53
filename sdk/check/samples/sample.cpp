#include "samples/sample.hpp"

#include <algorithm>

namespace graft::samples {
namespace {

std::vector<size_t> needed_values(const Sample& sample) {
  std::vector<bool> is_needed(sample.values.size());
  for (const size_t id : sample.outputs) is_needed[id] = true;
  if (!sample.symbols.empty()) is_needed[0] = true;  // A run reads the symbols off it.
  std::vector<size_t> needed;
  for (size_t id = sample.values.size(); id-- > 0;) {
    if (!is_needed[id]) continue;
    needed.push_back(id);
    for (const size_t operand : sample.values[id].operands) is_needed[operand] = true;
  }
  std::ranges::reverse(needed);
  return needed;
}

using Edit = std::function<void(Sample&)>;

// Each edit leaves fewer nodes or outputs. Those that remove the most come first.
std::vector<Edit> simplifications(const Sample& sample) {
  std::vector<size_t> nodes = needed_values(sample);
  std::erase_if(nodes, [&](size_t id) { return !sample.values[id].is_node(); });

  std::vector<Edit> edits;
  for (const size_t id : nodes) {
    if (sample.outputs != std::vector{id})
      edits.emplace_back([id](Sample& edited) { edited.outputs = {id}; });
  }
  for (size_t i = 0; i < sample.outputs.size() && sample.outputs.size() > 1; ++i)
    edits.emplace_back([i](Sample& edited) { edited.outputs.erase(edited.outputs.begin() + i); });
  std::ranges::reverse(nodes);
  for (const size_t id : nodes) {
    edits.emplace_back([id](Sample& edited) {
      edited.values[id] = {
          .op = "input", .data = edited.values[id].data, .axes = edited.values[id].axes};
    });
  }
  return edits;
}

}  // namespace

std::string Definition::text(size_t id) const {
  const std::string name = concat("%v", id);
  if (op == "input")
    return concat("input ", name, ": ", axes.empty() ? data.type_text() : concat(data.dtype, axes),
                  "\n");
  if (op == "const")
    return concat("const ", name, ": ", data.type_text(), " = ", data.elements_text(), "\n");

  std::string line = name;
  if (op == "top_k") line = result == 0 ? concat(name, ", %i", id) : concat("%k", id, ", ", name);
  line += concat(" = ", op, "(");
  for (size_t i = 0; i < operands.size(); ++i) line += concat(i ? ", %v" : "%v", operands[i]);
  return concat(line, ")", attributes.empty() ? "" : " {" + attributes + "}", "\n");
}

std::string Sample::text() const {
  std::string declarations = "graft 1\n";
  for (size_t i = 0; i < symbols.size(); ++i)
    declarations += concat("symbol n", i, ": ", symbols[i].min, "..", symbols[i].max, "\n");
  std::string body;
  for (const size_t id : needed_values(*this))
    (values[id].is_node() ? body : declarations) += values[id].text(id);
  for (size_t i = 0; i < outputs.size(); ++i)
    body += concat("output y", i, " = %v", outputs[i], "\n");
  return declarations + body;
}

Tensors Sample::inputs() const {
  Tensors tensors;
  for (const size_t id : needed_values(*this)) {
    if (values[id].op == "input") tensors.push_back(values[id].data);
  }
  return tensors;
}

Sample shrink(Sample sample, const std::function<bool(const Sample&)>& fails) {
  const auto keeps_failing = [&](const Edit& edit) {
    Sample edited = sample;
    edit(edited);
    if (!fails(edited)) return false;
    sample = std::move(edited);
    return true;
  };
  while (std::ranges::any_of(simplifications(sample), keeps_failing)) {
  }
  return sample;
}

}  // namespace graft::samples
