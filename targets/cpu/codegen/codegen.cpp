// The cpu codegen: kernelgen's kernels, compiled by LLVM.
#include "graft/codegen.hpp"

#include <atomic>
#include <functional>
#include <future>
#include <utility>

#include "cpu/codegen/llvm_printer.hpp"
#include "cpu/codegen/weight_pool.hpp"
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

// How the code for one processor lies in a payload.
struct Placement {
  std::string symbol_prefix;
  WeightPlaces moved_weights;
};

Plan plan_of(const kernelgen::Program& program, const Processor& processor, SizeWriter sizes,
             const Placement& placement) {
  Plan plan{{},
            processor.architecture,
            processor.features,
            sizes.add(program.arena_bytes()),
            sizes.add(program.scratch_bytes()),
            processor.name,
            placement.symbol_prefix};
  std::vector<launch::Location> buffers = launch::locate_buffers(program);
  for (auto& [space, index, offset] : buffers) {
    if (space == Address::Space::weights && placement.moved_weights.contains(offset.number()))
      offset = placement.moved_weights.at(offset.number());
  }
  for (const kernelgen::Launch& each : program.launches())
    plan.steps.push_back(launch::step_of(each, buffers, sizes));
  plan.formulas = sizes.formulas();
  return plan;
}

// Partitions that are planned, and whose kernels are yet to be written.
struct Planned {
  std::map<size_t, std::vector<kernelgen::Plan>> plans;  // By processor.
  std::vector<SizeWriter> symbols;
};

class Codegen {
 public:
  static constexpr uint64_t kPayloadVersion = cpu::kPayloadVersion;

  explicit Codegen(const Context& context)
      : processors_(select_processors(context)), toolchain_(processors_[0].triple, context) {}

  // Tuning concerns the first, and the context's names say all there is to most of the others.
  std::string fingerprint(const Context& /*context*/) const {
    std::string text = concat("LLVM ", llvmgen::llvm_version());
    for (const Processor& processor : processors_) {
      if (&processor != processors_.data() && !processor.is_host) continue;
      text += concat(" ", processor.triple, " ", processor.name, " ", processor.features,
                     " l2=", processor.machine.l2_bytes, " threads=", processor.machine.threads);
    }
    return text;
  }

  void claim(Offer& offer, const Context& context) const {
    kernelgen::claim_nodes(offer, processors_[0].machine, context.opt_level());
  }

  void compile(const Graph& partition, PayloadBuilder& payload, const Context& context) {
    const Tuning tuning(payload.tuning());
    kernelgen::Plan plan =
        kernelgen::plan_partition(partition, processors_[0].machine, tuning, context);
    if (!tuning.needs_payload()) return;
    Planned alone;
    Planned& planned = payload.may_defer() ? deferred_ : alone;
    planned.symbols.emplace_back(partition.symbols());
    planned.plans[0].push_back(std::move(plan));
    for (size_t i = 1; i < processors_.size(); ++i) {
      planned.plans[i].push_back(
          kernelgen::plan_partition(partition, processors_[i].machine, Tuning(), context));
    }
    if (!payload.may_defer()) write_payloads(alone, std::span(&payload, 1), payload, context);
  }

  void graft_finish(std::span<PayloadBuilder> payloads, PayloadBuilder& shared,
                    const Context& context) {
    write_payloads(std::exchange(deferred_, {}), payloads, shared, context);
  }

  void graft_link_library(std::string_view artifact, PayloadBuilder& files,
                          const Context& context) const {
    write_library(artifact, processors_[0].triple, toolchain_, files, context);
  }

 private:
  void write_payloads(const Planned& planned, std::span<PayloadBuilder> payloads,
                      PayloadBuilder& shared, const Context& context) {
    if (payloads.size() != planned.symbols.size())
      throw internal_error(planned.symbols.size(), " partitions were planned, and ",
                           payloads.size(), " are to be finished");
    const std::string library = library_name(context);
    const bool pools = processors_.size() > 1;
    WeightPool pool;
    std::vector<std::string> objects;
    for (const auto& [number, plans] : planned.plans) {
      const Processor& processor = processors_[number];
      const Module module(plans);
      dump(plans, module, processor, context);
      Placement placement;
      if (pools || !library.empty())
        placement.symbol_prefix = concat(library, "_", modules_++, "_");
      std::vector<std::byte> own(pools ? module.weight_bytes() : 0);
      std::byte* weights =
          pools ? own.data() : shared.allocate_section("weights", module.weight_bytes()).data();
      std::ranges::move(generate(module, processor, placement.symbol_prefix, weights, context),
                        std::back_inserter(objects));
      if (pools) placement.moved_weights = pool.add(module, own);
      const Processor needed = needed_by(module.kernels(), processor);
      for (size_t i = 0; i < payloads.size(); ++i) {
        const std::vector<uint8_t> plan =
            encode(plan_of(module.programs()[i], needed, planned.symbols[i], placement));
        payloads[i].add_section(plan_section(number), std::as_bytes(std::span(plan)));
      }
    }
    if (pools) shared.add_section("weights", pool.bytes());
    shared.add_section("code", toolchain_.link_shared_object(objects));
    for (size_t i = 0; i < objects.size() && !library.empty(); ++i)
      shared.add_section(concat("object ", i), objects[i]);
  }

  // Fills in the weights, and returns the kernels' objects.
  std::vector<std::string> generate(const Module& module, const Processor& processor,
                                    const std::string& symbol_prefix, std::byte* weights,
                                    const Context& context) const {
    const auto shares = split_into_objects(module.kernels());
    std::vector<std::string> objects(shares.size());
    std::vector<Job> jobs;
    jobs.reserve(shares.size() + module.weights().size());
    for (size_t i = 0; i < shares.size(); ++i) {
      jobs.emplace_back([&, i] {
        const std::string text = print_module(shares[i], shares[i].data() - module.kernels().data(),
                                              processor, symbol_prefix);
        objects[i] = toolchain_.compile_module(text, Output::object);
      });
    }
    for (const kernelgen::Buffer* buffer : module.weights())
      jobs.emplace_back([=] { buffer->recipe.fill(weights + buffer->place.number()); });
    run_in_parallel(jobs, context);
    return objects;
  }

  void dump(std::span<const kernelgen::Plan> plans, const Module& module,
            const Processor& processor, const Context& context) const {
    const std::string stage = context.get_string("cpu.dump");
    if (stage.empty()) return;
    std::string text;
    if (stage == "plan") {
      for (const kernelgen::Plan& plan : plans) text += print_plan(plan);
    } else if (stage == "ir") {
      text = module.print_kernels();
    } else if (stage == "llvm" || stage == "asm") {
      text = print_module(module.kernels(), 0, processor);
      if (stage == "asm") text = toolchain_.compile_module(text, Output::assembly);
    } else {
      throw Error(GRAFT_INVALID_USAGE,
                  concat("cpu.dump is '", stage, "', but has to be plan, ir, llvm or asm"));
    }
    context.log(GRAFT_LOG_OUTPUT, module.print_launches() + text);
  }

  std::vector<Processor> processors_;
  mutable llvmgen::Toolchain toolchain_;
  Planned deferred_;
  int64_t modules_ = 0;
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
