#include "kernelgen/plan/planner.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "kernelgen/plan/blocks.hpp"
#include "kernelgen/plan/caches.hpp"
#include "kernelgen/plan/contractions.hpp"
#include "kernelgen/plan/convolutions.hpp"
#include "kernelgen/plan/copies.hpp"
#include "kernelgen/plan/epilogues.hpp"
#include "kernelgen/plan/forests.hpp"
#include "kernelgen/plan/gpu_knobs.hpp"
#include "kernelgen/plan/movement.hpp"
#include "kernelgen/plan/reductions.hpp"
#include "kernelgen/plan/selections.hpp"
#include "kernelgen/plan/tasks.hpp"

namespace graft::kernelgen {
namespace {

// Row-major; or the order of a transpose that follows, so that a reshape after that is free.
Axes layout_for_rows(Value value) {
  const Node user = value.sole_user();
  if (user.is("transpose") && user.get_ints("perm").back() == value.rank() - 1)
    return user.get_ints("perm");
  return axis_range(0, value.rank());
}

// Products widen their 16-bit weights as they read them.
bool only_widens_weights(const Group& group) {
  if (group.leader || group.elementwise.size() != 1) return false;
  const Node cast = group.elementwise[0];
  const Value wide = cast.output();
  const auto takes_as_weights = [&](Node user) {
    return (user.is("matmul") || user.is("conv") || user.is("conv_transpose")) &&
           user.input(0) != wide && user.input(2) != wide;
  };
  return cast.is("cast") && cast.input(0).is_constant() && wide.dtype() == DType::f32 &&
         computed_as(cast.input(0).dtype()) == DType::f32 && !wide.is_output() &&
         std::ranges::all_of(wide.users(), takes_as_weights);
}

class Planner {
 public:
  struct Rule {
    void (Planner::*plan)(const Group&);
    bool takes_epilogue;
  };

  static const std::map<std::string, Rule, std::less<>>& rules() {
    static const std::map<std::string, Rule, std::less<>> kRules{
        {"reshape", {&Planner::reshape, false}},
        {"transpose", {&Planner::transpose, false}},
        {"broadcast", {&Planner::broadcast, false}},
        {"slice", {&Planner::slice, false}},
        {"pad", {&Planner::pad, false}},
        {"concat", {&Planner::concatenate, false}},
        {"scatter", {&Planner::scatter, false}},
        {"iota", {&Planner::iota, false}},
        {"extent", {&Planner::extent, false}},
        {"scan", {&Planner::scan, false}},
        {"top_k", {&Planner::rank, false}},
        {"sort", {&Planner::rank, false}},
        {"rank_rows", {&Planner::rank_rows, false}},
        {"suppress_boxes", {&Planner::suppress_boxes, false}},
        {"graft.true_places", {&Planner::true_places, false}},
        {"ml.walk_trees", {&Planner::walk_trees, false}},
        {"graft.stretch", {&Planner::stretch, false}},
        {"batch_norm", {&Planner::batch_norm, true}},
        {"gather", {&Planner::map, true}},
        {"reduce", {&Planner::reduce, true}},
        {"matmul", {&Planner::matmul, true}},
        {"conv", {&Planner::conv, true}},
        {"graft.integer_matmul", {&Planner::matmul, true}},
        {"graft.integer_conv", {&Planner::conv, true}},
        {"graft.range", {&Planner::range, false}},
        {"graft.block_matmul", {&Planner::block_matmul, true}},
        {"graft.block_gather", {&Planner::block_gather, true}},
        {"graft.append_rows", {&Planner::append_rows, false}},
        {"graft.cached_attention", {&Planner::cached_attention, true}},
        {"conv_transpose", {&Planner::conv_transpose, true}},
        {"pool", {&Planner::pool, true}},
        {"softmax", {&Planner::softmax, true}},
        {"log_softmax", {&Planner::softmax, true}},
        {"layer_norm", {&Planner::norm, true}},
        {"rms_norm", {&Planner::norm, true}},
        {"attention", {&Planner::attention, true}},
    };
    return kRules;
  }

  Planner(const Graph& partition, Plan& plan, Tuning tuning, bool has_poor_knobs)
      : plan_(plan),
        storage_(partition, plan),
        tasks_(partition, tuning, has_poor_knobs, plan, storage_) {
    tasks_.restore_setting(partition);
    if (tuning.is_active() || has_poor_knobs) plan.tasks = &tasks_;
  }
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;
  ~Planner() { plan_.tasks = nullptr; }

  void plan_all(const Graph& partition) {
    const Machine& machine = plan_.machine();
    const auto takes_epilogue = [](Node node) { return rules().at(node.op()).takes_epilogue; };
    for (const Cluster& cluster :
         form_clusters(group_nodes(partition, machine.most_fused_nodes, takes_epilogue), machine,
                       plan_.may_approximate())) {
      const Size is_fused = cluster.first ? decide_fusion(cluster) : 0;
      plan_.when(1 - is_fused, [&] {
        if (cluster.first) plan_alone(*cluster.first);
        plan_alone(cluster.last);
      });
      plan_.when(is_fused, [&] {
        compute({&*cluster.first, &cluster.last}, [&] { plan_fused(plan_, storage_, cluster); });
      });
    }
    plan_.sources.clear();
    storage_.finish_outputs();
  }

 private:
  // 1 where the groups are one kernel, and 0 where they are apart.
  Size decide_fusion(const Cluster& cluster) {
    Size pays = cluster.pays == 0 || has_better_first(plan_, storage_, cluster) ? 0 : cluster.pays;
    if (!plan_.tasks) return pays;
    tasks_.begin({&*cluster.first, &cluster.last});
    storage_.allocate(cluster.last.result(), channels_last(cluster.last.result().rank()));
    const Sizes all = pays.is_fixed() ? Sizes{pays, 1 - pays} : Sizes{pays, 0, 1};
    std::vector<std::string> labels;
    for (const Size& one : all)
      labels.emplace_back(!one.is_fixed() ? "by-size" : one == 1 ? "fused" : "apart");
    return all[tasks_.decide("fusion", labels)];
  }

  // The kernels that `body` adds stand for these groups, and run if there is anything to compute.
  void compute(const std::vector<const Group*>& groups, const std::function<void()>& body) {
    plan_.sources.clear();
    for (const Group* group : groups) {
      const std::string own = group->sources();
      plan_.sources += concat(plan_.sources.empty() || own.empty() ? "" : ", ", own);
    }
    tasks_.begin(groups);
    plan_.when(smaller(count_of(groups.back()->result()), 1), body);
  }

  void plan_alone(const Group& group) {
    if (count_of(group.result()) == 0) return skip(group);
    if (feeds_rounded_product(group)) {
      terms_[group.result().sole_user()] = group;
      return;
    }
    std::vector<const Group*> groups{&group};
    if (const Group* terms = terms_of(group)) groups.insert(groups.begin(), terms);
    compute(groups, [&] {
      group.leader ? (this->*rules().at(group.leader.op()).plan)(group) : map(group);
    });
  }

  // The group that was left for this one to compute on its way.
  const Group* terms_of(const Group& group) const {
    const auto found = terms_.find(group.leader);
    return found == terms_.end() ? nullptr : &found->second;
  }

  void map(const Group& group) {
    if (only_widens_weights(group))
      return storage_.set(group.result(), storage_.of(group.elementwise[0].input(0)));
    const Axes layout = layout_of_operands(plan_, storage_, group);
    if (may_fold(plan_, group.result(), layout)) {
      terms_[group.result().sole_user()] = group;
    } else {
      add_map(plan_, epilogue(group, layout),
              group.leader ? "gather" : group.elementwise.back().op());
    }
  }

  Tensor input(const Group& group, size_t index = 0) {
    return storage_.of(group.leader.input(index));
  }
  std::optional<Tensor> optional_input(const Group& group, size_t index) {
    return storage_.of_optional(group.leader.input(index));
  }
  Epilogue epilogue(const Group& group, const Axes& layout) {
    return build_epilogue(plan_, storage_, group, layout);
  }

  void skip(const Group& group) {
    for (const Value empty : group.result().producer().outputs())
      storage_.allocate(empty, axis_range(0, empty.rank()));
  }

  void reshape(const Group& group) { plan_reshape(plan_, storage_, group.leader); }

  void transpose(const Group& group) {
    storage_.set(group.result(), input(group).transposed(group.leader.get_ints("perm")));
  }
  void broadcast(const Group& group) {
    storage_.set(group.result(), input(group).broadcast(sizes_of(group.result())));
  }

  void stretch(const Group& group) { plan_stretch(plan_, storage_, group.leader); }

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
    add_pad(plan_, x, input(group, 1), sizes_of(group.leader.get_extents("before")),
            storage_.allocate(group.result(), x.layout()));
  }

  void concatenate(const Group& group) { plan_concat(plan_, storage_, group.leader); }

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
    const std::string identity = concat("norm of ", plan_.buffers.identity_of(input(group, 1)),
                                        plan_.buffers.identity_of(input(group, 4)),
                                        std::bit_cast<uint64_t>(node.get_float("epsilon")));
    Epilogue work;
    const std::vector<Epilogue::Term> operands{
        work.add_operand(x), work.add_operand(input(group, 3).reshaped(per_channel).value()),
        work.add_operand(plan_.buffers.add_weights(DType::f32, per_channel, {identity, fill})),
        work.add_operand(input(group, 2).reshaped(per_channel).value())};
    work.add_function(
        {[](const std::vector<Expr>& in) { return multiply_add(in[0] - in[1], in[2], in[3]); }, 2},
        operands);
    add_map(plan_, build_epilogue(plan_, storage_, group, x.layout(), work), "batch_norm");
  }

  void scatter(const Group& group) { plan_scatter(plan_, storage_, group.leader); }

  void iota(const Group& group) { plan_.add(Iota{0, storage_.allocate(group.result(), {0})}); }

  void extent(const Group& group) {
    plan_.add(Iota{Size::of(group.leader.get_extents("value")[0]),
                   storage_.allocate(group.result(), {}).unsqueezed(0)});
  }

  void scan(const Group& group) {
    const Tensor x = input(group);
    plan_.add(Scan{group.leader.get_string("kind"), x, group.leader.get_int("axis"),
                   storage_.allocate(group.result(), x.layout())});
  }

  void rank(const Group& group) { plan_ranking(plan_, storage_, group.leader); }
  void suppress_boxes(const Group& group) { plan_suppression(plan_, storage_, group.leader); }

  void walk_trees(const Group& group) { plan_forest(plan_, storage_, group.leader); }

  void rank_rows(const Group& group) {
    plan_.add(RankRows{input(group), storage_.allocate(group.result(), {0})});
  }
  void true_places(const Group& group) {
    plan_.add(TruePlaces{input(group), storage_.allocate(group.result(), {0})});
  }

  void reduce(const Group& group) {
    const Node node = group.leader;
    const Axes axes = node.get_ints("axes");
    if (const Group* terms = terms_of(group)) {
      const Axes layout = layout_of_operands(plan_, storage_, *terms);
      const Tensor unstored =
          Tensor::dense(0, node.input(0).dtype(), sizes_of(node.input(0)), layout);
      return plan_.add(Fold{node.get_string("kind"),
                            build_epilogue(plan_, storage_, *terms, layout, unstored), axes,
                            epilogue(group, layout)});
    }
    const Size mean_of = product(pick(sizes_of(node.input(0)), axes));
    Tensor x = is_global_pool(node) ? storage_.sums_of(node.input(0)).value_or(input(group))
                                    : input(group);
    while (x.rank() < node.output().rank()) x = x.unsqueezed(x.rank());
    plan_reduce(plan_, {node.get_string("kind"), x, axes, mean_of, epilogue(group, x.layout())});
  }

  void range(const Group& group) {
    plan_extremes(plan_, input(group), storage_.allocate(group.result(), {0}));
  }

  void matmul(const Group& group) {
    const Epilogue results = epilogue(group, layout_for_rows(group.result()));
    plan_matmul(plan_, input(group), input(group, 1), optional_input(group, 2), results);
  }

  void block_matmul(const Group& group) {
    plan_block_matmul(plan_, storage_, group, terms_of(group));
  }
  void block_gather(const Group& group) { plan_block_gather(plan_, storage_, group); }
  void append_rows(const Group& group) { plan_append(plan_, storage_, group.leader); }
  void cached_attention(const Group& group) {
    plan_cached_attention(plan_, storage_, group.leader,
                          epilogue(group, layout_for_rows(group.result())));
  }

  void conv(const Group& group) { plan_conv(plan_, storage_, group); }
  void conv_transpose(const Group& group) { plan_conv_transpose(plan_, storage_, group); }
  void pool(const Group& group) { plan_pool(plan_, storage_, group); }

  void softmax(const Group& group) {
    const Tensor x = input(group);
    const int64_t axis = group.leader.get_int("axis");
    plan_softmax(plan_, {x, axis, group.leader.is("log_softmax"),
                         epilogue(group, with_innermost(x.layout(), axis))});
  }

  void norm(const Group& group) {
    const Node node = group.leader;
    plan_norm(plan_,
              {input(group), input(group, 1), optional_input(group, 2), node.get_int("axis"),
               node.get_float("epsilon"), epilogue(group, axis_range(0, node.output().rank())),
               std::ranges::any_of(node.output().users(),
                                   [](Node user) { return user.is("quantize"); })});
  }

  void attention(const Group& group) {
    plan_attention(
        plan_, {input(group), input(group, 1), input(group, 2), optional_input(group, 3),
                group.leader.get_float("scale"), epilogue(group, layout_for_rows(group.result()))});
  }

  Plan& plan_;
  Storage storage_;
  Tasks tasks_;
  std::unordered_map<Node, Group> terms_;  // By the node that computes them.
};

std::optional<std::string> reason_to_decline(Node node, const Machine& machine, int opt_level) {
  const auto is_f64 = [](Value value) { return value.dtype() == DType::f64; };
  if (!machine.has_f64 &&
      (std::ranges::any_of(node.inputs(), is_f64) || std::ranges::any_of(node.outputs(), is_f64)))
    return "the device has no f64";
  if (!is_elementwise(node) && !Planner::rules().contains(node.op()))
    return "it has no schedule of its own";
  if (node.is("batch_norm")) {
    const std::vector<Value> inputs = node.inputs();
    if (inputs[0].dtype() != DType::f32 ||
        !std::all_of(inputs.begin() + 1, inputs.end(), std::mem_fn(&Value::is_constant)))
      return "batch_norm is taken whole on f32 with constant parameters";
  }
  if (node.is("ml.walk_trees") && !has_sound_tables(node))
    return "trees are taken whole with constant tables that need no checks";
  if (node.is("graft.range") && (!machine.family().has_own_caches || machine.stores_halves))
    return "on a GPU, a range is two reductions";
  if ((node.is("graft.block_matmul") || node.is("graft.block_gather")) &&
      (!node.input(1).is_constant() || node.input(1).element_count() == 0))
    return "blocks are taken whole with constant weights";
  if (node.is("attention")) {
    if (opt_level < 2) return "attention is fused from level 2 on";
    const auto is_plain = [](Value value) {
      return value.dtype() == DType::f32 && count_of(value) != 0;
    };
    if (!std::ranges::all_of(node.inputs(), is_plain))
      return "fused attention takes f32 tensors that are not empty";
  }
  if (node.is("attention") || node.is("graft.cached_attention")) {
    if (!node.input(0).extent(-1).is_number() || !node.input(2).extent(-1).is_number())
      return "fused attention takes heads of a fixed width";
    const int64_t width = std::max(node.input(0).dim(-1), node.input(2).dim(-1));
    if (machine.family().has_thread_per_item && !suits_attention_team(machine, width))
      return "its heads are too wide for a work-group";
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

Plan plan_partition(const Graph& partition, Machine machine, Tuning tuning,
                    const Context& context) {
  machine.has_near_weights = has_near_weights(partition, machine, tuning);
  Plan plan(machine, context.opt_level() >= 3);
  Planner(partition, plan, tuning, context.get_bool("kernelgen.poor_knobs")).plan_all(partition);
  return plan;
}

}  // namespace graft::kernelgen
