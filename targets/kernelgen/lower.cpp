#include "kernelgen/lower.hpp"

#include <algorithm>
#include <map>

#include "kernelgen/lowering/epilogues.hpp"
#include "kernelgen/lowering/products.hpp"
#include "kernelgen/schedules/attention.hpp"
#include "kernelgen/schedules/map.hpp"
#include "kernelgen/schedules/reduce.hpp"
#include "kernelgen/schedules/sequential.hpp"
#include "kernelgen/schedules/window.hpp"
#include "kernelgen/schedules/winograd.hpp"

namespace graft::kernelgen {
namespace {

Window window_of(Node node, Dims taps) {
  return {std::move(taps), node.get_ints("strides"), node.get_ints("dilations"),
          node.get_ints("pads_before")};
}

bool is_depthwise(Node conv) {
  const int64_t groups = conv.get_int("groups");
  return groups > 1 && groups == conv.input(0).dim(1) && groups == conv.output().dim(1);
}

bool is_global_pool(Node node) {
  if (!node.is("reduce") || node.input(0).dtype() != DType::f32) return false;
  const std::string kind = node.get_string("kind");
  return (kind == "mean" || kind == "sum") &&
         node.get_ints("axes") == axis_range(2, node.input(0).rank());
}

// Row-major; or the order of a transpose that follows, so that a reshape after that is free.
Axes layout_for_rows(Value value) {
  const Node user = value.sole_user();
  if (user.is("transpose") && user.get_ints("perm").back() == value.rank() - 1)
    return user.get_ints("perm");
  return axis_range(0, value.rank());
}

class Lowering {
 public:
  struct Rule {
    void (Lowering::*lower)(const Group&);
    bool takes_epilogue;
  };

  static const std::map<std::string, Rule, std::less<>>& rules() {
    static const std::map<std::string, Rule, std::less<>> kRules{
        {"reshape", {&Lowering::reshape, false}},
        {"transpose", {&Lowering::transpose, false}},
        {"broadcast", {&Lowering::broadcast, false}},
        {"slice", {&Lowering::slice, false}},
        {"pad", {&Lowering::pad, false}},
        {"concat", {&Lowering::concatenate, false}},
        {"scatter", {&Lowering::scatter, false}},
        {"iota", {&Lowering::iota, false}},
        {"scan", {&Lowering::scan, false}},
        {"top_k", {&Lowering::top_k, false}},
        {"gather", {&Lowering::gather, true}},
        {"reduce", {&Lowering::reduce, true}},
        {"matmul", {&Lowering::matmul, true}},
        {"conv", {&Lowering::conv, true}},
        {"conv_transpose", {&Lowering::conv_transpose, true}},
        {"pool", {&Lowering::pool, true}},
        {"softmax", {&Lowering::softmax, true}},
        {"log_softmax", {&Lowering::softmax, true}},
        {"layer_norm", {&Lowering::norm, true}},
        {"rms_norm", {&Lowering::norm, true}},
        {"attention", {&Lowering::attention, true}},
    };
    return kRules;
  }

  Lowering(const Graph& partition, Program& program)
      : program_(program), storage_(partition, program) {}

  void lower_all(const Graph& partition) {
    for (const Group& group :
         group_nodes(partition, [](Node node) { return rules().at(node.op()).takes_epilogue; })) {
      program_.set_sources(group.sources());
      if (group.result().element_count() == 0) {
        skip(group);
      } else if (group.leader) {
        (this->*rules().at(group.leader.op()).lower)(group);
      } else if (!defer_channel_scale(group)) {
        emit_map(program_, epilogue(group, layout_of_operands(program_, storage_, group)),
                 group.elementwise.back().op());
      }
    }
    program_.set_sources({});
    storage_.finish_outputs();
  }

 private:
  Tensor input(const Group& group, size_t index = 0) {
    return storage_.of(group.leader.input(index));
  }
  std::optional<Tensor> optional_input(const Group& group, size_t index) {
    return storage_.of_optional(group.leader.input(index));
  }
  Epilogue epilogue(const Group& group, const Axes& layout) {
    return build_epilogue(program_, storage_, group, layout);
  }

  void skip(const Group& group) {
    for (const Value empty : group.result().producer().outputs())
      storage_.allocate(empty, axis_range(0, empty.rank()));
  }

  void reshape(const Group& group) {
    const Tensor x = input(group);
    const Dims dims = group.result().dims();
    std::optional<Tensor> view = x.reshaped(dims);
    if (!view) {
      const Tensor dense = program_.add_temporary(x.dtype, x.dims);
      emit_copy(program_, x, dense);
      view = dense.reshaped(dims);
    }
    storage_.set(group.result(), view.value());
  }

  void transpose(const Group& group) {
    storage_.set(group.result(), input(group).transposed(group.leader.get_ints("perm")));
  }
  void broadcast(const Group& group) {
    storage_.set(group.result(), input(group).broadcast(group.result().dims()));
  }

  void slice(const Group& group) {
    Tensor view = input(group);
    const Dims starts = group.leader.get_dims("starts");
    const Dims steps = group.leader.get_ints("steps");
    for (int64_t axis = 0; axis < view.rank(); ++axis)
      view = view.sliced(axis, starts[axis], group.result().dim(axis), steps[axis]);
    storage_.set(group.result(), view);
  }

  void pad(const Group& group) {
    const Tensor x = input(group);
    emit_pad(program_, x, input(group, 1), group.leader.get_dims("before"),
             storage_.allocate(group.result(), x.layout()));
  }

  void concatenate(const Group& group) {
    const std::vector<Value> inputs = group.leader.inputs();
    const Value largest = *std::ranges::max_element(inputs, {}, &Value::element_count);
    const std::vector<Tensor> parts = concat_parts(
        group.leader, storage_.allocate(group.result(), storage_.of(largest).layout()));
    for (size_t i = 0; i < parts.size(); ++i) {
      if (const Tensor from = storage_.of(inputs[i]); !is_same_view(from, parts[i]))
        emit_copy(program_, from, parts[i]);
    }
  }

  void gather(const Group& group) {
    const Tensor x = input(group);
    Tensor indices = input(group, 1);
    const int64_t axis = group.leader.get_int("axis");
    const Axes layout = indices.rank() == 1 ? x.layout() : axis_range(0, group.result().rank());
    Tensor table = x;
    table.dims.erase(table.dims.begin() + axis);
    table.strides.erase(table.strides.begin() + axis);
    for (int64_t i = 0; i < indices.rank(); ++i) table = table.unsqueezed(axis);
    for (int64_t i = axis + 1; i < x.rank(); ++i) indices = indices.unsqueezed(indices.rank());

    Epilogue lookup;
    lookup.add_lookup(table, lookup.add_operand(indices), {x.dims[axis], x.strides[axis]});
    emit_map(program_, build_epilogue(program_, storage_, group, layout, lookup), "gather");
  }

  void scatter(const Group& group) {
    const Tensor target = storage_.allocate(group.result(), axis_range(0, group.result().rank()));
    emit_copy(program_, input(group), target);
    emit_scatter(program_, group.leader.get_string("combine"), input(group, 1), input(group, 2),
                 target);
  }

  void iota(const Group& group) { emit_iota(program_, storage_.allocate(group.result(), {0})); }

  void scan(const Group& group) {
    const Tensor x = input(group);
    emit_scan(program_, group.leader.get_string("kind"), x, group.leader.get_int("axis"),
              storage_.allocate(group.result(), x.layout()));
  }

  void top_k(const Group& group) {
    const Node node = group.leader;
    const Axes layout = axis_range(0, node.output().rank());
    const Tensor values = storage_.allocate(node.output(0), layout);
    emit_top_k(program_, input(group), node.get_int("axis"), node.get_int("largest") != 0, values,
               storage_.allocate(node.output(1), layout));
  }

  void reduce(const Group& group) {
    const Node node = group.leader;
    const Axes axes = node.get_ints("axes");
    Tensor x = input(group);
    const int64_t mean_of = element_count(pick(x.dims, axes));
    if (const auto sums = channel_sums_.find(node.input(0));
        sums != channel_sums_.end() && is_global_pool(node)) {
      x = sums->second;
      while (x.rank() < node.output().rank()) x = x.unsqueezed(x.rank());
    }
    emit_reduce(program_, node.get_string("kind"), x, axes, mean_of, epilogue(group, x.layout()));
  }

  void matmul(const Group& group) {
    emit_matmul(program_, input(group), input(group, 1), optional_input(group, 2),
                epilogue(group, layout_for_rows(group.result())));
  }

  Convolution convolution(const Group& group, const Tensor& x) {
    const Tensor weights = input(group, 1);
    return {x,
            weights,
            optional_input(group, 2),
            window_of(group.leader, {weights.dims.begin() + 2, weights.dims.end()}),
            group.leader.get_int("groups"),
            epilogue(group, channels_last(x.rank()))};
  }

  void conv(const Group& group) {
    if (const auto scaled = scaled_inputs_.find(group.leader); scaled != scaled_inputs_.end()) {
      return emit_direct_convolution(program_, convolution(group, scaled->second.first),
                                     scaled->second.second);
    }
    const Convolution work = convolution(group, input(group));
    if (is_depthwise(group.leader)) {
      const bool is_pooled = std::ranges::any_of(group.result().users(), is_global_pool);
      if (const auto sums = emit_depthwise(program_, work, is_pooled))
        channel_sums_[group.result()] = *sums;
    } else if (!try_emit_winograd(program_, work)) {
      emit_direct_convolution(program_, work, std::nullopt);
    }
  }

  // Squeeze-and-excite scales each channel before a pointwise convolution. Where the weights are
  // smaller than the image, they are scaled instead.
  bool defer_channel_scale(const Group& group) {
    const Node mul = group.elementwise[0];
    const Node user = mul.output().sole_user();
    if (!program_.may_approximate() || group.elementwise.size() != 1 || !mul.is("mul") ||
        !user.is("conv") || user.input(0) != mul.output())
      return false;
    const Value weights = user.input(1);
    Dims per_channel(weights.rank(), 1);
    std::copy_n(mul.output().dims().begin(), 2, per_channel.begin());
    const size_t scale = mul.input(0).dims() == per_channel ? 0 : 1;
    const Value x = mul.input(1 - scale);
    if (mul.input(scale).dims() != per_channel || x.dims() != mul.output().dims() ||
        x.dtype() != DType::f32)
      return false;
    const bool is_pointwise = weights.element_count() == weights.dim(0) * x.dim(1);
    if (!is_pointwise || weights.element_count() >= x.element_count() / x.dim(0)) return false;
    scaled_inputs_[user] = {storage_.of(x), storage_.of(mul.input(scale))};
    return true;
  }

  void conv_transpose(const Group& group) {
    emit_transposed_convolution(program_, convolution(group, input(group)));
  }

  void pool(const Group& group) {
    const Node node = group.leader;
    emit_pool(program_, node.get_string("kind"), input(group),
              window_of(node, node.get_ints("window")),
              epilogue(group, channels_last(node.output().rank())));
  }

  void softmax(const Group& group) {
    const Tensor x = input(group);
    const int64_t axis = group.leader.get_int("axis");
    emit_softmax(program_, x, axis, group.leader.is("log_softmax"),
                 epilogue(group, with_innermost(x.layout(), axis)));
  }

  void norm(const Group& group) {
    const Node node = group.leader;
    const Norm work{input(group), input(group, 1), optional_input(group, 2), node.get_int("axis"),
                    node.get_float("epsilon")};
    emit_norm(program_, work, epilogue(group, axis_range(0, work.x.rank())));
  }

  void attention(const Group& group) {
    emit_attention(program_, {input(group), input(group, 1), input(group, 2),
                              optional_input(group, 3), group.leader.get_float("scale"),
                              epilogue(group, layout_for_rows(group.result()))});
  }

  Program& program_;
  Storage storage_;
  // Partial sums that a depthwise convolution left for a global pool of its result.
  std::unordered_map<Value, Tensor> channel_sums_;
  // For a convolution, its input before scaling and the scale.
  std::unordered_map<Node, std::pair<Tensor, Tensor>> scaled_inputs_;
};

}  // namespace

std::optional<std::string> reason_to_decline(Node node, int opt_level) {
  if (!is_elementwise(node) && !Lowering::rules().contains(node.op()))
    return "it has no schedule of its own";
  if (node.is("attention")) {
    if (opt_level < 2) return "attention is fused from level 2 on";
    const auto is_plain = [](Value value) {
      return value.dtype() == DType::f32 && value.element_count() > 0;
    };
    if (!std::ranges::all_of(node.inputs(), is_plain))
      return "fused attention takes f32 tensors that are not empty";
  }
  return std::nullopt;
}

void lower(const Graph& partition, Program& program) {
  Lowering(partition, program).lower_all(partition);
  program.plan_memory();
}

}  // namespace graft::kernelgen
