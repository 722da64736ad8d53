#include "kernelgen/program/program.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernelgen/program/arena.hpp"

namespace graft::kernelgen {

namespace {

// Smaller tensors cost little, and are often what needs the precision: scales, sums and indices.
constexpr int64_t kLeastHalvedElements = 4096;

std::vector<float> floats_of(const Buffer& weights, int64_t count) {
  std::vector<float> elements(count);
  weights.fill(reinterpret_cast<std::byte*>(elements.data()));
  return elements;
}

// Weights that would overflow stay as they are.
void try_to_halve(Buffer& buffer, int64_t count) {
  if (buffer.space == Space::weights) {
    const auto overflows = [](float x) { return std::isfinite(x) && std::abs(x) > 65504; };
    if (std::ranges::any_of(floats_of(buffer, count), overflows)) return;
    buffer.fill = [whole = buffer, count](std::byte* halves) {
      const std::vector<float> elements = floats_of(whole, count);
      for (int64_t i = 0; i < count; ++i) store_element(DType::f16, halves, i, elements[i]);
    };
  }
  buffer.holds_halves = buffer.space == Space::weights || buffer.space == Space::arena;
}

}  // namespace

Tensor Program::add_dense(Buffer buffer, DType dtype, const Sizes& dims) {
  const Size count = product(dims);
  if (machine_.stores_halves && dtype == DType::f32 && count.typical() >= kLeastHalvedElements)
    try_to_halve(buffer, count.typical());
  buffer.bytes = round_up(count * buffer.stored_width(dtype), kCacheLine);
  buffers_.push_back(std::move(buffer));
  return Tensor::dense(static_cast<BufferId>(buffers_.size() - 1), dtype, dims,
                       axis_range(0, std::ssize(dims)));
}

Tensor Program::add_temporary(DType dtype, const Sizes& dims, const Axes& layout) {
  return Tensor::dense(add_temporary(dtype, dims).buffer, dtype, dims, layout);
}

Tensor Program::add_constant(DType dtype, const Sizes& dims, std::span<const std::byte> elements) {
  const auto fill = [elements](std::byte* to) { std::copy(elements.begin(), elements.end(), to); };
  return add_dense({.space = Space::weights, .fill = fill, .constant = elements.data()}, dtype,
                   dims);
}

Tensor Program::add_weights(DType dtype, const Sizes& dims, std::function<void(std::byte*)> fill) {
  return add_dense({.space = Space::weights, .fill = std::move(fill)}, dtype, dims);
}

void Program::prefer_image(const Tensor& tensor) {
  Buffer& buffer = buffers_[tensor.buffer];
  const int64_t pixels = buffer.bytes.typical() / (4 * buffer.stored_width(tensor.dtype));
  buffer.is_image = buffer.space == Space::weights && tensor.dtype == DType::f32 && pixels > 0 &&
                    pixels <= machine_.most_image_pixels;
}

const std::byte* Program::constant_data(const Tensor& tensor) const {
  const std::byte* first = buffers_[tensor.buffer].constant;
  if (!first || !tensor.is_fixed()) return nullptr;
  return first + tensor.offset.number() * byte_width(tensor.dtype);
}

void Program::add_launch(Kernel kernel, Launch launch) {
  const auto [known, is_new] =
      kernel_numbers_.try_emplace(std::move(kernel), static_cast<int32_t>(kernels_.size()));
  if (is_new) kernels_.push_back(&known->first);
  launch.kernel = known->second;
  launch.sources = sources_;
  launch.tasks *= smaller(result_count_, 1);
  launches_.push_back(std::move(launch));
}

Size Program::scratch_bytes() const {
  Sizes distinct;
  for (const Launch& launch : launches_) {
    const Size& bytes = launch.scratch_bytes;
    if (std::ranges::find(distinct, bytes) == distinct.end()) distinct.push_back(bytes);
  }
  Size most = 0;
  for (const Size& bytes : distinct) most = larger(most, bytes);
  return most;
}

void Program::plan_memory() {
  std::vector<int64_t> uses_left(buffers_.size());
  for (const Launch& launch : launches_) {
    for (const Argument& argument : launch.arguments) ++uses_left[argument.buffer];
  }
  Arena arena;
  OpenArena open_arena;
  std::map<BufferId, size_t> slots;
  for (const Launch& launch : launches_) {
    for (const Argument& argument : launch.arguments) {
      Buffer& buffer = buffers_[argument.buffer];
      if (std::exchange(buffer.is_used, true)) continue;
      if (buffer.space == Space::arena && buffer.bytes.is_fixed()) {
        buffer.place = arena.allocate(buffer.bytes.number());
      } else if (buffer.space == Space::arena) {
        slots[argument.buffer] = open_arena.allocate(buffer.bytes);
      }
      // In the order of their use, so that an inference reads them from front to back.
      if (buffer.space == Space::weights)
        buffer.place = std::exchange(weight_bytes_, weight_bytes_ + buffer.bytes.number());
    }
    for (const Argument& argument : launch.arguments) {
      const Buffer& buffer = buffers_[argument.buffer];
      if (--uses_left[argument.buffer] > 0 || buffer.space != Space::arena) continue;
      if (buffer.bytes.is_fixed()) {
        arena.release(buffer.place.number(), buffer.bytes.number());
      } else {
        open_arena.release(slots.at(argument.buffer));
      }
    }
  }
  const Sizes starts = open_arena.starts(arena.bytes());
  for (const auto& [buffer, slot] : slots) buffers_[buffer].place = starts[slot];
  arena_bytes_ = starts.back();
}

}  // namespace graft::kernelgen
