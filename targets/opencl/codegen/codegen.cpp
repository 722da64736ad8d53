// The opencl codegen: kernelgen's kernels as OpenCL C, which the device's driver builds at load.
#include "graft/codegen.hpp"

#include <utility>

#include "kernelgen/plan/planner.hpp"
#include "opencl/codegen/group_probe.hpp"
#include "opencl/codegen/limits.hpp"
#include "opencl/codegen/payload.hpp"
#include "opencl/plan.hpp"

namespace graft::opencl {
namespace {

// Partitions that are planned, and whose kernels are yet to be written.
struct Planned {
  std::vector<kernelgen::Plan> plans;
  std::vector<kernelgen::SizeWriter> symbols;
  std::vector<Hardware> hardware;  // Some may have had to keep to smaller groups.
};

// They have one source, which the driver builds once.
void write_payloads(const Planned& planned, std::span<PayloadBuilder> payloads,
                    PayloadBuilder& shared, const Context& context) {
  const kernelgen::Module module(planned.plans);
  const std::string source = print_source(module, planned.hardware[0]);
  if (context.get_bool("opencl.dump")) context.log(GRAFT_LOG_OUTPUT, source);
  shared.add_section("source", source);
  for (size_t i = 0; i < payloads.size(); ++i)
    write_payload(module, module.programs()[i], planned.symbols[i], planned.hardware[i],
                  payloads[i], context);
}

class Codegen {
 public:
  static constexpr uint64_t kPayloadVersion = opencl::kPayloadVersion;

  explicit Codegen(const Context& context) : hardware_(select_hardware(context)) {}

  std::string fingerprint(const Context& /*context*/) const {
    return concat(hardware_.identity, " threads=", hardware_.machine.threads,
                  " group=", hardware_.largest_group, " local=", hardware_.local_bytes,
                  " buffer=", hardware_.largest_buffer,
                  hardware_.machine.has_sub_groups ? " sub-groups" : "");
  }

  void claim(Offer& offer, const Context& context) const {
    kernelgen::claim_nodes(offer, hardware_.machine, context.opt_level(),
                           [&](Node node) { return find_oversized_tensor(node, hardware_); });
  }

  void compile(const Graph& partition, PayloadBuilder& payload, const Context& context) {
    const Tuning tuning(payload.tuning());
    for (Hardware hardware = hardware_;;) {
      kernelgen::Plan plan =
          kernelgen::plan_partition(partition, hardware.machine, tuning, context);
      const kernelgen::Module module(std::span(&plan, 1));
      require_fit(module, partition.symbols(), hardware);
      if (!tuning.needs_payload()) return;
      // A candidate has to keep its knobs, and fails when it is loaded.
      const std::optional<int64_t> limit =
          tuning.candidate_setting() ? std::nullopt : probe_.find_exceeded_limit(module, hardware);
      if (limit) {
        hardware = hardware.with_largest_group(*limit);
        continue;
      }
      Planned alone;
      Planned& planned = payload.may_defer() ? deferred_ : alone;
      planned.plans.push_back(std::move(plan));
      planned.symbols.emplace_back(partition.symbols());
      planned.hardware.push_back(hardware);
      if (!payload.may_defer()) write_payloads(alone, std::span(&payload, 1), payload, context);
      return;
    }
  }

  void graft_finish(std::span<PayloadBuilder> payloads, PayloadBuilder& shared,
                    const Context& context) {
    write_payloads(std::exchange(deferred_, {}), payloads, shared, context);
  }

 private:
  Hardware hardware_;
  GroupProbe probe_;
  Planned deferred_;
};

}  // namespace
}  // namespace graft::opencl

GRAFT_PLUGIN(R"json({
  "name": "opencl-codegen",
  "version": "0.2.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Generates fused kernels in OpenCL C for processors and GPUs",
  "provides": [{"kind": "codegen", "name": "opencl", "tolerance": 0.01, "lossy_if": "opencl.fp16"}],
  "config": [
    {"key": "opencl.family", "type": "string", "default": "auto",
     "help": "The schedules: cpu, mobile or desktop; auto goes by the device's properties"},
    {"key": "opencl.portable", "type": "bool", "default": false,
     "help": "Compile for any device of the family, whatever this machine has"},
    {"key": "opencl.fp16", "type": "bool", "default": false,
     "help": "Keep weights and intermediate tensors as f16, and compute in f32"},
    {"key": "opencl.fp16_arithmetic", "type": "bool", "default": false,
     "help": "With opencl.fp16, let the GPU families multiply weights in f16"},
    {"key": "opencl.sub_groups", "type": "string", "default": "auto",
     "help": "Whether the GPU families reduce within sub-groups: on, off, or auto if the device has them"},
    {"key": "opencl.compute_units", "type": "int", "default": 0,
     "help": "The compute units to plan for; 0 for the device's, or 4 without a device"},
    {"key": "opencl.images", "type": "bool", "default": true,
     "help": "Whether the mobile family reads weights from images"},
    {"key": "opencl.max_work_group", "type": "int", "default": 256,
     "help": "The most work-items in a group, where the device allows more"},
    {"key": "opencl.max_buffer_mb", "type": "int", "default": 0,
     "help": "The largest buffer, in MiB; 0 for the device's limit, or 128 without a device"},
    {"key": "opencl.lanes", "type": "int", "default": 0,
     "help": "f32 lanes in a vector of the cpu family: 4, 8 or 16; 0 for the device's own"},
    {"key": "opencl.dump", "type": "bool", "default": false, "help": "Print the OpenCL C"},
    {"key": "kernelgen.poor_knobs", "type": "bool", "default": false,
     "help": "Start from each knob's lowest value instead of the cost model's, to try the tuner"}
  ]
})json",
             graft::codegen<graft::opencl::Codegen>("opencl"))
