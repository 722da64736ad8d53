// The clml codegen: claims what the pattern table covers, and describes each partition as JSON.
#include "graft/codegen.hpp"

#include <unordered_map>
#include <unordered_set>

#include "clml/codegen/costs.hpp"
#include "clml/codegen/cover.hpp"
#include "clml/loader.hpp"
#include "opencl/api/devices.hpp"

namespace graft::clml {
namespace {

class NetworkBuilder {
 public:
  explicit NetworkBuilder(const Graph& partition) {
    for (const Value input : partition.inputs()) network_.inputs.push_back(id_of(input));
  }

  void add(const Row& row, const Chain& chain, bool may_approximate) {
    const Call call = row.describe(chain);
    Operator op{.type = std::string(row.type), .attributes = call.attributes};
    if (may_approximate && row.type == "conv2d" && chain.core.metadata("exact").empty())
      op.attributes["approximate"] = {};
    for (const Value input : call.inputs) op.inputs.push_back(id_of(input));
    for (const auto& [name, parameter] : call.parameters) op.parameters[name] = id_of(parameter);
    op.output = id_of(chain.result());
    std::unordered_set<std::string> named;
    for (const Node node : chain.nodes()) {
      for (const std::string& source : node.sources()) {
        if (named.insert(source).second) op.sources += concat(named.size() > 1 ? ", " : "", source);
      }
    }
    network_.operators.push_back(std::move(op));
  }

  // Adds the payload's sections, and returns the JSON.
  std::string finish(const Graph& partition, PayloadBuilder& payload) {
    for (const Value output : partition.outputs()) network_.outputs.push_back(id_of(output));
    const std::span<std::byte> constants = payload.allocate_section(kConstantsSection, size_);
    for (const auto& [value, id] : ids_) {
      if (const auto& offset = network_.tensors[id].offset)
        std::copy_n(value.bytes().data(), value.bytes().size(), constants.subspan(*offset).data());
    }
    std::string json = to_json(network_);
    payload.add_section(kNetworkSection, json);
    return json;
  }

 private:
  TensorId id_of(Value value) {
    const auto [entry, is_new] = ids_.try_emplace(value, network_.tensors.size());
    if (!is_new) return entry->second;
    Tensor& tensor = network_.tensors.emplace_back(Tensor{value.dims()});
    if (value.is_constant()) {
      tensor.offset = size_;
      size_ += (tensor.byte_size() + GRAFT_ALIGNMENT - 1) / GRAFT_ALIGNMENT * GRAFT_ALIGNMENT;
    }
    return entry->second;
  }

  Network network_;
  std::unordered_map<Value, TensorId> ids_;
  uint64_t size_ = 0;
};

class Codegen {
 public:
  static constexpr uint64_t kPayloadVersion = clml::kPayloadVersion;

  explicit Codegen(const Context& context)
      : library_(library_to_compile_for(context)),
        limits_{operator_types_of(library_), opencl::largest_buffer(context), context.opt_level()} {
  }

  std::string fingerprint(const Context& /*context*/) const {
    const auto [flops, bytes, launch] = library_.speed;
    return concat(limits_.operator_types, " buffer=", limits_.largest_buffer, " speed=", flops, ',',
                  bytes, ',', launch);
  }

  void claim(Offer& offer, const Context& context) const {
    if (offer.is_expansion()) {
      for (const Node node : offer.nodes())
        offer.decline(node, "one generated kernel beats a library call for each part");
      return;
    }
    const bool has_costs = library_.speed.flops_per_second > 0 && !context.get_bool("clml.islands");
    cover(offer.nodes(), limits_, [&](Node root, const Verdict& verdict) {
      if (!verdict.row) offer.decline(root, verdict.reason);
      if (!verdict.row || !offer.claim(verdict.chain.nodes())) return false;
      if (has_costs) {
        const Cost cost = cost_of(verdict.chain, library_.speed);
        offer.state_cost(root, cost.work, cost.border);
      }
      return true;
    });
  }

  // The partition has the chains that were claimed, so the same search finds them again.
  void compile(const Graph& partition, PayloadBuilder& payload, const Context& context) const {
    std::vector<Node> nodes;
    for (const Node node : partition.nodes()) nodes.push_back(node);
    std::vector<Verdict> found;
    cover(nodes, limits_, [&](Node /*root*/, const Verdict& verdict) {
      if (!verdict.row) throw unsupported(verdict.reason);
      found.push_back(verdict);
      return true;
    });
    std::ranges::reverse(found);

    NetworkBuilder builder(partition);
    for (const Verdict& verdict : found)
      builder.add(*verdict.row, verdict.chain, limits_.opt_level >= 3);
    const std::string json = builder.finish(partition, payload);
    if (context.get_bool("clml.dump")) context.log(GRAFT_LOG_OUTPUT, json);
  }

 private:
  graft_clml_library library_;
  Limits limits_;
};

}  // namespace
}  // namespace graft::clml

GRAFT_PLUGIN(R"json({
  "name": "clml-codegen",
  "version": "0.2.0",
  "abi": [1, 1],
  "op_set": 1,
  "description": "Describes fused patterns as a JSON graph of an operator library's calls",
  "provides": [{"kind": "codegen", "name": "clml"}],
  "config": [
    {"key": "clml.islands", "type": "bool", "default": false,
     "help": "Offload even a few nodes whose work does not pay for their borders"},
    {"key": "clml.dump", "type": "bool", "default": false, "help": "Print each partition's JSON graph"}
  ]
})json",
             graft::codegen<graft::clml::Codegen>("clml"))
