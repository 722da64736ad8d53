#include "partition/backend.hpp"

#include <algorithm>

#include "graft/cxx/context.hpp"
#include "pipeline/target.hpp"
#include "tuning/task.hpp"

namespace graft::host {
namespace {

class Offer : public graft_offer {
 public:
  Offer(const Graph& whole, const Nodes& offered, Clusters& clusters)
      : graft_offer{sizeof(graft_offer), nullptr, &whole, offered.data(),
                    offered.size(),      take,    leave},
        claims{std::vector<bool>(whole.node_id_limit())},
        is_open_(whole.node_id_limit()),
        clusters_(clusters) {
    for (const graft_node node : offered) is_open_[node] = true;
  }

  Claims claims;

 private:
  bool is_open(graft_node node) const { return node < is_open_.size() && is_open_[node]; }

  static int32_t take(graft_offer* handle, const graft_node* nodes, uint64_t count) {
    Offer& offer = *static_cast<Offer*>(handle);
    const std::span group(nodes, count);
    if (!std::ranges::all_of(group, [&](graft_node node) { return offer.is_open(node); }) ||
        !offer.clusters_.merge(group)) {
      return 0;
    }
    for (const graft_node node : group) {
      offer.is_open_[node] = false;
      offer.claims.is_claimed[node] = true;
    }
    return 1;
  }

  static void leave(graft_offer* handle, graft_node node, graft_str reason) {
    static_cast<Offer*>(handle)->claims.reasons[node] = view(reason);
  }

  std::vector<bool> is_open_;
  Clusters& clusters_;
};

struct PayloadBuilder : graft_payload_builder {
  std::vector<Section>& sections;
  const graft_call* call;
};

graft_code add_section(graft_payload_builder* handle, graft_str name, uint64_t length,
                       void** bytes) {
  const PayloadBuilder& builder = *static_cast<PayloadBuilder*>(handle);
  return guard(builder.call, [&] {
    if (std::ranges::count(builder.sections, view(name), &Section::name) > 0)
      throw internal_error("it added the section '", view(name), "' twice");
    if (length > static_cast<uint64_t>(kMaxTensorBytes)) throw std::bad_alloc();
    std::byte* elements = nullptr;
    builder.sections.push_back({std::string(view(name)), Constant::allocate(length, &elements)});
    *bytes = elements;
  });
}

// Without fallback: the first backend, and others on its device. `reference` counts as apart.
bool is_allowed(const Compilation& compilation, const std::string& backend) {
  const std::string& first = compilation.target.backends.front();
  if (compilation.context.get<bool>("fallback") || backend == first) return true;
  const Registry& registry = *compilation.context.registry;
  const Extension* runtime = registry.find(Kind::runtime, backend);
  return backend != kReferenceBackend && first != kReferenceBackend && runtime &&
         runtime->provision().device == registry.get(Kind::runtime, first).provision().device;
}

// Null if it cannot be opened, which is reported once however many backends need it.
const Device* open_device(Compilation& compilation, const std::string& name, OpenDevices& devices) {
  const auto [entry, is_new] = devices.try_emplace(name);
  if (!is_new) return entry->second.get();
  const Extension& device = compilation.context.registry->get(Kind::device, name);
  try {
    entry->second = std::make_shared<const Device>(compilation.context, device);
  } catch (const Error& error) {
    if (error.code() == GRAFT_INVALID_USAGE || !compilation.context.get<bool>("fallback"))
      compilation.policy.failed_fatally(device.plugin_name(), error);
    compilation.policy.failed(device.plugin_name(), error,
                              "its nodes go to the next backend that does not need it");
  }
  return entry->second.get();
}

void open_backend(Compilation& compilation, const std::string& name, OpenDevices* devices,
                  std::list<Backend>& backends) {
  const Registry& registry = *compilation.context.registry;
  const Extension* culprit = &registry.get(Kind::runtime, name);
  const Device* device = nullptr;
  if (const std::string& needed = culprit->provision().device; devices && !needed.empty()) {
    device = open_device(compilation, needed, *devices);
    if (!device) return;
  }
  try {
    culprit->check_table();
    if (devices) probe(compilation.context, *culprit, device);
    culprit = &registry.get(Kind::codegen, name);
    backends.emplace_back(compilation, *culprit);
  } catch (const Error& error) {
    // Settings that it refuses, such as an unknown processor, are for the user to correct.
    if (error.code() == GRAFT_INVALID_USAGE)
      compilation.policy.failed_fatally(culprit->plugin_name(), culprit->blame(error));
    report_codegen_failure(compilation, *culprit, error);
  }
}

}  // namespace

std::string Claims::reason_for(graft_node node) const {
  const auto found = reasons.find(node);
  return found == reasons.end() ? "it gave no reason" : found->second;
}

Backend::Backend(const Compilation& compilation, const Extension& codegen)
    : compilation_(compilation),
      codegen_(codegen),
      table_(codegen.table<graft_codegen>()),
      instance_(table_.data) {
  if (!table_.create) return;
  compilation_.call(codegen_, [&](const graft_call* call) {
    return table_.create(table_.data, call, &instance_);
  });
}

Backend::~Backend() {
  if (table_.create && table_.destroy) table_.destroy(instance_);
}

std::string Backend::fingerprint() const {
  std::string text;
  if (!table_.fingerprint) return text;
  compilation_.call(codegen_, [&](const graft_call* call) {
    return table_.fingerprint(instance_, call, writer_to(text));
  });
  return text;
}

Claims Backend::offer(const Graph& graph, const Nodes& nodes, Clusters& clusters,
                      bool is_expansion) const {
  const ReadOnlyLoan loan(graph);
  Offer offer(graph, nodes, clusters);
  offer.is_expansion = is_expansion;
  compilation_.call(codegen_,
                    [&](const graft_call* call) { return table_.claim(instance_, call, &offer); });
  return std::move(offer.claims);
}

Partition Backend::compile(const Graph& partition, std::string_view library) const {
  compilation_.context.log.write(
      GRAFT_LOG_INFO, concat(name(), ": compiling ", counted(partition.node_count(), "node")));
  Partition compiled{name(), codegen_.plugin_name(), table_.payload_version, count_ops(partition)};
  const ReadOnlyLoan loan(partition);
  std::optional<TaskDesk> desk;
  if (compilation_.chooser) desk.emplace(*compilation_.chooser, codegen_, fingerprint(), partition);
  compilation_.call(codegen_, [&](const graft_call* call) {
    PayloadBuilder builder{
        {sizeof(graft_payload_builder), nullptr, add_section, desk ? desk->lend_to(call) : nullptr},
        compiled.sections,
        call};
    if (library.empty()) return table_.compile(instance_, call, loan.handle(), &builder);
    std::vector<graft_str> outputs(partition.outputs().size());
    std::ranges::transform(partition.output_names(), outputs.begin(), borrow);
    return table_.export_library(instance_, call, loan.handle(), borrow(library), outputs.data(),
                                 &builder);
  });
  return compiled;
}

std::list<Backend> open_backends(Compilation& compilation, OpenDevices* devices) {
  const PassContext& context = compilation.context;
  std::list<Backend> backends;
  for (const std::string& name : compilation.target.backends) {
    if (!is_allowed(compilation, name)) continue;
    const std::string missing = missing_part(*context.registry, name);
    if (missing.empty()) {
      open_backend(compilation, name, devices, backends);
      continue;
    }
    const std::string message =
        concat("the backend '", name, "' cannot be used, as ", missing, " is not installed");
    if (!context.get<bool>("fallback")) throw unsupported(message, ", and fallback is off");
    context.log.write(GRAFT_LOG_WARNING, message);
  }
  return backends;
}

void report_codegen_failure(Compilation& compilation, const Extension& culprit,
                            const Error& error) {
  // The graph was valid, so the failure is no fault of the user's file.
  const Error blamed = culprit.blame(
      error.code() == GRAFT_INVALID_INPUT ? Error(GRAFT_BUILD_ERROR, error.what()) : error);
  if (!compilation.context.get<bool>("fallback"))
    compilation.policy.failed_fatally(culprit.plugin_name(), blamed);
  compilation.policy.failed(culprit.plugin_name(), blamed, "its nodes go to the next backend");
}

OpCounts count_ops(const Graph& graph) {
  OpCounts counts;
  for (const graft_node node : graph.nodes()) ++counts[std::string(graph.node(node).op())];
  return counts;
}

}  // namespace graft::host
