// The cpu codegen: kernelgen's kernels, compiled by LLVM.
#include "graft/codegen.hpp"

#include <atomic>
#include <functional>
#include <future>

#include "cpu/codegen/llvm_printer.hpp"
#include "cpu/codegen/toolchain.hpp"
#include "cpu/export/library.hpp"
#include "cpu/plan.hpp"
#include "kernelgen/lower.hpp"

namespace graft::cpu {
namespace {

using kernelgen::Program;
using kernelgen::SizeWriter;
using kernelgen::Space;
using Job = std::function<void()>;

// Modules are compiled in parallel. Each has a fixed cost, so small kernels share one.
constexpr size_t kInstructionsPerModule = 6000;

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

std::vector<std::span<const kernelgen::Kernel* const>> split_into_modules(
    const std::vector<const kernelgen::Kernel*>& kernels) {
  std::vector<std::span<const kernelgen::Kernel* const>> modules;
  for (auto first = kernels.begin(), end = first; first != kernels.end(); first = end) {
    for (size_t size = 0; end != kernels.end() && size < kInstructionsPerModule; ++end)
      size += (*end)->body.size();
    modules.emplace_back(first, end);
  }
  return modules;
}

Address address_of(const Program& program, const kernelgen::Argument& argument, SizeWriter& sizes) {
  const kernelgen::Buffer& buffer = program.buffers()[argument.buffer];
  if (buffer.space == Space::input || buffer.space == Space::output) {
    return {buffer.space == Space::input ? Address::Space::input : Address::Space::output,
            buffer.place.number(), sizes.add(argument.byte_offset)};
  }
  return {buffer.space == Space::arena ? Address::Space::arena : Address::Space::weights, 0,
          sizes.add(buffer.place + argument.byte_offset)};
}

Plan plan_of(const Program& program, const Processor& processor, const Shape& symbols = {}) {
  SizeWriter sizes(symbols);
  Plan plan{processor.architecture, processor.features, sizes.add(program.arena_bytes()),
            sizes.add(program.scratch_bytes())};
  for (const kernelgen::Launch& launch : program.launches()) {
    Step& step = plan.steps.emplace_back(Step{launch.name,
                                              launch.sources,
                                              launch.kernel,
                                              {},
                                              sizes.add(launch.tasks),
                                              sizes.add(launch.flops),
                                              sizes.add(launch.bytes),
                                              sizes.add(launch.sizes)});
    for (const kernelgen::Argument& argument : launch.arguments)
      step.arguments.push_back(address_of(program, argument, sizes));
  }
  plan.formulas = sizes.formulas();
  return plan;
}

class Codegen {
 public:
  static constexpr uint64_t kPayloadVersion = cpu::kPayloadVersion;

  explicit Codegen(const Context& context) : processor_(select_processor(context)) {}

  std::string fingerprint(const Context& /*context*/) const {
    return concat("LLVM ", llvm_version(), " ", processor_.triple, " ", processor_.name, " ",
                  processor_.features, " l2=", processor_.machine.l2_bytes,
                  " threads=", processor_.machine.threads);
  }

  void claim(Offer& offer, const Context& context) const {
    kernelgen::claim_nodes(offer, processor_.machine, context.opt_level());
  }

  void compile(const Graph& partition, PayloadBuilder& payload, const Context& context) const {
    Program program(processor_.machine, context.opt_level() >= 3);
    const Tuning tuning(payload.tuning());
    kernelgen::lower(partition, program, tuning, context.get_bool("kernelgen.poor_knobs"));
    if (!tuning.needs_payload()) return;
    std::byte* weights = payload.allocate_section("weights", program.weight_bytes()).data();
    payload.add_section("code",
                        link_shared_object(generate(program, "", weights, context), processor_));
    const std::vector<uint8_t> plan = encode(plan_of(program, processor_, partition.symbols()));
    payload.add_section("plan", std::as_bytes(std::span(plan)));
  }

  void export_library(const Export& model, PayloadBuilder& files, const Context& context) const {
    Program program(processor_.machine, context.opt_level() >= 3);
    kernelgen::lower(model.graph, program, Tuning(files.tuning()));
    std::vector<std::byte> weights(program.weight_bytes());
    std::vector<std::string> kernels =
        generate(program, symbol_prefix(model), weights.data(), context);
    write_library(model, plan_of(program, processor_), std::move(kernels), weights, processor_,
                  files);
  }

 private:
  // Fills in the weights, and returns the kernels' objects.
  std::vector<std::string> generate(const Program& program, const std::string& symbol_prefix,
                                    std::byte* weights, const Context& context) const {
    dump(program, context);
    const auto modules = split_into_modules(program.kernels());
    std::vector<std::string> objects(modules.size());
    std::vector<Job> jobs;
    jobs.reserve(modules.size());
    for (size_t i = 0; i < modules.size(); ++i) {
      jobs.emplace_back([&, i] {
        const std::string module = print_module(
            modules[i], modules[i].data() - program.kernels().data(), processor_, symbol_prefix);
        objects[i] = compile_module(module, processor_, Output::object);
      });
    }
    for (const kernelgen::Buffer& buffer : program.buffers()) {
      if (buffer.is_used && buffer.space == Space::weights)
        jobs.emplace_back([&] { buffer.fill(weights + buffer.place.number()); });
    }
    run_in_parallel(jobs, context);
    return objects;
  }

  void dump(const Program& program, const Context& context) const {
    const std::string stage = context.get_string("cpu.dump");
    if (stage.empty()) return;
    if (stage != "plan" && stage != "llvm" && stage != "asm")
      throw Error(GRAFT_INVALID_USAGE,
                  concat("cpu.dump is '", stage, "', but has to be plan, llvm or asm"));
    std::string text = concat("; arena ", program.arena_bytes(), " bytes, weights ",
                              program.weight_bytes(), " bytes\n");
    for (const kernelgen::Launch& launch : program.launches())
      text += concat("; ", kernel_symbol(launch.kernel), ": ", launch.name, ", ", launch.tasks,
                     " tasks\n");
    if (stage != "plan") {
      const std::string module = print_module(program.kernels(), 0, processor_);
      text += stage == "llvm" ? module : compile_module(module, processor_, Output::assembly);
    }
    context.log(GRAFT_LOG_OUTPUT, text);
  }

  Processor processor_;
};

}  // namespace
}  // namespace graft::cpu

GRAFT_PLUGIN(R"json({
  "name": "cpu-codegen",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Generates fused, vectorised kernels for x86-64 and AArch64 with LLVM",
  "provides": [{"kind": "codegen", "name": "cpu"}],
  "config": [
    {"key": "cpu.lanes", "type": "int", "default": 0,
     "help": "f32 lanes in a vector, whatever the processor has: 4, 8 or 16; 0 for its own"},
    {"key": "cpu.dump", "type": "string", "default": "",
     "help": "Print the kernels: plan, llvm or asm"},
    {"key": "kernelgen.poor_knobs", "type": "bool", "default": false,
     "help": "Start from each knob's lowest value instead of the cost model's, to try the tuner"}
  ]
})json",
             graft::codegen<graft::cpu::Codegen>("cpu"))
