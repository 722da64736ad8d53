#include "kernelgen/lower.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernelgen/lowering/convolutions.hpp"
#include "kernelgen/lowering/epilogues.hpp"
#include "kernelgen/lowering/movement.hpp"
#include "kernelgen/lowering/products.hpp"
#include "kernelgen/lowering/tasks.hpp"
#include "kernelgen/schedules/attention.hpp"
#include "kernelgen/schedules/map.hpp"
#include "kernelgen/schedules/reduce.hpp"
#include "kernelgen/schedules/sequential.hpp"

namespace graft::kernelgen {
namespace {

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
        {"extent", {&Lowering::extent, false}},
        {"scan", {&Lowering::scan, false}},
        {"top_k", {&Lowering::top_k, false}},
        {"batch_norm", {&Lowering::batch_norm, true}},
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

  Lowering(const Graph& partition, Program& program, Tuning tuning, bool has_poor_knobs)
      : program_(program),
        storage_(partition, program),
        tasks_(tuning, has_poor_knobs, program, storage_) {
    tasks_.restore_setting(partition);
    // A task is timed at one shape, so what has open dimensions keeps the cost model's knobs.
    if ((tuning.is_active() || has_poor_knobs) && partition.symbols().empty())
      program.set_tasks(&tasks_);
  }
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;
  ~Lowering() { program_.set_tasks(nullptr); }

  void lower_all(const Graph& partition) {
    const auto takes_epilogue = [](Node node) { return rules().at(node.op()).takes_epilogue; };
    for (const Group& group :
         group_nodes(partition, program_.machine().most_fused_nodes, takes_epilogue)) {
      program_.set_sources(group.sources());
      tasks_.begin(group);
      const Size count = count_of(group.result());
      program_.set_result_count(count);
      if (count == 0) {
        skip(group);
      } else if (group.leader) {
        (this->*rules().at(group.leader.op()).lower)(group);
      } else if (!convolutions_.defer_channel_scale(group)) {
        emit_map(program_, epilogue(group, layout_of_operands(program_, storage_, group)),
                 group.elementwise.back().op());
      }
    }
    program_.set_sources({});
    program_.set_result_count(1);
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
    storage_.set(group.result(), reshaped(program_, input(group), sizes_of(group.result())));
  }

  void transpose(const Group& group) {
    storage_.set(group.result(), input(group).transposed(group.leader.get_ints("perm")));
  }
  void broadcast(const Group& group) {
    storage_.set(group.result(), input(group).broadcast(sizes_of(group.result())));
  }

  void slice(const Group& group) {
    Tensor view = input(group);
    const Sizes starts = sizes_of(group.leader.get_extents("starts"));
    const Sizes extents = sizes_of(group.result());
    const Dims steps = group.leader.get_ints("steps");
    for (int64_t axis = 0; axis < view.rank(); ++axis)
      view = view.sliced(axis, starts[axis], extents[axis], steps[axis]);
    storage_.set(group.result(), view);
  }

  void pad(const Group& group) {
    const Tensor x = input(group);
    emit_pad(program_, x, input(group, 1), sizes_of(group.leader.get_extents("before")),
             storage_.allocate(group.result(), x.layout()));
  }

  void concatenate(const Group& group) { lower_concat(program_, storage_, group.leader); }

  // Takes constant parameters. Subtracting the mean first keeps a large one from cancelling.
  void batch_norm(const Group& group) {
    const Node node = group.leader;
    const Tensor x = input(group);
    Sizes per_channel(x.rank(), 1);
    per_channel[node.get_int("axis")] = node.input(1).dim(0);
    const auto fill = [scales = node.input(1).elements<float>(),
                       variances = node.input(4).elements<float>(),
                       epsilon = node.get_float("epsilon")](std::byte* factors) {
      for (int64_t i = 0; i < std::ssize(scales); ++i)
        store_element(DType::f32, factors, i, scales[i] / std::sqrt(variances[i] + epsilon));
    };
    Epilogue work;
    const std::vector<Epilogue::Term> operands{
        work.add_operand(x), work.add_operand(input(group, 3).reshaped(per_channel).value()),
        work.add_operand(program_.add_weights(DType::f32, per_channel, fill)),
        work.add_operand(input(group, 2).reshaped(per_channel).value())};
    work.add_function(
        {[](const std::vector<Expr>& in) { return multiply_add(in[0] - in[1], in[2], in[3]); }, 2},
        operands);
    emit_map(program_, build_epilogue(program_, storage_, group, x.layout(), work), "batch_norm");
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

  void extent(const Group& group) {
    emit_size(program_, Size::of(group.leader.get_extents("value")[0]),
              storage_.allocate(group.result(), {}));
  }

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
    const Size mean_of = product(pick(sizes_of(node.input(0)), axes));
    const Tensor x = convolutions_.partial_sums_for(node).value_or(input(group));
    emit_reduce(program_, node.get_string("kind"), x, axes, mean_of, epilogue(group, x.layout()));
  }

  void matmul(const Group& group) {
    emit_matmul(program_, input(group), input(group, 1), optional_input(group, 2),
                epilogue(group, layout_for_rows(group.result())));
  }

  void conv(const Group& group) { convolutions_.conv(group); }
  void conv_transpose(const Group& group) { convolutions_.conv_transpose(group); }
  void pool(const Group& group) { convolutions_.pool(group); }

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
  Tasks tasks_;
  ConvolutionLowering convolutions_{program_, storage_};
};

std::optional<std::string> reason_to_decline(Node node, const Machine& machine, int opt_level) {
  const auto is_f64 = [](Value value) { return value.dtype() == DType::f64; };
  if (!machine.has_f64 &&
      (std::ranges::any_of(node.inputs(), is_f64) || std::ranges::any_of(node.outputs(), is_f64)))
    return "the device has no f64";
  if (!is_elementwise(node) && !Lowering::rules().contains(node.op()))
    return "it has no schedule of its own";
  if (node.is("batch_norm")) {
    const std::vector<Value> inputs = node.inputs();
    if (inputs[0].dtype() != DType::f32 ||
        !std::all_of(inputs.begin() + 1, inputs.end(), std::mem_fn(&Value::is_constant)))
      return "batch_norm is taken whole on f32 with constant parameters";
  }
  if (node.is("attention")) {
    if (opt_level < 2) return "attention is fused from level 2 on";
    if (machine.is_gpu()) return "on a GPU, attention is two products and a softmax";
    const auto is_plain = [](Value value) {
      return value.dtype() == DType::f32 && count_of(value) != 0;
    };
    if (!std::ranges::all_of(node.inputs(), is_plain))
      return "fused attention takes f32 tensors that are not empty";
    if (!node.input(0).extent(-1).is_number() || !node.input(2).extent(-1).is_number())
      return "fused attention takes heads of a fixed width";
  }
  return std::nullopt;
}

}  // namespace

void claim_nodes(Offer& offer, const Machine& machine, int opt_level, const Objection& object) {
  for (const Node node : offer.nodes()) {
    std::optional<std::string> reason = reason_to_decline(node, machine, opt_level);
    if (!reason && object) reason = object(node);
    if (reason) {
      offer.decline(node, *reason);
    } else {
      offer.claim({node});
    }
  }
}

void lower(const Graph& partition, Program& program, Tuning tuning, bool has_poor_knobs) {
  Lowering(partition, program, tuning, has_poor_knobs).lower_all(partition);
  program.plan_memory();
}

}  // namespace graft::kernelgen
