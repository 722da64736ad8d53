#include "host/toys/backends.hpp"

#include <dlfcn.h>

#include <cstring>
#include <deque>

#include "graft/runtime.h"

namespace graft::test {
namespace {

template <class Table>
const Table& reference(const char* interface_name) {
  static const auto kEntry = reinterpret_cast<graft_plugin_entry_fn>(
      dlsym(dlopen(BUNDLED_PLUGINS "/reference.so", RTLD_NOW), GRAFT_PLUGIN_ENTRY_SYMBOL));
  return *static_cast<const Table*>(
      kEntry(graft_str_of(interface_name), graft_str_of("reference")));
}
const graft_codegen& reference_codegen() {
  return reference<graft_codegen>(GRAFT_CODEGEN_INTERFACE);
}
const graft_runtime& reference_runtime() {
  return reference<graft_runtime>(GRAFT_RUNTIME_INTERFACE);
}

bool is_listed(const graft_call* call, void* backend, std::string_view key, Node node) {
  const std::string list = Context(call).get_string(concat(static_cast<const char*>(backend), key));
  return concat(' ', list, ' ').find(concat(' ', node.op(), ' ')) != std::string::npos;
}

graft_code claim(void* backend, const graft_call* call, graft_offer* handle) {
  return guard(call, [&] {
    Offer offer(call, handle);
    if (toy_claim && std::strcmp(static_cast<const char*>(backend), "a") == 0)
      return toy_claim(offer);
    for (const Node node : offer.nodes()) {
      if (!is_listed(call, backend, ".ops", node) || !offer.claim({node}))
        offer.decline(node, "not listed");
    }
  });
}

graft_code compile(void* backend, const graft_call* call, const graft_graph* partition,
                   graft_payload_builder* builder) {
  for (const Node node : Graph(call, partition).nodes()) {
    if (is_listed(call, backend, ".declines", node))
      return call->host->fail(call, GRAFT_UNSUPPORTED, graft_str_of("second thoughts"));
  }
  void* instance = nullptr;
  reference_codegen().create(nullptr, call, &instance);
  const graft_code code = reference_codegen().compile(instance, call, partition, builder);
  reference_codegen().destroy(instance);
  return code;
}

struct SimulatedDevice {
  static SimulatedDevice& of(void* instance) { return *static_cast<SimulatedDevice*>(instance); }

  std::byte* memory(void* buffer) {
    return buffers.at(reinterpret_cast<uintptr_t>(buffer) - 1).data();
  }
  void enqueue(std::function<void()> work) {
    queue.push_back(std::move(work));
    ++device_counts.queued;
  }
  void drain() {
    for (; !queue.empty(); queue.pop_front(), --device_counts.queued) queue.front()();
  }

  std::deque<std::vector<std::byte>> buffers;
  std::deque<std::function<void()>> queue;
};

graft_code fail(const graft_call* call, const char* message) {
  return call->host->fail(call, GRAFT_DEVICE_ERROR, graft_str_of(message));
}

constexpr graft_device kDevice{
    .size = sizeof(graft_device),
    .open = [](void*, const graft_call* call, void** device) -> graft_code {
      if (device_counts.is_unplugged) return fail(call, "plug it in");
      ++device_counts.opened;
      *device = new SimulatedDevice;
      return GRAFT_OK;
    },
    .close = [](void* device) { delete &SimulatedDevice::of(device); },
    .find_interface = [](void* device, graft_str) -> const void* { return device; },
    .allocate = [](void* device, const graft_call*, uint64_t length, void** buffer) -> graft_code {
      ++device_counts.allocations;
      ++device_counts.live_buffers;
      SimulatedDevice::of(device).buffers.emplace_back(length);
      *buffer = reinterpret_cast<void*>(SimulatedDevice::of(device).buffers.size());
      return GRAFT_OK;
    },
    .release = [](void*, void*) { --device_counts.live_buffers; },
    .upload = [](void* device, const graft_call*, void* buffer, uint64_t offset,
                 graft_bytes source) -> graft_code {
      ++device_counts.uploads;
      std::byte* target = SimulatedDevice::of(device).memory(buffer) + offset;
      SimulatedDevice::of(device).enqueue([=] { std::memcpy(target, source.data, source.length); });
      return GRAFT_OK;
    },
    .download = [](void* device, const graft_call* call, void* buffer, uint64_t offset,
                   void* target, uint64_t length) -> graft_code {
      if (device_counts.fails_downloads) return fail(call, "the cable is loose");
      ++device_counts.downloads;
      const std::byte* source = SimulatedDevice::of(device).memory(buffer) + offset;
      SimulatedDevice::of(device).enqueue([=] { std::memcpy(target, source, length); });
      return GRAFT_OK;
    },
    .finish = [](void* device, const graft_call*) -> graft_code {
      ++device_counts.waits;
      SimulatedDevice::of(device).drain();
      return GRAFT_OK;
    },
    .list_hardware = [](void*, const graft_call* call, void (*visit)(void*, const graft_hardware*),
                        void* self) -> graft_code {
      if (device_counts.is_unplugged) return fail(call, "plug it in");
      const graft_hardware card{sizeof card, borrow("Card"), borrow("1 KiB"), borrow("slot=0"), 1};
      visit(self, &card);
      return GRAFT_OK;
    }};

struct DevicePartition {
  static DevicePartition& of(void* handle) { return *static_cast<DevicePartition*>(handle); }

  std::vector<graft_tensor> in_host_memory(const graft_tensor* tensors, size_t count) const {
    std::vector<graft_tensor> mapped(tensors, tensors + count);
    for (graft_tensor& tensor : mapped) {
      if (tensor.memory != GRAFT_MEMORY_DEVICE)
        throw internal_error("a tensor is not on the device");
      tensor.memory = GRAFT_MEMORY_HOST;
      tensor.data = device->memory(tensor.data);
    }
    return mapped;
  }

  SimulatedDevice* device;
  void* inner = nullptr;
};

// Work that is put off outlives the call that asked for it.
constexpr graft_host kNoHost{.size = sizeof(graft_host),
                             .is_cancelled = [](const graft_call*) -> int32_t { return 0; }};
constexpr graft_call kLateCall{sizeof(graft_call), &kNoHost};

constexpr graft_runtime kDeviceRuntime{
    .size = sizeof(graft_runtime),
    .probe = [](void* backend, const graft_call* call, const graft_device*, void*) -> graft_code {
      const bool is_left = std::strcmp(static_cast<const char*>(backend), "left") == 0;
      return is_left && device_counts.lacks_library ? fail(call, "install libleft") : GRAFT_OK;
    },
    .load =
        [](void*, const graft_call* call, const graft_payload* payload, void** partition) {
          *partition = new DevicePartition{&SimulatedDevice::of(payload->device_instance)};
          return reference_runtime().load(nullptr, call, payload,
                                          &DevicePartition::of(*partition).inner);
        },
    .unload =
        [](void* partition) {
          reference_runtime().unload(DevicePartition::of(partition).inner);
          delete &DevicePartition::of(partition);
        },
    .create_state =
        [](void* partition, const graft_call* call, void** state) {
          return reference_runtime().create_state(DevicePartition::of(partition).inner, call,
                                                  state);
        },
    .destroy_state = [](void* state) { reference_runtime().destroy_state(state); },
    .run =
        [](void* handle, void* state, const graft_call* call, const graft_run* run) {
          const DevicePartition& partition = DevicePartition::of(handle);
          return guard(call, [&] {
            partition.device->enqueue(
                [inputs = partition.in_host_memory(run->inputs, run->input_count),
                 outputs = partition.in_host_memory(run->outputs, run->output_count), later = *run,
                 inner = partition.inner, state]() mutable {
                  later.inputs = inputs.data();
                  later.outputs = outputs.data();
                  reference_runtime().run(inner, state, &kLateCall, &later);
                });
          });
        },
    .conclude = [](void* partition, void*, const graft_call* call, const graft_run*) -> graft_code {
      if (!DevicePartition::of(partition).device->queue.empty()) return fail(call, "too early");
      return device_counts.fails_conclusion ? fail(call, "a flag is set") : GRAFT_OK;
    }};

struct Toy {
  const char* name;
  std::string_view device;
};
constexpr std::array<Toy, 5> kToys{
    {{"a", ""}, {"b", ""}, {"left", "sim"}, {"right", "sim"}, {"far", "remote"}}};

const void* entry(graft_str interface_name, graft_str name) {
  static std::array<graft_codegen, kToys.size()> codegens;
  static std::array<graft_runtime, kToys.size()> runtimes;
  for (size_t i = 0; i < kToys.size(); ++i) {
    if (view(name) != kToys[i].name) continue;
    if (view(interface_name) == GRAFT_RUNTIME_INTERFACE) {
      if (kToys[i].device.empty()) return &reference_runtime();
      runtimes[i] = kDeviceRuntime;
      runtimes[i].data = const_cast<char*>(kToys[i].name);
      return &runtimes[i];
    }
    codegens[i] = {.size = sizeof(graft_codegen),
                   .data = const_cast<char*>(kToys[i].name),
                   .payload_version = reference_codegen().payload_version,
                   .claim = claim,
                   .compile = compile};
    return &codegens[i];
  }
  return &kDevice;
}

}  // namespace

void register_toy_backends(embed::Session& session, bool take_symbols) {
  toy_claim = nullptr;
  device_counts = {};
  std::string provides =
      R"({"kind": "device", "name": "sim"}, {"kind": "device", "name": "remote"})";
  std::string config;
  for (const auto& [name, device] : kToys) {
    for (const char* kind : {"codegen", "runtime"})
      provides += concat(R"(, {"kind": ")", kind, R"(", "name": ")", name, R"(", "device": ")",
                         device, "\"}");
    for (const char* key : {".ops", ".declines"})
      config +=
          concat(config.empty() ? "" : ", ", R"({"type": "string", "key": ")", name, key, "\"}");
  }
  session.register_plugin(
      concat(R"({"name": "toys", "symbolic_extents": )", take_symbols ? "true" : "false",
             R"(, "provides": [)", provides, R"(], "config": [)", config, "]}"),
      entry);
}

}  // namespace graft::test
