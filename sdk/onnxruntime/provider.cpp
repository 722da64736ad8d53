// The execution provider and its factory, as ONNX Runtime's plugin interface has them.
#include <memory>

#include "fused_node.hpp"
#include "partitioner.hpp"
#include "status.hpp"

namespace graft::ort {
namespace {

constexpr const char* kProviderName = "GraftExecutionProvider";

std::map<std::string, std::string> provider_options(const OrtSessionOptions* session) {
  constexpr std::string_view kPrefix = "ep.graftexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  std::map<std::string, std::string> options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix)) options[key.substr(kPrefix.size())] = value;
  }
  return options;
}

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* options, const OrtLogger* logger)
      : OrtEp{kApiVersion}, compiler_(provider_options(options), logger) {
    GetName = [](const OrtEp*) noexcept { return kProviderName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
      return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), info); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count,
                 OrtNodeComputeInfo** infos, OrtNode**) noexcept {
      return status_of([&] {
        for (size_t i = 0; i < count; ++i)
          infos[i] = std::make_unique<FusedNode>(static_cast<Provider*>(self)->take(graphs[i]),
                                                 Ort::ConstNode(nodes[i]))
                         .release();
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** infos, size_t count) noexcept {
      for (OrtNodeComputeInfo* info : std::span(infos, count)) delete static_cast<FusedNode*>(info);
    };
  }

 private:
  // It compiles already, since a failure in ONNX Runtime's next call would end the session.
  void claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* info) {
    if (graph.GetParentNode()) return;  // A body goes with its node.
    models_.clear();
    for (auto& [nodes, model] : compile_parts(graph, compiler_)) {
      const std::vector<const OrtNode*> handles(nodes.begin(), nodes.end());
      const OrtNodeFusionOptions options{kApiVersion, /*drop_constant_initializers=*/true};
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(
          info, handles.data(), handles.size(), &options));
      models_.emplace(nodes.front().GetId(), std::move(model));
    }
  }

  embed::Model take(const OrtGraph* part) {
    for (const Ort::ConstNode& node : Ort::ConstGraph(part).GetNodes()) {
      if (auto entry = models_.extract(node.GetId())) return std::move(entry.mapped());
    }
    throw internal_error("it is asked to compile nodes that it has not claimed");
  }

  Compiler compiler_;
  std::map<size_t, embed::Model> models_;  // By one of their nodes.
};

// Tensors stay in the host's memory, whatever the target.
OrtStatus* supported_devices(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                             size_t hardware_count, OrtEpDevice** devices, size_t most,
                             size_t* count) noexcept {
  *count = 0;
  return status_of([&] {
    for (const OrtHardwareDevice* one : std::span(hardware, hardware_count)) {
      if (*count < std::min<size_t>(most, 1) &&
          Ort::GetApi().HardwareDevice_Type(one) == OrtHardwareDeviceType_CPU)
        Ort::ThrowOnError(
            Ort::GetEpApi().CreateEpDevice(self, one, nullptr, nullptr, &devices[(*count)++]));
    }
  });
}

constexpr auto kNone = [](auto... arguments) noexcept -> OrtStatus* {
  *std::get<sizeof...(arguments) - 1>(std::tie(arguments...)) = nullptr;
  return nullptr;
};

OrtEpFactory factory{
    .ort_version_supported = kApiVersion,
    .GetName = [](const OrtEpFactory*) noexcept { return kProviderName; },
    .GetVendor = [](const OrtEpFactory*) noexcept { return "Graft"; },
    .GetSupportedDevices = supported_devices,
    .CreateEp =
        [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
           const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider) noexcept {
          return status_of(
              [&] { *provider = std::make_unique<Provider>(options, logger).release(); });
        },
    .ReleaseEp = [](OrtEpFactory*,
                    OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); },
    .GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; },
    .GetVersion = [](const OrtEpFactory*) noexcept { return graft_version().data; },
    .CreateAllocator = kNone,
    .ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {},
    .CreateDataTransfer = kNone,
    .IsStreamAware = [](const OrtEpFactory*) noexcept { return false; },
    .CreateSyncStreamForDevice = kNone};

}  // namespace
}  // namespace graft::ort

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* /*registered_name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, size_t most, size_t* count) {
  const OrtApi* api = base->GetApi(graft::ort::kApiVersion);
  if (!api)
    return base->GetApi(1)->CreateStatus(ORT_EP_FAIL, "Graft needs ONNX Runtime 1.23 or later");
  graft::ort::tells_unknown_ranks = base->GetApi(24) != nullptr;
  Ort::InitApi(api);
  *count = std::min<size_t>(most, 1);
  std::fill_n(factories, *count, &graft::ort::factory);
  return nullptr;
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) {
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
