#include "kernelgen/fusion/grouping.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <unordered_map>

#include "kernelgen/fusion/elementwise.hpp"

namespace graft::kernelgen {
namespace {

using GroupNumbers = std::unordered_map<Node, size_t>;

bool is_needed(Node node, const GroupNumbers& numbers) {
  const auto is_grouped = [&](Node user) { return numbers.contains(user); };
  return std::ranges::any_of(node.outputs(), [&](Value output) {
    return output.is_output() || std::ranges::any_of(output.users(), is_grouped);
  });
}

// The group whose elementwise nodes are the only readers of `value`.
std::optional<size_t> sole_reading_group(Value value, const GroupNumbers& numbers) {
  if (value.is_output()) return std::nullopt;
  std::optional<size_t> found;
  for (const Node user : value.users()) {
    const auto number = numbers.find(user);
    if (number == numbers.end()) continue;
    const bool is_table = user.is("graft.look_up") && user.input(1) == value;
    if (!is_elementwise(user) || is_table || (found && *found != number->second))
      return std::nullopt;
    found = number->second;
  }
  return found;
}

bool yields_bytes(Node node) {
  const DType dtype = node.output().dtype();
  return dtype == DType::u8 || dtype == DType::i8;
}

// Work that ends in bytes joins its reader only now that both leaders are known. So where two
// layers meet in a sum, one of them stores its bytes, and not its 32-bit sums.
void join_at_bytes(std::vector<Group>& groups, GroupNumbers& numbers, int64_t most_fused_nodes) {
  for (Group& group : groups | std::views::reverse) {
    if (group.elementwise.empty() || !yields_bytes(group.elementwise.front())) continue;
    const Value bytes = group.elementwise.front().output();
    const std::optional<size_t> number = sole_reading_group(bytes, numbers);
    if (!number) continue;
    Group& reader = groups[*number];
    const Value result = reader.elementwise.front().output();
    const bool fits = group.leader ? !reader.leader && bytes.shape() == result.shape()
                                   : count_of(bytes) == count_of(result);
    if (!fits || std::ssize(group.elementwise) + std::ssize(reader.elementwise) > most_fused_nodes)
      continue;
    for (const Node node : group.elementwise) numbers[node] = *number;
    std::ranges::copy(group.elementwise, std::back_inserter(reader.elementwise));
    if (group.leader) {
      reader.leader = group.leader;
      reader.gathers = group.gathers;
    }
    group = {};
  }
  std::erase_if(groups,
                [](const Group& group) { return !group.leader && group.elementwise.empty(); });
}

}  // namespace

std::string Group::sources() const {
  std::vector<Node> nodes = elementwise;
  if (leader) nodes.insert(nodes.begin(), leader);
  nodes.insert(nodes.begin(), gathers.begin(), gathers.end());
  std::vector<std::string> names;
  std::string joined;
  for (const Node node : nodes) {
    for (std::string& name : node.sources()) {
      if (std::ranges::find(names, name) != names.end()) continue;
      joined += concat(names.empty() ? "" : ", ", name);
      names.push_back(std::move(name));
    }
  }
  return joined;
}

std::vector<Group> group_nodes(const Graph& graph, int64_t most_fused_nodes,
                               bool (*takes_epilogue)(Node)) {
  std::vector<Group> groups;
  GroupNumbers numbers;
  // Going backwards, the leader that a group meets first is the one that runs last.
  for (const Node node : graph.nodes().reversed()) {
    if (!is_needed(node, numbers)) continue;
    const bool is_leader = !is_elementwise(node);
    const auto may_join = [&](const Group& group) {
      const Value result = group.elementwise.front().output();
      // Work that is broadcast afterwards would be done many times over.
      if (!is_leader)
        return !yields_bytes(node) && std::ssize(group.elementwise) < most_fused_nodes &&
               count_of(node.output()) == count_of(result);
      const bool has_room = !group.leader || (group.leader.is("gather") && node.is("gather") &&
                                              std::ssize(group.gathers) < most_fused_nodes / 4);
      return has_room && takes_epilogue(node) && node.output().shape() == result.shape();
    };
    std::optional<size_t> number = sole_reading_group(node.output(), numbers);
    if (!number || !may_join(groups[*number])) {
      number = groups.size();
      groups.emplace_back();
    }
    numbers[node] = *number;
    if (is_leader && groups[*number].leader) {
      groups[*number].gathers.push_back(node);
    } else if (is_leader) {
      groups[*number].leader = node;
    } else {
      groups[*number].elementwise.push_back(node);
    }
  }
  join_at_bytes(groups, numbers, most_fused_nodes);
  std::ranges::reverse(groups);
  for (Group& group : groups) std::ranges::reverse(group.elementwise);
  return groups;
}

}  // namespace graft::kernelgen
