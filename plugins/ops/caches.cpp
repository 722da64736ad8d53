// A cache of keys or values is [batch, heads, rows, depth]. Each sample has its own count of rows.
#include <cfloat>
#include <cmath>

#include "decoders.hpp"
#include "support/term.hpp"

namespace graft::ops {
namespace {

using terms::require;
using terms::Term;

Term numbers_below(Graph& graph, Extent count) {
  return {graph, graph.add("iota", {}, {{"shape", Shape{count}}})};
}
Term number_of(Graph& graph, Extent extent) {
  return {graph, graph.add("extent", {}, {{"value", Shape{extent}}})};
}

Term for_each_sample(Graph& graph, Value counts, Extent batch) {
  require(counts.dtype() == DType::i64 && counts.shape() == Shape{batch}, "counts of rows are i64[",
          batch, ']');
  return Term(graph, counts).reshaped({batch, 1, 1, 1});
}

}  // namespace

Value append_rows(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Term cache(graph, node.input(0));
  const Term rows(graph, node.input(1));
  const Shape lengths = node.get_extents("length");
  require(cache.rank() == 4 && rows.rank() == 4 && lengths.size() == 1,
          "it takes tensors of rank 4, and one length");
  const Extent batch = cache.extent(0);
  const Extent count = rows.extent(2);
  const Extent length = lengths[0];
  Shape shape = cache.shape();
  shape[2] = count;
  require(rows.shape() == shape && rows.dtype() == cache.dtype(), "the new rows are ",
          cache.dtype(), shape);
  graph.require(cache.extent(2), GRAFT_RELATION_AT_MOST, length, "a cache cannot shrink");
  const Term start = for_each_sample(graph, node.input(2), batch);

  const Term padded =
      cache.op("pad", {cache.like(0)},
               {{"before", Shape(4, 0)},
                {"after", Shape{0, 0, Extent::max(length - cache.extent(2), 0), 0}}});
  shape[2] = length;
  const Term kept = numbers_below(graph, length)
                        .with_last_axis()
                        .is_below(start)
                        .choose(padded.reshaped(shape), 0);
  const Term is_outside =
      start.is_below(0).op("or", {start.is_above(number_of(graph, cache.extent(2)))});
  const Term first = is_outside.choose(number_of(graph, length), start).reshaped({batch, 1});
  const Term places =
      (first + numbers_below(graph, count)).op("wrap_index", {}, {{"extent", lengths}}) +
      (numbers_below(graph, batch) * number_of(graph, length)).with_last_axis();
  const auto by_row = [&](Term x) {
    return x.transposed({0, 2, 1, 3}).reshaped({batch * x.extent(2), shape[1], shape[3]});
  };
  return by_row(kept)
      .op("scatter", {places.reshaped({batch * count}), by_row(rows)})
      .reshaped({batch, length, shape[1], shape[3]})
      .transposed({0, 2, 1, 3});
}

Value cached_attention(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Term queries(graph, node.input(0));
  const Term keys(graph, node.input(1));
  const Term values(graph, node.input(2));
  require(queries.dtype() == DType::f32 && queries.rank() == 4 && keys.rank() == 4 &&
              is_float(keys.dtype()) && keys.dtype() != DType::f64 &&
              values.dtype() == keys.dtype() && values.shape() == keys.shape(),
          "it takes f32 queries, and keys and values of one type, all of rank 4");
  const Extent batch = queries.extent(0);
  const int64_t heads = queries.dim(1);
  const int64_t shared = keys.dim(1);
  const Extent count = queries.extent(2);
  const Extent length = keys.extent(2);
  const Extent depth = queries.extent(3);
  require(shared > 0 && heads % shared == 0 && keys.extent(0) == batch && keys.extent(3) == depth,
          "keys of shape ", keys.shape(), " do not fit queries of shape ", queries.shape());
  const Term sinks(graph, node.input(5));
  require(sinks.dtype() == DType::f32 && sinks.shape() == Shape{heads}, "the sinks are f32[", heads,
          ']');
  const auto grouped = [&](Term x) {
    return x.reshaped({batch, shared, count * (heads / shared), x.extent(3)});
  };

  Term scores = grouped(queries)
                    .op("matmul", {keys.as(DType::f32).transposed({0, 1, 3, 2})})
                    .reshaped({batch, heads, count, length}) *
                node.get_float("scale");
  if (const double cap = node.get_float("softcap"); cap > 0)
    scores = (scores / cap).op("tanh") * cap;
  if (const Value bias = node.input(6))
    scores = scores + Term(graph, bias).op("broadcast", {}, {{"shape", scores.shape()}});

  const Term end =
      for_each_sample(graph, node.input(4), batch).op("min", {number_of(graph, length)});
  const Term own = for_each_sample(graph, node.input(3), batch) +
                   numbers_below(graph, count).with_last_axis() + 1;
  const Term limit = node.get_int("causal") != 0 ? own.op("min", {end}) : end;
  const Term key = numbers_below(graph, length);
  Term is_visible = key.is_below(limit);
  if (const int64_t window = node.get_int("window"); window > 0)
    is_visible =
        is_visible.op("and", {(limit - key).op("less_equal", {graph.scalar(DType::i64, window)})});
  scores = is_visible.choose(scores, -INFINITY);

  const Term sink = sinks.reshaped({heads, 1, 1});
  const Term most = scores.reduced("max").op("max", {sink}).op("max", {scores.like(-FLT_MAX)});
  const Term powers = (scores - most).op("exp");
  const Term shares = powers / (powers.reduced("sum") + (sink - most).op("exp"));
  return grouped(shares).op("matmul", {values.as(DType::f32)}).reshaped(queries.shape());
}

}  // namespace graft::ops
