#include "inspect/outline.hpp"

#include <unordered_map>
#include <utility>

namespace graft::inspect {

std::string Outline::find_value(const std::string& name) const {
  for (const auto* ports : {&outputs, &inputs}) {
    if (const auto port = std::ranges::find(*ports, name, &Declared::name); port != ports->end())
      return port->value;
  }
  if (contains(constants, name)) return name;
  Names found;
  for (const OutlineNode& node : nodes) {
    if (contains(node.results, name)) return name;
    if ((node.name == name || contains(node.sources, name)) && !node.results.empty())
      found.push_back(node.results.front());
  }
  if (found.empty()) throw usage_error(unknown_name("value or node", name, known_names()));
  // In graph text, one node of the original model may have become several.
  if (found.size() == 1 || extension != ".onnx") return found.back();
  throw usage_error(found.size(), " nodes are named '", name,
                    "'; name one of their values, such as '", found.front(), "'");
}

Names Outline::known_names() const {
  Names known;
  for (const Declared& output : outputs) known.push_back(output.name);
  for (const OutlineNode& node : nodes) {
    if (!contains(node.results, node.name)) known.push_back(node.name);
    known.insert(known.end(), node.results.begin(), node.results.end());
  }
  return known;
}

std::vector<size_t> Outline::nodes_behind(const Names& values) const {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& result : nodes[i].results) producers.emplace(result, i);
  }
  enum class State : uint8_t { unused, needed, waiting, placed };
  std::vector<State> states(nodes.size());
  const auto producers_in = [&](State state, const Names& names) {
    std::vector<size_t> found;
    for (const std::string& name : names) {
      const auto producer = producers.find(name);
      if (producer != producers.end() && states[producer->second] == state)
        found.push_back(producer->second);
    }
    return found;
  };
  for (std::vector<size_t> pending = producers_in(State::unused, values); !pending.empty();) {
    const size_t node = pending.back();
    pending.pop_back();
    if (std::exchange(states[node], State::needed) == State::unused)
      std::ranges::copy(producers_in(State::unused, nodes[node].reads),
                        std::back_inserter(pending));
  }

  // In the file's order where that is possible.
  std::vector<size_t> order;
  for (size_t root = 0; root < nodes.size(); ++root) {
    if (states[root] != State::needed) continue;
    for (std::vector<size_t> path{root}; !path.empty();) {
      states[path.back()] = State::waiting;
      if (const auto first = producers_in(State::needed, nodes[path.back()].reads);
          !first.empty()) {
        path.push_back(first.front());
        continue;
      }
      states[order.emplace_back(path.back())] = State::placed;
      path.pop_back();
    }
  }
  return order;
}

}  // namespace graft::inspect
