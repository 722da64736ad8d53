// Makes one operator of kernels: what all recipes share.
#pragma once

#include <span>

#include "clml/library/instance.hpp"
#include "clml/strides.hpp"

namespace graft::clml {

// As in kernels/common.cl.
enum Kind : int64_t {
  kWeightedSum,
  kMaximum,
  kAverage,
  kMinimum,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFirst
};
inline constexpr std::array<std::string_view, 8> kActivations{
    "clamp", "sigmoid", "silu", "hard_sigmoid", "hard_swish", "gelu", "gelu_tanh", "tanh"};

// No tile is wider.
inline constexpr int64_t kWidestPanel = 64;

struct Pair {
  int64_t x;
  int64_t y;

  int64_t area() const { return x * y; }
  operator Argument() const { return cl_int2{{static_cast<cl_int>(x), static_cast<cl_int>(y)}}; }
};

inline Argument four(int64_t x, int64_t y, int64_t z, int64_t w) {
  return cl_int4{{static_cast<cl_int>(x), static_cast<cl_int>(y), static_cast<cl_int>(z),
                  static_cast<cl_int>(w)}};
}

struct View : Strided {
  Start start;

  // Of an image.
  Pair size() const { return {dims.at(3), dims.at(2)}; }
  Argument steps() const { return four(strides[3], strides[2], strides[0], strides[1]); }
};

class Builder {
 public:
  Builder(Instance& instance, const graft_clml_description& description, const Context& context,
          ReadyOperator& op);

  // Of the convolution that yields the input, if the operator has taken that in.
  std::optional<Builder> producer() const;
  // From now on the input or the output lies there.
  void read_from(const View& input) { input_ = input; }
  void write_to(const View& output) { output_ = output; }

  Instance& instance() const { return instance_; }
  ReadyOperator& op() { return op_; }
  const Tiles& tiles() const { return instance_.tiles(); }
  // Whether so many floats fit an int, and a buffer of the device beside the scratch memory.
  bool fits(int64_t elements) const;

  size_t input_count() const { return description_.input_count; }
  View input(size_t index = 0) const;
  View output() const;
  // The input that an attribute names, if the operator has that.
  std::optional<View> fused_input(std::string_view name) const;

  bool has(std::string_view attribute) const;
  double number(std::string_view attribute, size_t index = 0) const;
  int64_t integer(std::string_view attribute, size_t index = 0) const {
    return static_cast<int64_t>(number(attribute, index));
  }
  Pair pair(std::string_view attribute) const {
    return {integer(attribute, 1), integer(attribute, 0)};
  }
  // Null if the operator has none of that name.
  const float* parameter(std::string_view name) const;
  Dims shape_of(std::string_view parameter) const;

  template <class Elements>
  cl_mem upload(const Elements& elements) {
    op_.constants.push_back(instance_.queue().allocate(std::span(elements).size_bytes(),
                                                       CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                                       elements.data()));
    return op_.constants.back().get();
  }
  Start scratch(int64_t elements);
  // In the scratch memory, dense, with that axis innermost.
  View temporary(const Dims& dims, int64_t inner);

  void launch(const Kernel& kernel, int64_t tasks, Arguments arguments,
              std::optional<int64_t> most_items = {});

  // For `launch`: one work-item, where waking a processor's other threads would take longer than so
  // many multiply-adds do.
  std::optional<int64_t> items_for(int64_t multiply_adds) const {
    constexpr int64_t kWorthOfWaking = 600'000;
    return multiply_adds < kWorthOfWaking ? std::optional<int64_t>(1) : std::nullopt;
  }

  // y = a op b, with operands that broadcast, and then the activation if so wished.
  void combine(Kind kind, const View& a, const View& b, const View& y, bool activates = false);
  void copy(const View& from, const View& to) { combine(kFirst, from, from, to); }
  // `x` itself, or a copy, that is contiguous along `inner` and has its other axes evenly spaced.
  View as_rows(const View& x, int64_t inner);

  // The arguments of EPILOGUE, for an output whose channels lie along that axis.
  Arguments epilogue(int64_t channel_axis, bool takes_residual = true);
  // Its parts: the terms for so many channels, and the arguments of ACTIVATION.
  cl_mem upload_terms(int64_t channels);
  Arguments activation() const;
  // An EPILOGUE for sums that are to be stored as they are.
  Arguments no_epilogue(int64_t channels);
  // Elements from one row of the terms to the next. A panel may start at the last channel.
  static int64_t term_pitch(int64_t channels) { return channels + kWidestPanel; }

 private:
  Instance& instance_;
  const graft_clml_description& description_;
  const Context& context_;
  ReadyOperator& op_;
  std::optional<View> input_;
  std::optional<View> output_;
};

inline Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace graft::clml
