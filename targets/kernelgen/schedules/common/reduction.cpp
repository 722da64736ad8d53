#include "kernelgen/schedules/common/reduction.hpp"

#include <limits>

#include "kernelgen/fusion/elementwise.hpp"

namespace graft::kernelgen {
namespace {

constexpr int64_t kMostSinglePrecisionTerms = 1 << 14;

Expr extreme(DType dtype, bool highest) {
  if (is_float(dtype)) return (highest ? 1 : -1) * std::numeric_limits<double>::infinity();
  if (is_unsigned_integer(dtype)) return highest ? -1 : 0;
  const auto top = static_cast<int64_t>((uint64_t{1} << (bit_width(dtype) - 1)) - 1);
  return highest ? top : -top - 1;
}

}  // namespace

Reduction Reduction::of(std::string_view kind, DType dtype) {
  dtype = computed_as(dtype);
  if (kind == "min") return {dtype, extreme(dtype, true), minimum};
  if (kind == "max") return {dtype, extreme(dtype, false), maximum};
  if (kind == "prod" || kind == "mul") return {dtype, 1, operator* };
  return {dtype, 0, operator+ };
}

Reduction Reduction::of(std::string_view kind, DType dtype, const Size& terms,
                        const Machine& machine) {
  const bool widens = computed_as(dtype) == DType::f32 && kind != "min" && kind != "max" &&
                      terms.highest() > kMostSinglePrecisionTerms && machine.has_f64;
  return of(kind, widens ? DType::f64 : dtype);
}

Expr Reduction::across(KernelWriter& k, const Size& count, int64_t lanes,
                       const std::function<Expr(const Expr&)>& term) const {
  if (count.highest() <= kMostSinglePrecisionTerms || dtype != DType::f32 || k.machine().has_f64)
    return in_chains(k, count, lanes, term);
  // Without f64, summing block by block keeps the precision.
  constexpr int64_t kBlock = 1024;
  const auto block_from = [&](const Expr& first, const Size& size) {
    return in_chains(k, size, lanes, [&](const Expr& i) { return term(first + i); });
  };
  const Expr blocks = in_chains(k, count / kBlock, lanes,
                                [&](const Expr& i) { return block_from(i * kBlock, kBlock); });
  return combine(blocks, block_from(count - count % kBlock, count % kBlock));
}

Expr Reduction::in_chains(KernelWriter& k, const Size& count, int64_t lanes,
                          const std::function<Expr(const Expr&)>& term) const {
  const int64_t most = k.machine().family().sum_chains;
  const int64_t width = count.highest() >= 2 * most ? most : 1;
  std::vector<Variable> chains;
  chains.reserve(width);
  for (int64_t i = 0; i < width; ++i) chains.push_back(k.variable({dtype, lanes}, identity));
  const auto add = [&](const Variable& chain, const Expr& index) {
    chain.set(combine(chain.get(), cast(term(index), dtype)));
  };
  k.loop(count / width, [&](const Expr& round) {
    for (int64_t i = 0; i < width; ++i) add(chains[i], round * width + i);
  });
  const Size rest = count % width;
  if (rest.is_fixed()) {
    for (int64_t i = 0; i < rest.number(); ++i) add(chains[i], count - rest + i);
  } else {
    k.loop(count - rest, count, [&](const Expr& i) { add(chains[0], i); });
  }
  for (int64_t step = 1; step < width; step *= 2) {
    for (int64_t i = 0; i + step < width; i += 2 * step)
      chains[i].set(combine(chains[i].get(), chains[i + step].get()));
  }
  return chains[0].get();
}

Expr Reduction::along(KernelWriter& k, const Size& extent,
                      const std::function<Expr(const Expr&, int64_t)>& term) const {
  const int64_t lanes = std::clamp<int64_t>(extent.highest(), 1, k.machine().lanes(DType::f32));
  const Size vectors = extent / lanes;
  const int64_t workers = k.workers();
  const Expr worker = k.worker();
  Expr total = across(k, vectors / workers, lanes, [&](const Expr& round) {
    return term((round * workers + worker) * lanes, lanes);
  });
  // The workers below `takers` have one more term.
  const auto add_last = [&](const Size& takers, const std::function<Expr()>& last_term) {
    const Variable last = k.variable({dtype, lanes}, identity);
    k.when(worker < takers, [&] { last.set(last_term()); });
    total = combine(total, last.get());
  };
  if (const Size rest = vectors % workers; rest != 0)
    add_last(rest, [&] { return cast(term((worker + (vectors - rest)) * lanes, lanes), dtype); });
  if (const Size rest = extent % lanes; rest != 0) {
    add_last(1, [&] {
      return k.partial_vector(rest, {dtype, lanes}, identity,
                              [&](int64_t count) { return term(extent - rest, count); });
    });
  }
  return among_workers(k, fold_lanes(total, combine));
}

Expr Reduction::across_workers(KernelWriter& k, const Size& count, int64_t lanes,
                               const std::function<Expr(const Expr&)>& term) const {
  if (k.workers() == 1) return across(k, count, lanes, term);
  const auto own_term = [&](const Expr& round) {
    const Expr i = round * k.workers() + k.worker();
    return select(i < count, cast(term(at_most(i, count - 1)), dtype), identity);
  };
  return among_workers(k, across(k, ceil_div(count, k.workers()), lanes, own_term));
}

Expr Reduction::among_workers(KernelWriter& k, const Expr& own) const {
  if (k.workers() == 1) return own;
  const int64_t lanes = own.lanes();
  const Pointer all = k.shared(dtype, k.workers() * lanes);
  const Expr worker = k.worker();
  (all + worker * lanes).store(own);
  k.barrier();
  // Each round folds four parts into one.
  for (int64_t count = k.workers(); count > 1;) {
    const int64_t parts = std::min<int64_t>(4, count);
    count /= parts;
    k.when(worker < count, [&] {
      Expr total = (all + worker * lanes).load(lanes);
      for (int64_t i = 1; i < parts; ++i)
        total = combine(total, (all + (worker + i * count) * lanes).load(lanes));
      (all + worker * lanes).store(total);
    });
    k.barrier();
  }
  const Expr total = all.load(lanes);
  k.barrier();  // This may be in a loop, whose next round stores again.
  return total;
}

}  // namespace graft::kernelgen
