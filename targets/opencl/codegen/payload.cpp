#include "opencl/codegen/payload.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "kernelgen/program/arena.hpp"
#include "launch/builder.hpp"
#include "opencl/api/devices.hpp"
#include "opencl/codegen/preamble.hpp"
#include "opencl/codegen/printer.hpp"
#include "opencl/codegen/ranges.hpp"
#include "opencl/plan.hpp"

namespace graft::opencl {
namespace {

using kernelgen::Buffer;
using kernelgen::Kernel;
using kernelgen::Launch;
using kernelgen::Module;
using kernelgen::Program;
using kernelgen::round_up;
using kernelgen::Size;
using kernelgen::SizeWriter;
using kernelgen::Space;
using launch::Location;

constexpr int64_t kGroupSize = 64;
constexpr int64_t kScratchBudget = 64 << 20;

bool is_weights(const Buffer& buffer) { return buffer.is_used && buffer.space == Space::weights; }

Block::Kind kind_of(const Buffer& buffer) {
  if (!buffer.is_image) return Block::Kind::buffer;
  return buffer.holds_halves ? Block::Kind::half_image : Block::Kind::float_image;
}

// Where each of the program's buffers lies.
struct Layout {
  kernelgen::Sizes arenas;
  std::vector<Block> blocks;
  std::vector<Location> addresses;
  int64_t weight_bytes = 0;

  Layout(const Program& program, int64_t largest_buffer)
      : arenas{program.arena_bytes()},
        addresses(launch::locate_buffers(program)),
        block_bytes_(std::min(kPortableBufferBytes, largest_buffer)) {
    size_t open_block = SIZE_MAX;
    for (size_t i = 0; i < addresses.size(); ++i) {
      const Buffer& buffer = program.buffers()[i];
      if (is_weights(buffer))
        addresses[i] = buffer.is_image ? add_image(buffer) : add_weights(buffer, open_block);
    }
    for (Block& block : blocks)
      block.offset = std::exchange(weight_bytes, weight_bytes + block.bytes);
    if (program.arena_bytes().highest() > largest_buffer) split_arena(program);
  }

 private:
  // Temporaries take turns in arenas of their own, so none is larger than its largest tensor.
  void split_arena(const Program& program) {
    std::map<kernelgen::BufferId, int64_t> uses_left;
    for (const Launch& launch : program.launches()) {
      for (const auto& [buffer, offset] : launch.arguments) {
        if (program.buffers()[buffer].space == Space::arena) ++uses_left[buffer];
      }
    }
    kernelgen::OpenArena slots;
    std::set<kernelgen::BufferId> placed;
    for (const Launch& launch : program.launches()) {
      for (const auto& [buffer, offset] : launch.arguments) {
        if (!uses_left.contains(buffer) || !placed.insert(buffer).second) continue;
        const size_t slot = slots.allocate(program.buffers()[buffer].bytes);
        addresses[buffer] = {Address::Space::arena, static_cast<int64_t>(slot)};
      }
      for (const auto& [buffer, offset] : launch.arguments) {
        if (uses_left.contains(buffer) && --uses_left[buffer] == 0)
          slots.release(addresses[buffer].index);
      }
    }
    const kernelgen::Sizes starts = slots.starts(0);
    arenas.clear();
    for (size_t i = 1; i < starts.size(); ++i) arenas.push_back(starts[i] - starts[i - 1]);
  }

  Location add_image(const Buffer& buffer) {
    Block& image = blocks.emplace_back(Block{kind_of(buffer)});
    image.bytes = round_up(buffer.bytes.number(), image.row_bytes());
    return {Address::Space::weights, std::ssize(blocks) - 1};
  }

  Location add_weights(const Buffer& buffer, size_t& open_block) {
    if (open_block == SIZE_MAX || blocks[open_block].bytes + buffer.bytes.number() > block_bytes_) {
      open_block = blocks.size();
      blocks.emplace_back();
    }
    int64_t& end = blocks[open_block].bytes;
    return {Address::Space::weights, static_cast<int64_t>(open_block),
            std::exchange(end, end + buffer.bytes.number())};
  }

  int64_t block_bytes_;
};

void add_use(KernelUse& use, const Program& program, const Launch& launch) {
  use.title = launch.name;
  use.most_tasks = std::max(use.most_tasks, launch.tasks.highest());
  use.alignments.resize(launch.arguments.size(), kLargestMultiple);
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const auto& [buffer, offset] = launch.arguments[i];
    const Space space = program.buffers()[buffer].space;
    // The caller's tensors are aligned only for their elements.
    const bool is_ours = space == Space::arena || space == Space::weights;
    use.alignments[i] = std::min(use.alignments[i], is_ours ? multiple_in(offset.multiple()) : 1);
  }
}

void size_grid(Step& step, const Launch& launch, const Kernel& kernel, const Hardware& hardware,
               SizeWriter& sizes) {
  step.has_fixed_group = kernel.workers > 1 || !hardware.machine.is_gpu();
  step.group_size = step.has_fixed_group
                        ? kernel.workers
                        : std::bit_floor<uint64_t>(std::min(kGroupSize, hardware.largest_group));
  if (!has_global_scratch(kernel, hardware)) {
    step.work_items = sizes.add(round_up(launch.tasks * kernel.workers, step.group_size));
    return;
  }
  // Each work-item has scratch space, so a few of them take the tasks in turns.
  const Size affordable =
      larger(std::min(kScratchBudget, hardware.largest_buffer) / launch.scratch_bytes, 1);
  const Size items = smaller(smaller(launch.tasks, affordable), hardware.machine.threads);
  const int64_t fewest = std::max<int64_t>(1, items.lowest());
  step.group_size = std::min<int64_t>(step.group_size, std::bit_floor<uint64_t>(fewest));
  step.work_items = sizes.add(items / step.group_size * step.group_size);
  step.scratch_bytes = sizes.add(launch.scratch_bytes);
}

Plan plan_of(const Module& module, const Program& program, const Layout& layout,
             const Hardware& hardware, SizeWriter sizes) {
  Plan plan{{}, needs_f64(module.kernels()), sizes.add(layout.arenas), layout.blocks};
  for (const Launch& each : program.launches()) {
    const Kernel& kernel = module.kernels()[each.kernel];
    Step& step = plan.steps.emplace_back(Step{launch::step_of(each, layout.addresses, sizes)});
    step.kernel = number_in_source(each.kernel);
    step.may_fail = may_fail(kernel);
    size_grid(step, each, kernel, hardware, sizes);
  }
  plan.formulas = sizes.formulas();
  return plan;
}

}  // namespace

std::string print_source(const Module& module, const Hardware& hardware) {
  std::vector<KernelUse> uses(module.kernels().size());
  for (const Program& program : module.programs()) {
    for (const Launch& launch : program.launches()) add_use(uses[launch.kernel], program, launch);
  }
  std::string source = print_preamble(module.kernels());
  for (int64_t i = 0; i < std::ssize(uses); ++i)
    source += concat(
        "\n// ", uses[i].title, "\n",
        print_kernel(module.kernels()[i], kernel_name(number_in_source(i)), uses[i], hardware));
  return source;
}

void write_payload(const Module& module, const Program& program, const SizeWriter& symbols,
                   const Hardware& hardware, PayloadBuilder& payload, const Context& context) {
  const Layout layout(program, hardware.largest_buffer);
  std::byte* weights = payload.allocate_section("weights", layout.weight_bytes).data();
  for (size_t i = 0; i < program.buffers().size(); ++i) {
    if (!is_weights(program.buffers()[i])) continue;
    context.throw_if_cancelled();
    const Location& address = layout.addresses[i];
    program.buffers()[i].recipe.fill(weights + layout.blocks[address.index].offset +
                                     address.offset.number());
  }
  const std::vector<uint8_t> plan = encode(plan_of(module, program, layout, hardware, symbols));
  payload.add_section("plan", std::as_bytes(std::span(plan)));
}

}  // namespace graft::opencl
