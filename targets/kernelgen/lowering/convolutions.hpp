// Picks the schedule of each convolution and pool, and fuses them across groups.
#pragma once

#include <unordered_map>

#include "kernelgen/fusion/grouping.hpp"
#include "kernelgen/lowering/storage.hpp"
#include "kernelgen/schedules/window.hpp"

namespace graft::kernelgen {

class ConvolutionLowering {
 public:
  ConvolutionLowering(Program& program, Storage& storage) : program_(program), storage_(storage) {}

  void conv(const Group& group);
  void conv_transpose(const Group& group);
  void pool(const Group& group);

  // Squeeze-and-excite scales each channel before a pointwise convolution. Where the weights are
  // smaller than the image they are scaled instead, and the group needs no kernel.
  bool defer_channel_scale(const Group& group);

  // What a global pool can add up in place of its input, if the kernel that made that left it.
  std::optional<Tensor> partial_sums_for(Node reduce) const;

 private:
  struct ScaledInput {
    Tensor input;
    Tensor scale;
  };
  struct Producer {
    Contraction contraction;
    std::string sources;
  };

  Convolution describe(const Group& group, const Tensor& input);
  void emit_window_of(const Group& group, WindowWork work);
  bool feeds_window(const Group& group) const;

  Program& program_;
  Storage& storage_;
  // Both are keyed by the node that takes the deferred work on.
  std::unordered_map<Node, ScaledInput> scaled_inputs_;
  std::unordered_map<Node, Producer> producers_;
  std::unordered_map<Value, Tensor> partial_sums_;
};

}  // namespace graft::kernelgen
