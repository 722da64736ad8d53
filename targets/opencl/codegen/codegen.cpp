// The opencl codegen: kernelgen's kernels as OpenCL C, which the device's driver builds at load.
#include "graft/codegen.hpp"

#include "kernelgen/lower.hpp"
#include "opencl/codegen/payload.hpp"
#include "opencl/plan.hpp"

namespace graft::opencl {
namespace {

class Codegen {
 public:
  static constexpr uint64_t kPayloadVersion = opencl::kPayloadVersion;

  explicit Codegen(const Context& context) : hardware_(select_hardware(context)) {}

  std::string fingerprint(const Context& /*context*/) const {
    return concat(hardware_.identity, " threads=", hardware_.machine.threads,
                  " group=", hardware_.largest_group, " local=", hardware_.local_bytes);
  }

  void claim(Offer& offer, const Context& context) const {
    kernelgen::claim_nodes(offer, hardware_.machine, context.opt_level());
  }

  void compile(const Graph& partition, PayloadBuilder& payload, const Context& context) const {
    kernelgen::Program program(hardware_.machine, context.opt_level() >= 3);
    const Tuning tuning(payload.tuning());
    kernelgen::lower(partition, program, tuning, context.get_bool("kernelgen.poor_knobs"));
    if (!tuning.needs_payload()) return;
    if (context.get_bool("opencl.dump"))
      context.log(GRAFT_LOG_OUTPUT, print_source(program, hardware_));
    write_payload(program, partition.symbols(), hardware_, payload, context);
  }

 private:
  Hardware hardware_;
};

}  // namespace
}  // namespace graft::opencl

GRAFT_PLUGIN(R"json({
  "name": "opencl-codegen",
  "version": "0.1.0",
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
    {"key": "opencl.images", "type": "bool", "default": true,
     "help": "Whether the mobile family reads weights from images"},
    {"key": "opencl.max_work_group", "type": "int", "default": 256,
     "help": "The most work-items in a group, where the device allows more"},
    {"key": "opencl.lanes", "type": "int", "default": 0,
     "help": "f32 lanes in a vector of the cpu family: 4, 8 or 16; 0 for the device's own"},
    {"key": "opencl.dump", "type": "bool", "default": false, "help": "Print the OpenCL C"},
    {"key": "kernelgen.poor_knobs", "type": "bool", "default": false,
     "help": "Start from each knob's lowest value instead of the cost model's, to try the tuner"}
  ]
})json",
             graft::codegen<graft::opencl::Codegen>("opencl"))
