// The memory that a partition's tensors lie in. It says what there is, and not yet where.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernelgen/machine.hpp"
#include "kernelgen/program/tensor.hpp"

namespace graft::kernelgen {

enum class Space : uint8_t { arena, weights, input, output };

// Bytes that are made at compile time.
struct Recipe {
  // Equal for equal bytes, so that all who need them share one copy. It has the addresses of the
  // constants that they are made from.
  std::string identity;
  // Writes them to zeroed memory, so that they are never held twice.
  std::function<void(std::byte*)> fill;
  bool prefers_image = false;  // All loads from them suit `Memory::Kind::image`.
};

struct Buffer {
  Space space;
  Size bytes;
  // An input's or output's number; otherwise the first byte in its space, once memory is planned.
  Size place = 0;
  Recipe recipe;                        // Of weights.
  const std::byte* constant = nullptr;  // Weights whose bytes are at hand as they are.
  std::shared_ptr<std::vector<std::byte>> own_constant;
  bool is_used = false;
  bool holds_halves = false;  // Its f32 elements are stored as f16, which `bytes` allows for.
  bool is_image = false;

  int64_t stored_width(DType dtype) const { return holds_halves ? 2 : byte_width(dtype); }
};

// Borrows the graph's constants.
class Buffers {
 public:
  explicit Buffers(const Machine& machine) : machine_(machine) {}

  Tensor add_input(int64_t index, DType dtype, const Sizes& dims) {
    return add_dense({Space::input, 0, index}, dtype, dims);
  }
  Tensor add_output(int64_t index, DType dtype, const Sizes& dims) {
    return add_dense({Space::output, 0, index}, dtype, dims);
  }
  Tensor add_temporary(DType dtype, const Sizes& dims, const Axes& layout);
  Tensor add_temporary(DType dtype, const Sizes& dims) {
    return add_dense({Space::arena}, dtype, dims);
  }
  Tensor add_constant(DType dtype, const Sizes& dims, std::span<const std::byte> elements);
  Tensor add_weights(DType dtype, const Sizes& dims, Recipe recipe);
  // Makes the weights now, so that others can be made from them in turn. For small ones.
  Tensor as_constant(Tensor weights);

  // The tensor's first element, if its contents and its shape are known now; otherwise null.
  const std::byte* constant_data(const Tensor& tensor) const;
  // Of a view of a constant, for the recipes of what is made from it.
  std::string identity_of(const Tensor& tensor) const;
  // Whether it is a constant, and the test holds for each element.
  template <class Test>
  bool all_elements(const Tensor& tensor, const Test& test) const {
    return all_lines(tensor, [&](const std::byte* first, int64_t count, int64_t stride) {
      for (int64_t i = 0; i < count; ++i) {
        // Most weights are f32, and are spared the call.
        if (!test(tensor.dtype == DType::f32
                      ? reinterpret_cast<const float*>(first)[i * stride]
                      : load_element<double>(tensor.dtype, first, i * stride)))
          return false;
      }
      return true;
    });
  }

  const std::vector<Buffer>& all() const { return buffers_; }

 private:
  using LineTest = std::function<bool(const std::byte* first, int64_t count, int64_t stride)>;

  bool all_lines(const Tensor& tensor, const LineTest& test) const;
  Tensor add_dense(Buffer buffer, DType dtype, const Sizes& dims);

  Machine machine_;
  std::vector<Buffer> buffers_;
  std::map<std::string, BufferId> weights_;  // By their identity.
};

}  // namespace graft::kernelgen
