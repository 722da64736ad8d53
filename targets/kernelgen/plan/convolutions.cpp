#include "kernelgen/plan/convolutions.hpp"

#include <algorithm>

#include "kernelgen/plan/candidates.hpp"
#include "kernelgen/plan/epilogues.hpp"
#include "kernelgen/plan/tasks.hpp"
#include "kernelgen/plan/windows.hpp"
#include "kernelgen/plan/winograd.hpp"

namespace graft::kernelgen {
namespace {

Window window_of(Node node) {
  const Dims weights = node.is("pool") ? Dims() : node.input(1).dims();
  return {node.is("pool") ? node.get_ints("window") : Dims(weights.begin() + 2, weights.end()),
          node.get_ints("strides"), node.get_ints("dilations"), node.get_ints("pads_before"),
          node.get_ints("pads_after")};
}

Value bias_of(Node layer) { return layer.input(layer.is("graft.integer_conv") ? 3 : 2); }

std::optional<Tensor> fill_of(Storage& storage, Node layer) {
  if (!layer.is("graft.integer_conv")) return std::nullopt;
  const Value fill = layer.input(2);
  const bool is_zero = fill.is_constant() && fill.to_vector<int64_t>()[0] == 0;
  return is_zero ? std::nullopt : std::optional(storage.of(fill));
}

Convolution describe(Plan& plan, Storage& storage, const Group& group, const Tensor& input) {
  const Node node = group.leader;
  return {input,
          storage.of(node.input(1)),
          storage.of_optional(bias_of(node)),
          window_of(node),
          node.get_int("groups"),
          build_epilogue(plan, storage, group, channels_last(input.rank())),
          fill_of(storage, node)};
}

std::vector<ConvolutionCandidate> candidates_for(const Plan& plan, Storage& storage, Node conv) {
  const Window window = window_of(conv);
  if (window.taps.size() > 2 || element_count(window.taps) <= 1 || count_of(conv.input(0)) == 0)
    return {{}};
  const Tensor weights = storage.of(conv.input(1));
  const ConvolutionShape shape{sizes_of(conv.input(0)),
                               sizes_of(conv.output()),
                               window,
                               conv.get_int("groups"),
                               !is_exact(conv) && conv.output().dtype() == DType::f32 &&
                                   suits_winograd(plan, window, weights),
                               may_skip_taps(plan, weights, fill_of(storage, conv))};
  if (!shape.suits_winograd && !shape.suits_regions) return {{}};
  return candidates(plan.machine(), shape);
}

// For each candidate, 1 where it runs and 0 where not.
Sizes decide_algorithm(Plan& plan, const std::vector<ConvolutionCandidate>& all) {
  Sizes runs;
  std::vector<std::string> labels;
  for (const ConvolutionCandidate& one : all) {
    runs.push_back(is_cheapest(all, runs.size()));
    labels.push_back(one.label());
  }
  const bool is_by_size = runs[0] != 1;
  if (is_by_size) labels.insert(labels.begin(), "by-size");
  const size_t choice = decide(plan, "algorithm", labels);
  if (choice == 0) return runs;
  runs.assign(all.size(), 0);
  const size_t chosen = choice - (is_by_size ? 1 : 0);
  runs[chosen] = all[chosen].is_possible;
  runs.back() += 1 - all[chosen].is_possible;
  return runs;
}

void plan_window(Plan& plan, Storage& storage, const Group& group,
                 const std::optional<Contraction>& producer) {
  const Node node = group.leader;
  const bool is_pool = node.is("pool");
  const int64_t rank = node.output().rank();
  Sliding work{.kind = is_pool ? node.get_string("kind") : "depthwise",
               .input = storage.of(node.input(0)),
               .window = window_of(node),
               .weights = is_pool ? std::nullopt : std::optional(storage.of(node.input(1))),
               .bias = is_pool ? std::nullopt : storage.of_optional(bias_of(node)),
               .fill = fill_of(storage, node)};
  std::vector<Node> pools = group.result().users();
  std::erase_if(pools, std::not_fn(is_global_pool));
  const bool is_planar = !producer && pools.empty() && suits_planes(plan, work);
  work.epilogue =
      build_epilogue(plan, storage, group, is_planar ? axis_range(0, rank) : channels_last(rank));
  if (is_planar) return plan_planes(plan, work);
  for (const Node pool : pools) {
    if (plan.tasks) plan.tasks->add_output(pool.output());
  }
  work = plan_sliding(plan, std::move(work), producer);
  // A global pool that follows then need not read the whole output again.
  const Sizes& output = work.epilogue.output().dims;
  if (!pools.empty())
    work.sums = storage.allocate_sums(group.result(), output[2] * output[3] * work.runs().tiles());
  plan.add(std::move(work));
}

}  // namespace

bool is_global_pool(Node node) {
  if (!node.is("reduce") || node.input(0).dtype() != DType::f32) return false;
  const std::string kind = node.get_string("kind");
  return (kind == "mean" || kind == "sum") &&
         node.get_ints("axes") == axis_range(2, node.input(0).rank());
}

void plan_conv(Plan& plan, Storage& storage, const Group& group) {
  if (is_sliding(group.leader, plan.machine()))
    return plan_window(plan, storage, group, std::nullopt);
  const Convolution work = describe(plan, storage, group, storage.of(group.leader.input(0)));
  const std::vector<ConvolutionCandidate> all = candidates_for(plan, storage, group.leader);
  const Sizes runs = decide_algorithm(plan, all);
  for (size_t i = 0; i < all.size(); ++i) {
    plan.when(runs[i], [&] {
      if (all[i].has_regions) return plan_by_regions(plan, work);
      if (all[i].winograd) return plan_winograd(plan, work, all[i].size, *all[i].winograd);
      plan.add(plan_product(plan, direct_convolution(plan, work)));
    });
  }
}

void plan_conv_transpose(Plan& plan, Storage& storage, const Group& group) {
  plan_transposed_convolution(plan,
                              describe(plan, storage, group, storage.of(group.leader.input(0))));
}

void plan_pool(Plan& plan, Storage& storage, const Group& group) {
  plan_window(plan, storage, group, std::nullopt);
}

bool has_better_first(const Plan& plan, Storage& storage, const Cluster& cluster) {
  const Node conv = cluster.first->leader;
  if (!conv) return false;
  const std::vector<ConvolutionCandidate> all = candidates_for(plan, storage, conv);
  for (size_t i = 0; i < all.size(); ++i) {
    if ((all[i].winograd || all[i].has_regions) && is_cheapest(all, i) != 0) return true;
  }
  return false;
}

void plan_fused(Plan& plan, Storage& storage, const Cluster& cluster) {
  const Group& first = *cluster.first;
  if (first.leader) {
    const Convolution producer = describe(plan, storage, first, storage.of(first.leader.input(0)));
    return plan_window(plan, storage, cluster.last, direct_convolution(plan, producer));
  }
  const Node mul = first.elementwise[0];
  const size_t scale = channel_scale_of(mul).value();
  const Convolution work = describe(plan, storage, cluster.last, storage.of(mul.input(1 - scale)));
  plan.add(plan_product(plan, direct_convolution(plan, work, storage.of(mul.input(scale)))));
}

}  // namespace graft::kernelgen
