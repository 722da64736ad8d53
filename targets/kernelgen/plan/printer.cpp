#include "kernelgen/plan/plan.hpp"

namespace graft::kernelgen {
namespace {

std::string describe(const Tensor& tensor) {
  return concat('b', tensor.buffer, ' ', tensor.dtype, tensor.dims, " in order ", tensor.layout());
}

std::string with_result(const std::string& work, const Epilogue& epilogue) {
  return concat(work, " -> ", describe(epilogue.output()));
}

std::string knobs_of(const Product& product) {
  return concat(product.name, ", multiplier ", product.multiplier, ", tile ",
                shape_name({product.tile.rows, product.tile.columns}), ", ", product.blocks,
                " blocks", product.streams_weights ? ", prefetched" : "",
                product.splits_columns ? ", by columns" : "", product.staging ? ", staged" : "");
}

std::string describe(const Product& product) {
  return with_result(knobs_of(product), product.epilogue);
}

std::string describe(const Winograd& work) {
  return with_result(concat(work.title(), ", ", work.filter_parts, " parts"), work.epilogue);
}

std::string describe(const WinogradInput& step) {
  return concat("winograd input -> ", describe(step.planes));
}
std::string describe(const WinogradOutput& step) {
  return with_result("winograd output", step.work.epilogue);
}
std::string describe(const Sliding& work) {
  return with_result(concat(work.producer ? concat(knobs_of(*work.producer), " + ") : "",
                            work.title(), ", run ", work.run, work.sums ? ", summed" : ""),
                     work.epilogue);
}

std::string describe(const Attention& work) {
  return with_result(
      concat("attention, tiles ", shape_name({work.score_tile.rows, work.score_tile.columns}),
             " and ", shape_name({work.value_tile.rows, work.value_tile.columns})),
      work.epilogue);
}

std::string describe(const Reduce& work) {
  return with_result(concat("reduce ", work.kind, ' ', work.axes), work.epilogue);
}
std::string describe(const Extremes& work) { return concat("range -> ", describe(work.output)); }
std::string describe(const Softmax& work) {
  return with_result(work.is_logarithmic ? "log_softmax" : "softmax", work.epilogue);
}
std::string describe(const Norm& work) {
  return with_result(work.bias ? "layer_norm" : "rms_norm", work.epilogue);
}
std::string describe(const Map& map) { return with_result(map.name, map.work); }
std::string describe(const Interleave& map) {
  return with_result(concat(map.name, ", ", map.columns.size(), " columns interleaved"),
                     map.columns[0]);
}
std::string describe(const Turn& map) {
  return with_result(concat(map.name, ", turned in squares of ", map.side), map.work);
}
std::string describe(const Fold& work) {
  return with_result(concat("fold ", work.kind, ' ', work.axes), work.epilogue);
}
std::string describe(const Pad& pad) { return concat("pad -> ", describe(pad.to)); }
std::string describe(const Iota& iota) { return concat("iota -> ", describe(iota.output)); }
std::string describe(const Scan& scan) {
  return concat("scan ", scan.kind, " -> ", describe(scan.output));
}
std::string describe(const Scatter& scatter) {
  return concat("scatter ", scatter.combine, " -> ", describe(scatter.target));
}
std::string describe(const TopK& top) { return concat("top_k -> ", describe(top.indices)); }
std::string describe(const Forest& work) { return concat("walk_trees -> ", describe(work.output)); }
std::string describe(const RankRows& work) { return concat("rank_rows -> ", describe(work.ranks)); }
std::string describe(const TruePlaces& work) {
  return concat("true_places -> ", describe(work.places));
}
std::string describe(const Suppression& work) {
  return concat("suppress_boxes -> ", describe(work.kept));
}
std::string describe(const BlockRows& work) {
  return concat(work.norm_scale ? "rms_norm + " : "", "round blocks -> ", describe(work.output));
}
std::string describe(const BlockProduct& work) { return with_result(work.title(), work.epilogue); }
std::string describe(const BlockGather& work) {
  return with_result("gather blocks", work.epilogue);
}
std::string describe(const Append& work) {
  return concat("append", work.may_be_tied ? ", in place if tied" : "", " -> ",
                describe(work.present));
}
std::string describe(const CachedAttention& work) {
  return with_result(
      concat("cached attention, tile ", shape_name({work.score_tile.rows, work.score_tile.columns}),
             work.partial ? concat(", chunks of ", work.chunk) : ""),
      work.epilogue);
}

}  // namespace

std::string print_plan(const Plan& plan) {
  std::string text;
  for (const KernelPlan& kernel : plan.kernels()) {
    text +=
        concat(kernel.is_run.is_fixed() ? "  " : "? ",
               std::visit([](const auto& schedule) { return describe(schedule); }, kernel.schedule),
               kernel.sources.empty() ? "" : "  # ", kernel.sources, '\n');
  }
  return text;
}

}  // namespace graft::kernelgen
