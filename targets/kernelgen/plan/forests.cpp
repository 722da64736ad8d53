#include "kernelgen/plan/forests.hpp"

#include <algorithm>
#include <cmath>

namespace graft::kernelgen {

bool has_sound_tables(Node walk) {
  const std::vector<Value> in = walk.inputs();
  if (!std::all_of(in.begin() + 1, in.end(), std::mem_fn(&Value::is_constant))) return false;
  const auto is_below = [](Value table, int64_t end) {
    return std::ranges::all_of(table.elements<int32_t>(),
                               [&](int32_t i) { return i >= 0 && i < end; });
  };
  const int64_t nodes = in[1].dim(0);
  const std::vector<double> thresholds = in[2].to_vector<double>();
  const auto successors = in[3].elements<int32_t>();
  for (int64_t i = 0; i < nodes; ++i) {
    // Nothing is at most NaN, so such a node has only its second successor.
    if (successors[i] < (std::isnan(thresholds[i]) ? -1 : 0) || successors[i] >= nodes - 1)
      return false;
  }
  return is_below(in[1], in[0].extent(1).bounds().min) && is_below(in[4], in[5].dim(0)) &&
         is_below(in[6], nodes);
}

void plan_forest(Plan& plan, Storage& storage, Node walk) {
  const Dims of_trees = walk.get_ints("depths");
  Dims depths(ceil_div(std::ssize(of_trees), Forest::kTreesTogether));
  for (int64_t tree = 0; tree < std::ssize(of_trees); ++tree) {
    int64_t& depth = depths[tree / Forest::kTreesTogether];
    depth = std::max(depth, of_trees[tree]);
  }
  const auto fill = [depths](std::byte* table) {
    for (int64_t i = 0; i < std::ssize(depths); ++i) store_element(DType::i64, table, i, depths[i]);
  };
  const auto input = [&](size_t index) { return storage.of(walk.input(index)); };
  plan.add(Forest{
      walk.get_string("combine"), input(0), input(1), input(2), input(3), input(4), input(5),
      input(6),
      plan.buffers.add_weights(DType::i64, {std::ssize(depths)}, {concat("depths ", depths), fill}),
      std::ranges::max(depths), storage.allocate(walk.output(), {0, 1})});
}

}  // namespace graft::kernelgen
