#include "partition/backend.hpp"

#include "isolation/codegen.hpp"
#include "isolation/worker.hpp"
#include "pipeline/target.hpp"

namespace graft::host {
namespace {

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
  const auto is_apart = [&] {
    return compilation.isolates && is_isolated(compilation.context, culprit->plugin());
  };
  const Device* device = nullptr;
  const std::string& needed = culprit->provision().device;
  if (devices && !needed.empty() && !is_apart()) {
    device = open_device(compilation, needed, *devices);
    if (!device) return;
  }
  try {
    if (is_apart()) {
      probe_in_worker(compilation, *culprit, devices != nullptr);
    } else {
      culprit->check_table();
      if (devices) probe(compilation.context, *culprit, device);
    }
    culprit = &registry.get(Kind::codegen, name);
    backends.emplace_back(compilation, *culprit,
                          (is_apart() ? isolate_codegen : load_codegen)(compilation, *culprit));
  } catch (const Error& error) {
    // Settings that it refuses, such as an unknown processor, are for the user to correct.
    if (error.code() == GRAFT_INVALID_USAGE)
      compilation.policy.failed_fatally(culprit->plugin_name(), culprit->blame(error));
    report_codegen_failure(compilation, *culprit, error);
  }
}

}  // namespace

Partition Backend::compile(const Graph& partition, std::string_view library) const {
  compilation_.context.log.write(
      GRAFT_LOG_INFO, concat(name(), ": compiling ", counted(partition.node_count(), "node")));
  Partition compiled{name(), codegen_.plugin_name(), instance_->payload_version(),
                     count_ops(partition)};
  compiled.sections = instance_->compile(partition, library);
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
