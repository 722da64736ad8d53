// The cpu codegen: kernelgen's kernels, compiled by LLVM.
#include "graft/codegen.hpp"

#include <atomic>
#include <functional>
#include <future>
#include <utility>

#include "cpu/codegen/llvm_printer.hpp"
#include "cpu/export/library.hpp"
#include "cpu/plan.hpp"
#include "kernelgen/module.hpp"
#include "kernelgen/plan/planner.hpp"
#include "launch/builder.hpp"
#include "llvm/toolchain.hpp"

namespace graft::cpu {
namespace {

using kernelgen::Kernel;
using kernelgen::Module;
using kernelgen::SizeWriter;
using llvmgen::Output;
using Job = std::function<void()>;

// Objects are compiled in parallel. Each has a fixed cost, so small kernels share one.
constexpr size_t kInstructionsPerObject = 6000;

void run_in_parallel(const std::vector<Job>& jobs, const Context& context) {
  std::atomic<size_t> next = 0;
  std::atomic<size_t> finished = 0;
  const auto work = [&] {
    for (size_t job = next++; job < jobs.size(); job = next++) {
      context.throw_if_cancelled();
      jobs[job]();
      const size_t count = ++finished;
      if (count * 10 / jobs.size() != (count - 1) * 10 / jobs.size())
        context.log(GRAFT_LOG_INFO, "generating kernels and weights, ", count * 100 / jobs.size(),
                    '%');
    }
  };
  std::vector<std::future<void>> helpers;
  for (int64_t left = std::min(context.cpu_count(), std::ssize(jobs)); left > 1; --left)
    helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

std::vector<std::span<const Kernel>> split_into_objects(std::span<const Kernel> kernels) {
  std::vector<std::span<const Kernel>> objects;
  for (auto first = kernels.begin(), end = first; first != kernels.end(); first = end) {
    for (size_t size = 0; end != kernels.end() && size < kInstructionsPerObject; ++end)
      size += end->body.size();
    objects.emplace_back(first, end);
  }
  return objects;
}

Plan plan_of(const kernelgen::Program& program, const Processor& processor, SizeWriter sizes) {
  Plan plan{{},
            processor.architecture,
            processor.features,
            sizes.add(program.arena_bytes()),
            sizes.add(program.scratch_bytes())};
  const std::vector<launch::Location> buffers = launch::locate_buffers(program);
  for (const kernelgen::Launch& each : program.launches())
    plan.steps.push_back(launch::step_of(each, buffers, sizes));
  plan.formulas = sizes.formulas();
  return plan;
}

// Partitions that are planned, and whose kernels are yet to be written.
struct Planned {
  std::vector<kernelgen::Plan> plans;
  std::vector<SizeWriter> symbols;
};

class Codegen {
 public:
  static constexpr uint64_t kPayloadVersion = cpu::kPayloadVersion;

  explicit Codegen(const Context& context)
      : processor_(select_processor(context)), toolchain_(processor_.triple, context) {}

  std::string fingerprint(const Context& /*context*/) const {
    return concat("LLVM ", llvmgen::llvm_version(), " ", processor_.triple, " ", processor_.name,
                  " ", processor_.features, " l2=", processor_.machine.l2_bytes,
                  " threads=", processor_.machine.threads);
  }

  void claim(Offer& offer, const Context& context) const {
    kernelgen::claim_nodes(offer, processor_.machine, context.opt_level());
  }

  void compile(const Graph& partition, PayloadBuilder& payload, const Context& context) {
    const Tuning tuning(payload.tuning());
    kernelgen::Plan plan =
        kernelgen::plan_partition(partition, processor_.machine, tuning, context);
    if (!tuning.needs_payload()) return;
    Planned alone;
    Planned& planned = payload.may_defer() ? deferred_ : alone;
    planned.symbols.emplace_back(partition.symbols());
    planned.plans.push_back(std::move(plan));
    if (!payload.may_defer()) write_payloads(alone, std::span(&payload, 1), payload, context);
  }

  void graft_finish(std::span<PayloadBuilder> payloads, PayloadBuilder& shared,
                    const Context& context) {
    write_payloads(std::exchange(deferred_, {}), payloads, shared, context);
  }

  void export_library(const Export& model, PayloadBuilder& files, const Context& context) const {
    const kernelgen::Plan plan =
        kernelgen::plan_partition(model.graph, processor_.machine, Tuning(files.tuning()), context);
    const Module module(std::span(&plan, 1));
    dump(std::span(&plan, 1), module, context);
    std::vector<std::byte> weights(module.weight_bytes());
    std::vector<std::string> kernels =
        generate(module, symbol_prefix(model), weights.data(), context);
    const Processor needed = needed_by(module.kernels(), processor_);
    write_library(model, plan_of(module.programs()[0], needed, SizeWriter({})), std::move(kernels),
                  weights, needed, toolchain_, files);
  }

 private:
  void write_payloads(const Planned& planned, std::span<PayloadBuilder> payloads,
                      PayloadBuilder& shared, const Context& context) const {
    if (payloads.size() != planned.plans.size())
      throw internal_error(planned.plans.size(), " partitions were planned, and ", payloads.size(),
                           " are to be finished");
    const Module module(planned.plans);
    dump(planned.plans, module, context);
    std::byte* weights = shared.allocate_section("weights", module.weight_bytes()).data();
    shared.add_section("code",
                       toolchain_.link_shared_object(generate(module, "", weights, context)));
    const Processor needed = needed_by(module.kernels(), processor_);
    for (size_t i = 0; i < payloads.size(); ++i) {
      const std::vector<uint8_t> plan =
          encode(plan_of(module.programs()[i], needed, planned.symbols[i]));
      payloads[i].add_section("plan", std::as_bytes(std::span(plan)));
    }
  }

  // Fills in the weights, and returns the kernels' objects.
  std::vector<std::string> generate(const Module& module, const std::string& symbol_prefix,
                                    std::byte* weights, const Context& context) const {
    const auto shares = split_into_objects(module.kernels());
    std::vector<std::string> objects(shares.size());
    std::vector<Job> jobs;
    jobs.reserve(shares.size() + module.weights().size());
    for (size_t i = 0; i < shares.size(); ++i) {
      jobs.emplace_back([&, i] {
        const std::string text = print_module(shares[i], shares[i].data() - module.kernels().data(),
                                              processor_, symbol_prefix);
        objects[i] = toolchain_.compile_module(text, Output::object);
      });
    }
    for (const kernelgen::Buffer* buffer : module.weights())
      jobs.emplace_back([=] { buffer->recipe.fill(weights + buffer->place.number()); });
    run_in_parallel(jobs, context);
    return objects;
  }

  void dump(std::span<const kernelgen::Plan> plans, const Module& module,
            const Context& context) const {
    const std::string stage = context.get_string("cpu.dump");
    if (stage.empty()) return;
    std::string text;
    if (stage == "plan") {
      for (const kernelgen::Plan& plan : plans) text += print_plan(plan);
    } else if (stage == "ir") {
      text = module.print_kernels();
    } else if (stage == "llvm" || stage == "asm") {
      text = print_module(module.kernels(), 0, processor_);
      if (stage == "asm") text = toolchain_.compile_module(text, Output::assembly);
    } else {
      throw Error(GRAFT_INVALID_USAGE,
                  concat("cpu.dump is '", stage, "', but has to be plan, ir, llvm or asm"));
    }
    context.log(GRAFT_LOG_OUTPUT, module.print_launches() + text);
  }

  Processor processor_;
  mutable llvmgen::Toolchain toolchain_;
  Planned deferred_;
};

}  // namespace
}  // namespace graft::cpu

GRAFT_PLUGIN(R"json({
  "name": "cpu-codegen",
  "version": "0.2.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Generates fused, vectorised kernels for x86-64 and AArch64 with LLVM",
  "provides": [{"kind": "codegen", "name": "cpu", "tolerance": 0.02, "lossy_if": "cpu.bf16"}],
  "config": [
    {"key": "cpu.lanes", "type": "int", "default": 0,
     "help": "f32 lanes in a vector, whatever the processor has: 4, 8 or 16; 0 for its own"},
    {"key": "cpu.dot", "type": "string", "default": "",
     "help": "How bytes are multiplied, whatever the processor has: none, vnni, sdot or i8mm"},
    {"key": "cpu.bf16", "type": "bool", "default": false,
     "help": "Round the operands of products to bf16 where the processor multiplies those faster"},
    {"key": "cpu.dump", "type": "string", "default": "",
     "help": "Print the kernels: plan, ir, llvm or asm"},
    {"key": "kernelgen.poor_knobs", "type": "bool", "default": false,
     "help": "Start from each knob's lowest value instead of the cost model's, to try the tuner"}
  ]
})json",
             graft::codegen<graft::cpu::Codegen>("cpu"))
