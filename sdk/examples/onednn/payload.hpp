// What the codegen stores for the runtime. It says what to compute; the layouts and kernels are
// chosen when it is loaded, for the processor that is there.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "graft/cxx/dtype.hpp"

namespace onednn {

inline constexpr uint64_t kPayloadVersion = 1;
inline constexpr int64_t kMaxRank = 5;

// A graft::Dims that can be stored.
struct List {
  List() = default;
  List(const graft::Dims& dims) : count(std::ssize(dims)) {
    std::ranges::copy(dims, items.begin());
  }
  graft::Dims dims() const { return {items.begin(), items.begin() + count}; }

  int64_t count = 0;
  std::array<int64_t, kMaxRank + 1> items{};  // Grouped weights have one more axis.
};

// The section "tensors".
struct Tensor {
  enum class Role : int64_t { input, output, inner };
  Role role;
  int64_t index;  // Among the partition's inputs or outputs.
  List shape;
};

// The section "layers". The weights and bias of layer N are the sections "weights N" and "bias N".
struct Layer {
  enum class Kind : int64_t { conv, matmul, max_pool, average_pool };
  enum class Activation : int64_t { none, relu, clip, sigmoid, silu, hard_swish, gelu, gelu_tanh };

  Kind kind = Kind::conv;
  // Indices of tensors. A residual is added before the activation, unless it is negative.
  int64_t source = 0;
  int64_t residual = -1;
  int64_t result = 0;
  List weights;  // The shape as oneDNN takes it, or a pool's window.
  List bias;     // Empty if there is none.
  List strides, dilations, pads_before, pads_after;
  Activation activation = Activation::none;
  double min = 0, max = 0;  // Of clip.
};

}  // namespace onednn
