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

// Combines the workers' values through shared memory, in which each has a slot.
class Exchange {
 public:
  using Values = std::vector<Expr>;

  Exchange(KernelWriter& k, const Reduction& reduction, const Values& own)
      : k_(k),
        reduction_(reduction),
        own_(own),
        lanes_(own[0].lanes()),
        slots_(k.shared(reduction.dtype, k.workers() * std::ssize(own) * lanes_)) {}

  // Each round folds four slots into one.
  Values as_a_tree() const {
    const Expr worker = k_.worker();
    store(worker, own_);
    k_.barrier();
    for (int64_t count = k_.workers(); count > 1;) {
      const int64_t parts = std::min<int64_t>(4, count);
      count /= parts;
      k_.when(worker < count, [&] {
        Values totals = load(worker);
        for (int64_t i = 1; i < parts; ++i) totals = combined(totals, load(worker + i * count));
        store(worker, totals);
      });
      k_.barrier();
    }
    return load(0);
  }

  Values by_sub_groups() const {
    Values parts = own_;
    for (Expr& part : parts) part = fold_sub_group(reduction_.in_sub_group, part);
    k_.when(equal(k_.sub_group(SubGroupIndex::worker), 0),
            [&] { store(k_.sub_group(SubGroupIndex::own), parts); });
    k_.barrier();
    std::vector<Variable> totals;
    for (const Expr& first : load(0)) totals.push_back(k_.variable(first));
    k_.loop(1, k_.sub_group(SubGroupIndex::count), [&](const Expr& slot) {
      const Values next = load(slot);
      for (size_t i = 0; i < next.size(); ++i)
        totals[i].set(reduction_.combine(totals[i].get(), next[i]));
    });
    std::ranges::transform(totals, parts.begin(), &Variable::get);
    return parts;
  }

 private:
  Pointer at(const Expr& slot, int64_t i) const {
    return slots_ + (slot + i * k_.workers()) * lanes_;
  }
  void store(const Expr& slot, const Values& values) const {
    for (int64_t i = 0; i < std::ssize(values); ++i) at(slot, i).store(values[i]);
  }
  Values load(const Expr& slot) const {
    Values values(own_.size());
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = at(slot, i).load(lanes_);
    return values;
  }
  Values combined(Values a, const Values& b) const {
    std::ranges::transform(a, b, a.begin(), reduction_.combine);
    return a;
  }

  KernelWriter& k_;
  const Reduction& reduction_;
  const Values& own_;
  int64_t lanes_;
  Pointer slots_;
};

}  // namespace

Reduction Reduction::of(std::string_view kind, DType dtype) {
  dtype = computed_as(dtype);
  if (kind == "min") return {dtype, extreme(dtype, true), minimum, "min"};
  if (kind == "max") return {dtype, extreme(dtype, false), maximum, "max"};
  if (kind == "prod" || kind == "mul") return {dtype, 1, operator* };
  return {dtype, 0, operator+, "add"};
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

std::vector<Expr> Reduction::among_workers(KernelWriter& k, const std::vector<Expr>& own) const {
  if (k.workers() == 1) return own;
  const Exchange exchange(k, *this, own);
  const bool folds = k.machine().has_sub_groups && !in_sub_group.empty() &&
                     (dtype == DType::f32 || dtype == DType::i32);
  const std::vector<Expr> totals = folds ? exchange.by_sub_groups() : exchange.as_a_tree();
  k.barrier();  // This may be in a loop, whose next round stores again.
  return totals;
}

}  // namespace graft::kernelgen
