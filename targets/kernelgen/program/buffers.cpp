#include "kernelgen/program/buffers.hpp"

#include <algorithm>
#include <cmath>

namespace graft::kernelgen {
namespace {

// Smaller tensors cost little, and are often what needs the precision: scales, sums and indices.
constexpr int64_t kLeastHalvedElements = 4096;

std::vector<float> floats_of(const Recipe& recipe, int64_t count) {
  std::vector<float> elements(count);
  recipe.fill(reinterpret_cast<std::byte*>(elements.data()));
  return elements;
}

// Weights that would overflow stay as they are.
void try_to_halve(Buffer& buffer, int64_t count) {
  if (buffer.space == Space::weights) {
    const auto overflows = [](float x) { return std::isfinite(x) && std::abs(x) > 65504; };
    if (std::ranges::any_of(floats_of(buffer.recipe, count), overflows)) return;
    buffer.recipe.fill = [whole = buffer.recipe, count](std::byte* halves) {
      const std::vector<float> elements = floats_of(whole, count);
      for (int64_t i = 0; i < count; ++i) store_element(DType::f16, halves, i, elements[i]);
    };
  }
  buffer.holds_halves = buffer.space == Space::weights || buffer.space == Space::arena;
}

}  // namespace

Tensor Buffers::add_dense(Buffer buffer, DType dtype, const Sizes& dims) {
  auto id = static_cast<BufferId>(buffers_.size());
  if (buffer.space == Space::weights) {
    buffer.recipe.identity +=
        concat(" as ", dtype, dims, buffer.recipe.prefers_image ? " image" : "");
    id = weights_.try_emplace(buffer.recipe.identity, id).first->second;
  }
  if (id == std::ssize(buffers_)) {
    const Size count = product(dims);
    if (machine_.stores_halves && dtype == DType::f32 && count.typical() >= kLeastHalvedElements)
      try_to_halve(buffer, count.typical());
    buffer.bytes = round_up(count * buffer.stored_width(dtype), kCacheLine);
    const int64_t pixels = buffer.bytes.typical() / (4 * buffer.stored_width(dtype));
    buffer.is_image = buffer.recipe.prefers_image && dtype == DType::f32 && pixels > 0 &&
                      pixels <= machine_.most_image_pixels;
    buffers_.push_back(std::move(buffer));
  }
  return Tensor::dense(id, dtype, dims, axis_range(0, std::ssize(dims)));
}

Tensor Buffers::add_temporary(DType dtype, const Sizes& dims, const Axes& layout) {
  return Tensor::dense(add_temporary(dtype, dims).buffer, dtype, dims, layout);
}

Tensor Buffers::add_constant(DType dtype, const Sizes& dims, std::span<const std::byte> elements) {
  const Recipe copy{
      concat(reinterpret_cast<uintptr_t>(elements.data())),
      [elements](std::byte* to) { std::copy_n(elements.data(), elements.size(), to); }};
  return add_dense({.space = Space::weights, .recipe = copy, .constant = elements.data()}, dtype,
                   dims);
}

Tensor Buffers::add_weights(DType dtype, const Sizes& dims, Recipe recipe) {
  return add_dense({.space = Space::weights, .recipe = std::move(recipe)}, dtype, dims);
}

Tensor Buffers::as_constant(Tensor weights) {
  Buffer& buffer = buffers_[weights.buffer];
  if (buffer.space == Space::weights && !buffer.constant && !buffer.holds_halves) {
    buffer.own_constant = std::make_shared<std::vector<std::byte>>(buffer.bytes.number());
    buffer.recipe.fill(buffer.own_constant->data());
    buffer.constant = buffer.own_constant->data();
  }
  return weights;
}

const std::byte* Buffers::constant_data(const Tensor& tensor) const {
  const std::byte* first = buffers_[tensor.buffer].constant;
  if (!first || !tensor.is_fixed()) return nullptr;
  return first + tensor.offset.number() * byte_width(tensor.dtype);
}

std::string Buffers::identity_of(const Tensor& tensor) const {
  return concat(reinterpret_cast<uintptr_t>(constant_data(tensor)), ' ', tensor.dtype, tensor.dims,
                tensor.strides);
}

bool Buffers::all_lines(const Tensor& tensor, const LineTest& test) const {
  const std::byte* elements = constant_data(tensor);
  if (!elements) return false;
  Walk outer = simplified(tensor.walk(tensor.layout()));
  std::erase_if(outer, [](const Step& step) { return step.stride == 0 && step.extent != 0; });
  const Step line = outer.empty() ? Step{1, 0} : outer.back();
  if (!outer.empty()) outer.pop_back();
  const int64_t count = line.extent.number();
  const int64_t stride = line.stride.number();
  return std::ranges::all_of(all_offsets(outer), [&](int64_t first) {
    return test(elements + (first * byte_width(tensor.dtype)), count, stride);
  });
}

}  // namespace graft::kernelgen
