#include "kernelgen/schedules/reduction.hpp"

#include <limits>

#include "kernelgen/fusion/elementwise.hpp"

namespace graft::kernelgen {
namespace {

// Independent chains, to hide the latency of an addition.
constexpr int64_t kChains = 4;
constexpr int64_t kMostSinglePrecisionTerms = 1 << 14;

Expr extreme(DType dtype, bool highest) {
  if (is_float(dtype)) return (highest ? 1 : -1) * std::numeric_limits<double>::infinity();
  if (is_unsigned_integer(dtype)) return highest ? -1 : 0;
  const auto top = static_cast<int64_t>((uint64_t{1} << (bit_width(dtype) - 1)) - 1);
  return highest ? top : -top - 1;
}

}  // namespace

Reduction Reduction::of(std::string_view kind, DType dtype, int64_t terms) {
  dtype = computed_as(dtype);
  if (kind == "min") return {dtype, extreme(dtype, true), minimum};
  if (kind == "max") return {dtype, extreme(dtype, false), maximum};
  if (dtype == DType::f32 && terms > kMostSinglePrecisionTerms) dtype = DType::f64;
  if (kind == "prod" || kind == "mul") return {dtype, 1, operator* };
  return {dtype, 0, operator+ };
}

Expr Reduction::across(KernelWriter& k, int64_t count, int64_t lanes,
                       const std::function<Expr(const Expr&)>& term) const {
  const int64_t width = count >= 2 * kChains ? kChains : 1;
  std::vector<Variable> chains;
  chains.reserve(width);
  for (int64_t i = 0; i < width; ++i) chains.push_back(k.variable({dtype, lanes}, identity));
  const auto add = [&](const Variable& chain, const Expr& index) {
    chain.set(combine(chain.get(), cast(term(index), dtype)));
  };
  k.loop(count / width, [&](const Expr& round) {
    for (int64_t i = 0; i < width; ++i) add(chains[i], round * width + i);
  });
  for (int64_t i = 0; i < count % width; ++i) add(chains[i], count - count % width + i);
  if (width == 1) return chains[0].get();
  const Expr first_half = combine(chains[0].get(), chains[1].get());
  return combine(first_half, combine(chains[2].get(), chains[3].get()));
}

Expr Reduction::along(KernelWriter& k, int64_t extent,
                      const std::function<Expr(const Expr&, int64_t)>& term) const {
  const int64_t lanes = std::clamp<int64_t>(extent, 1, k.machine().lanes(DType::f32));
  Expr total = across(k, extent / lanes, lanes,
                      [&](const Expr& vector) { return term(vector * lanes, lanes); });
  if (const int64_t rest = extent % lanes; rest > 0) {
    total =
        combine(total, widen(splat(cast(term(extent - rest, rest), dtype), rest), lanes, identity));
  }
  return fold_lanes(total, combine);
}

}  // namespace graft::kernelgen
