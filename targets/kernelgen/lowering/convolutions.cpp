#include "kernelgen/lowering/convolutions.hpp"

#include <algorithm>

#include "kernelgen/lowering/epilogues.hpp"
#include "kernelgen/lowering/products.hpp"
#include "kernelgen/lowering/tasks.hpp"
#include "kernelgen/schedules/winograd.hpp"

namespace graft::kernelgen {
namespace {

Window window_of(Node node) {
  const Dims weights = node.is("pool") ? Dims() : node.input(1).dims();
  return {node.is("pool") ? node.get_ints("window") : Dims(weights.begin() + 2, weights.end()),
          node.get_ints("strides"), node.get_ints("dilations"), node.get_ints("pads_before"),
          node.get_ints("pads_after")};
}

bool is_depthwise(Node node) {
  if (!node.is("conv")) return false;
  const int64_t groups = node.get_int("groups");
  return groups > 1 && groups == node.input(0).dim(1) && groups == node.output().dim(1);
}

// The pass mark-exact-convolutions leaves this note.
bool is_exact(Node conv) { return !conv.metadata("exact").empty(); }

bool is_global_pool(Node node) {
  if (!node.is("reduce") || node.input(0).dtype() != DType::f32) return false;
  const std::string kind = node.get_string("kind");
  return (kind == "mean" || kind == "sum") &&
         node.get_ints("axes") == axis_range(2, node.input(0).rank());
}

}  // namespace

Convolution ConvolutionLowering::describe(const Group& group, const Tensor& input) {
  const Node node = group.leader;
  return {input,
          storage_.of(node.input(1)),
          storage_.of_optional(node.input(2)),
          window_of(node),
          node.get_int("groups"),
          build_epilogue(program_, storage_, group, channels_last(input.rank()))};
}

void ConvolutionLowering::conv(const Group& group) {
  const auto scaled = scaled_inputs_.extract(group.leader);
  const Convolution work =
      describe(group, scaled ? scaled.mapped().input : storage_.of(group.leader.input(0)));
  if (is_depthwise(group.leader))
    return emit_window_of(
        group, {"depthwise", work.input, work.window, work.epilogue, work.weights, work.bias});
  if (!is_exact(group.leader) && try_emit_winograd(program_, work)) return;

  Contraction product = direct_convolution(
      program_, work, scaled ? std::optional(scaled.mapped().scale) : std::nullopt);
  if (!scaled && feeds_window(group)) {
    producers_[group.result().sole_user()] = {std::move(product), group.sources()};
    if (program_.tasks()) program_.tasks()->defer(group);
  } else {
    ContractionSchedule(program_, std::move(product)).emit();
  }
}

void ConvolutionLowering::conv_transpose(const Group& group) {
  emit_transposed_convolution(program_, describe(group, storage_.of(group.leader.input(0))));
}

void ConvolutionLowering::pool(const Group& group) {
  const Node node = group.leader;
  emit_window_of(group,
                 {node.get_string("kind"), storage_.of(node.input(0)), window_of(node),
                  build_epilogue(program_, storage_, group, channels_last(node.output().rank()))});
}

void ConvolutionLowering::emit_window_of(const Group& group, WindowWork work) {
  if (auto producer = producers_.extract(group.leader)) {
    work.producer = std::move(producer.mapped().contraction);
    const std::string& sources = producer.mapped().sources;
    if (!sources.empty()) program_.set_sources(concat(sources, ", ", group.sources()));
  }
  const bool is_pooled = std::ranges::any_of(group.result().users(), is_global_pool);
  for (const Node user : group.result().users()) {
    if (program_.tasks() && is_global_pool(user)) program_.tasks()->add_output(user.output());
  }
  if (const auto sums = emit_window(program_, work, is_pooled))
    partial_sums_[group.result()] = *sums;
}

bool ConvolutionLowering::feeds_window(const Group& group) const {
  const Value image = group.result();
  const Node user = image.sole_user();
  if (!(user.is("pool") || is_depthwise(user)) || user.input(0) != image || image.rank() != 4 ||
      image.dtype() != DType::f32 || group.leader.get_int("groups") != 1 ||
      !image.extent(2).is_number() || !image.extent(3).is_number())
    return false;
  // It pays if the image would not stay in the cache, and the weights, read for each line, do.
  const Machine& machine = program_.machine();
  return !machine.is_gpu() &&
         count_of(image).lowest() * 4 / machine.threads > machine.l2_bytes / 2 &&
         group.leader.input(1).element_count() * 4 <= machine.l2_bytes / 4;
}

bool ConvolutionLowering::defer_channel_scale(const Group& group) {
  const Node mul = group.elementwise[0];
  const Value product = mul.output();
  const Node user = product.sole_user();
  if (!program_.may_approximate() || group.elementwise.size() != 1 || !mul.is("mul") ||
      product.dtype() != DType::f32 || !user.is("conv") || user.input(0) != product ||
      is_depthwise(user) || is_exact(user))
    return false;

  Shape per_channel(product.rank(), 1);
  std::copy_n(product.shape().begin(), 2, per_channel.begin());
  const size_t scale = mul.input(0).shape() == per_channel ? 0 : 1;
  const Value x = mul.input(1 - scale);
  if (mul.input(scale).shape() != per_channel || x.shape() != product.shape()) return false;

  // Padding would meet the scale, and an infinite one turn it into NaN.
  const Dims none(product.rank() - 2, 0);
  const Value weights = user.input(1);
  const bool is_pointwise = weights.element_count() == weights.dim(0) * x.dim(1) &&
                            user.get_int("groups") == 1 && user.get_ints("pads_before") == none &&
                            user.get_ints("pads_after") == none;
  const Size image = kernelgen::product(pick(sizes_of(x), axis_range(1, x.rank())));
  if (!is_pointwise || weights.element_count() >= image.typical()) return false;
  scaled_inputs_[user] = {storage_.of(x), storage_.of(mul.input(scale))};
  if (program_.tasks()) program_.tasks()->defer(group);
  return true;
}

std::optional<Tensor> ConvolutionLowering::partial_sums_for(Node reduce) const {
  const auto found = partial_sums_.find(reduce.input(0));
  if (found == partial_sums_.end() || !is_global_pool(reduce)) return std::nullopt;
  Tensor sums = found->second;
  while (sums.rank() < reduce.output().rank()) sums = sums.unsqueezed(sums.rank());
  return sums;
}

}  // namespace graft::kernelgen
