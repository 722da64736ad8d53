#include "pipeline/picture.hpp"

#include <array>

#include "partition/assignment.hpp"

namespace graft::host {
namespace {

constexpr std::array kColors{"#a6cee3", "#b2df8a", "#fdbf6f", "#cab2d6", "#ffff99", "#8dd3c7"};
constexpr const char* kFallbackColor = "#fb9a99";
constexpr const char* kUnclaimedColor = "#d9d9d9";

// Graphviz gives a meaning to backslashes and to HTML's entities.
std::string label_of(const Names& lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (!text.empty()) text += "\\n";
    for (const char letter : line) {
      if (letter == '"' || letter == '\\') text += '\\';
      text += static_cast<unsigned char>(letter) < ' ' ? '?' : letter;
      if (letter == '&') text += "amp;";
    }
  }
  return concat("label=\"", text, '"');
}

class Picture {
 public:
  explicit Picture(const Graph& graph)
      : graph_(graph), colors_(graph.node_id_limit(), kUnclaimedColor) {}

  void color(const Assignment& assignment) {
    const auto& [backend, selection] = assignment;
    if (selection.partitions.empty()) return;
    const char* color = backend->name() == kReferenceBackend
                            ? kFallbackColor
                            : kColors[backends_colored_++ % kColors.size()];
    size_t count = 0;
    for (const Nodes& partition : selection.partitions) {
      for (const graft_node node : partition) colors_[node] = color;
      count += partition.size();
    }
    add_legend(backend->name(), color, count);
  }

  std::string finish() && {
    for (const graft_value input : graph_.inputs())
      add_port(concat("v", input), graph_.value(input).name);
    size_t unclaimed = 0;
    for (const graft_node node : graph_.nodes()) {
      if (is_control_flow(graph_.node(node))) colors_[node] = "white";
      add_node(node);
      unclaimed += colors_[node] == kUnclaimedColor;
    }
    if (unclaimed > 0) add_legend("no backend", kUnclaimedColor, unclaimed);
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      add_port(concat("o", i), graph_.output_names()[i]);
      add_edge(graph_.outputs()[i], concat("o", i));
    }
    return concat(
        "digraph {\n"
        "  node [shape=box, style=\"filled,rounded\", fontname=\"sans-serif\", fontsize=11]\n"
        "  edge [fontname=\"sans-serif\", fontsize=9]\n",
        body_, "}\n");
  }

 private:
  std::string type_text(graft_value value) const {
    return graph_.extents().to_text(graph_.type(value));
  }

  void add_legend(const std::string& name, const char* color, size_t node_count) {
    body_ +=
        concat("  legend", legends_++, " [shape=note, style=filled, ",
               label_of({name, counted(node_count, "node")}), ", fillcolor=\"", color, "\"]\n");
  }

  void add_port(const std::string& id, const std::string& name) {
    body_ += concat("  ", id, " [shape=ellipse, style=solid, ", label_of({name}), "]\n");
  }

  void add_node(graft_node id) {
    const NodeData& node = graph_.node(id);
    Names lines{std::string(node.op())};
    if (!node.sources().empty()) lines.push_back(node.sources().front());
    for (const graft_value input : node.inputs) {
      if (graph_.value(input).constant) lines.push_back("const " + type_text(input));
    }
    body_ += concat("  n", id, " [", label_of(lines), ", fillcolor=\"", colors_[id], "\"]\n");
    for (const graft_value input : node.inputs) add_edge(input, concat("n", id));
  }

  void add_edge(graft_value id, const std::string& reader) {
    const ValueData& value = graph_.value(id);
    if (value.constant) return;
    body_ += concat("  ", value.is_input ? concat("v", id) : concat("n", value.producer), " -> ",
                    reader, " [", label_of({" " + type_text(id)}), "]\n");
  }

  const Graph& graph_;
  std::vector<std::string_view> colors_;  // By node.
  size_t backends_colored_ = 0;
  size_t legends_ = 0;
  std::string body_;
};

}  // namespace

std::string draw_graph(const Graph& graph, const std::list<Backend>& backends) {
  Picture picture(graph);
  for (const Assignment& assignment : assign_nodes(backends, graph)) picture.color(assignment);
  return std::move(picture).finish();
}

}  // namespace graft::host
