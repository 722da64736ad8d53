// Only a compile tells whether nodes are supported, since that depends on what is known of their
// operands. So all are tried at once, and where that fails, the first at fault is found by halving.
#include "partitioner.hpp"

#include <unordered_map>
#include <unordered_set>

namespace graft::ort {
namespace {

using Group = std::vector<size_t>;  // Places in the graph's order, rising.

bool is_plain_tensor(const Ort::ConstValueInfo& value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (!type || type.GetONNXType() != ONNX_TYPE_TENSOR) return false;
  const ONNXTensorElementDataType element = type.GetTensorTypeAndShapeInfo().GetElementType();
  return element == ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16 ||
         (element > ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED &&
          element <= ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64 &&
          element != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
}

bool can_enter(const Ort::ConstValueInfo& value) {
  if (!is_plain_tensor(value)) return false;
  const auto tensor = value.TypeInfo().GetTensorTypeAndShapeInfo();
  return tensor.GetDimensionsCount() > 0 || (tells_unknown_ranks && tensor.HasShape());
}

class Partitioner {
 public:
  Partitioner(const Ort::ConstGraph& graph, Compiler& compiler)
      : graph_(graph), compiler_(compiler), nodes_(graph.GetNodes()), is_left_(nodes_.size()) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      std::vector<Ort::ConstValueInfo>& operands = reads_.emplace_back(nodes_[i].GetInputs());
      std::ranges::copy(nodes_[i].GetImplicitInputs(), std::back_inserter(operands));
      std::erase_if(operands, [](const Ort::ConstValueInfo& operand) { return !operand; });
      for (const Ort::ConstValueInfo& operand : operands) readers_[operand.GetName()].push_back(i);
      for (const Ort::ConstValueInfo& result : nodes_[i].GetOutputs()) {
        if (result) producers_[result.GetName()] = i;
      }
    }
  }

  std::vector<CompiledPart> run() {
    std::vector<Group> groups;
    do {
      groups = group_nodes();
    } while (!std::ranges::all_of(groups, [&](const Group& one) { return has_fit_ports(one); }) ||
             !std::ranges::all_of(groups, [&](const Group& one) { return compiles(one); }));
    std::vector<CompiledPart> parts;
    parts.reserve(groups.size());
    for (const Group& group : groups)
      parts.push_back({part_of(group).nodes, std::move(models_.at(group))});
    return parts;
  }

 private:
  // Graft and ONNX Runtime take turns, and each node goes in the earliest turn that it can.
  std::vector<Group> group_nodes() const {
    std::vector<size_t> turns(nodes_.size());
    std::vector<Group> groups;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const Ort::ConstValueInfo& operand : reads_[i]) {
        if (const auto from = producers_.find(operand.GetName()); from != producers_.end())
          turns[i] = std::max(turns[i], turns[from->second]);
      }
      if ((turns[i] % 2 == 1) != is_left_[i]) ++turns[i];
      groups.resize(std::max(groups.size(), turns[i] + 1));
      if (!is_left_[i]) groups[turns[i]].push_back(i);
    }
    std::erase(groups, Group());
    return groups;
  }

  Part part_of(std::span<const size_t> group) const {
    const auto is_inside = [&](size_t node) { return std::ranges::binary_search(group, node); };
    Part part{graph_};
    std::unordered_set<std::string> known;
    for (const size_t i : group) {
      part.nodes.push_back(nodes_[i]);
      for (const Ort::ConstValueInfo& operand : reads_[i]) {
        if (known.insert(operand.GetName()).second)
          (operand.IsConstantInitializer() ? part.constants : part.inputs).push_back(operand);
      }
      for (const Ort::ConstValueInfo& result : nodes_[i].GetOutputs()) {
        if (!result) continue;
        const auto readers = readers_.find(*known.insert(result.GetName()).first);
        if (result.IsGraphOutput() ||
            (readers != readers_.end() && !std::ranges::all_of(readers->second, is_inside)))
          part.outputs.push_back(result);
      }
    }
    return part;
  }

  void leave(size_t node, std::string_view reason) {
    if (is_left_[node]) return;
    is_left_[node] = true;
    compiler_.log(GRAFT_LOG_NOTICE, concat("ONNX Runtime keeps '", nodes_[node].GetName(), "' (",
                                           nodes_[node].GetOperatorType(), "): ", reason));
  }

  // This and the next leave at least one more node if they fail.
  bool has_fit_ports(const Group& group) {
    const Part part = part_of(group);
    bool fits = !part.outputs.empty();
    if (!fits) leave(group.back(), "nothing reads it");
    for (const Ort::ConstValueInfo& input : part.inputs) {
      if (can_enter(input)) continue;
      for (const size_t reader : readers_.at(input.GetName())) {
        if (std::ranges::binary_search(group, reader))
          leave(reader, "an input is no tensor of numbers of a known rank");
      }
      fits = false;
    }
    for (const Ort::ConstValueInfo& output : part.outputs) {
      if (is_plain_tensor(output)) continue;
      leave(producers_.at(output.GetName()), "an output is no tensor of numbers");
      fits = false;
    }
    return fits;
  }

  bool compiles(const Group& group) {
    if (models_.contains(group)) return true;
    auto reason = refusal([&] { models_.emplace(group, compiler_.compile(part_of(group))); });
    if (!reason) return true;
    // An import is quicker than a compile, and finds most faults.
    const bool imports = !refusal([&] { compiler_.import(part_of(group)); });
    const auto refusal_of = [&](std::span<const size_t> some) {
      return refusal([&] {
        const Part part = part_of(some);
        if (!part.outputs.empty()) imports ? void(compiler_.compile(part)) : compiler_.import(part);
      });
    };
    size_t good = 0;
    for (size_t bad = group.size(); bad - good > 1;) {
      const size_t middle = (good + bad) / 2;
      const auto found = refusal_of(std::span(group).first(middle));
      (found ? bad : good) = middle;
      if (found) reason = found;
    }
    leave(group[good], *reason);
    // Each of its kind would take such a search.
    const std::string type = nodes_[group[good]].GetOperatorType();
    for (const size_t& other : std::span(group).subspan(good + 1)) {
      if (nodes_[other].GetOperatorType() != type) continue;
      if (!std::ranges::all_of(part_of({&other, 1}).inputs, can_enter)) continue;
      if (const auto found = refusal_of({&other, 1})) leave(other, *found);
    }
    return false;
  }

  static std::optional<std::string> refusal(const std::function<void()>& attempt) try {
    attempt();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != GRAFT_UNSUPPORTED && error.code() != GRAFT_INVALID_INPUT) throw;
    return error.what();
  }

  Ort::ConstGraph graph_;
  Compiler& compiler_;
  std::vector<Ort::ConstNode> nodes_;
  std::vector<bool> is_left_;                            // To ONNX Runtime.
  std::vector<std::vector<Ort::ConstValueInfo>> reads_;  // With what its subgraphs read.
  std::unordered_map<std::string, Group> readers_;
  std::unordered_map<std::string, size_t> producers_;
  std::map<Group, embed::Model> models_;
};

}  // namespace

std::vector<CompiledPart> compile_parts(const Ort::ConstGraph& graph, Compiler& compiler) {
  return Partitioner(graph, compiler).run();
}

}  // namespace graft::ort
