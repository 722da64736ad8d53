#include "recognize-integer-products/centred.hpp"

#include "support/bytes.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

constexpr size_t kMostViews = 8;

Value widened_bytes(Value x) {
  const Node cast = x.producer();
  return cast.is("cast") && holds_bytes(cast.input(0)) ? cast.input(0) : Value();
}

bool lies_within(Value constant, int64_t lowest, int64_t highest) {
  return constant.is_constant() && std::ranges::all_of(constant.elements<int32_t>(), [&](auto n) {
           return n >= lowest && n <= highest;
         });
}

bool is_zero_point_of(Value zero, Value bytes) {
  while (zero.is_produced_by("reshape")) zero = zero.producer().input(0);
  if (const Value own = widened_bytes(zero)) return own.dtype() == bytes.dtype();
  return bytes.dtype() == DType::u8 ? lies_within(zero, 0, UINT8_MAX)
                                    : lies_within(zero, INT8_MIN, INT8_MAX);
}

struct Match {
  Centred centred;
  std::vector<Node> views;  // The last one first.
};

std::optional<Match> match(Value x) {
  std::vector<Node> views;
  for (Node view = x.producer(); views.size() < kMostViews; view = x.producer()) {
    if (!view.is("transpose") && !view.is("reshape") && !view.is("slice") &&
        !(view.is("pad") && uniform_value(view.input(1)) == 0))
      break;
    views.push_back(view);
    x = view.input(0);
  }
  if (lies_within(x, INT16_MIN, INT16_MAX)) return Match{{x}, views};
  if (const Value bytes = widened_bytes(x)) return Match{{bytes}, views};
  const Node sub = x.producer();
  const Value bytes = sub.is("sub") ? widened_bytes(sub.input(0)) : Value();
  if (!bytes || bytes.shape() != x.shape() || !is_zero_point_of(sub.input(1), bytes))
    return std::nullopt;
  const bool only_turns = std::ranges::all_of(views, [](Node n) { return n.is("transpose"); });
  if (!only_turns && !is_single(sub.input(1))) return std::nullopt;
  return Match{{bytes, sub.input(1)}, views};
}

}  // namespace

bool is_centred(Value x) { return match(x).has_value(); }

Centred split_centred(Graph& graph, Value x) {
  auto [centred, views] = match(x).value();
  auto& [values, zero] = centred;
  if (zero && is_single(zero) && zero.rank() > 0)
    zero = add_folded(graph, "reshape", {zero}, {{"shape", Shape()}});
  std::ranges::reverse(views);
  for (const Node view : views) {
    if (zero && view.is("transpose"))
      zero = transposed_parameter(graph, zero, view.get_ints("perm"));
    std::vector<Value> inputs{values};
    if (view.is("pad"))
      inputs.push_back(zero ? converted(graph, zero, values.dtype())
                            : graph.scalar(values.dtype(), 0));
    values = graph.add(view.op(), inputs, view.attributes());
  }
  return centred;
}

}  // namespace graft::passes
