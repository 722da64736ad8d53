#include "kernelgen/schedules/common/cached_queries.hpp"

namespace graft::kernelgen {

CachedQueries::CachedQueries(KernelWriter& k, const CachedAttention& work, const Expr& sample,
                             const Expr& head)
    : k_(k), work_(work), sample_(sample), head_(head) {
  const auto count = [&](const Tensor& counts) {
    return at_most(at_least(Place{{{{0}, sample}}}.load(k, counts), 0), work.keys.dims[2]);
  };
  start_ = count(work.starts);
  end_ = count(work.ends);
}

Query CachedQueries::operator[](const Expr& row) const {
  return {sample_, head_ * work_.group() + row % work_.group(), row / work_.group()};
}

Expr CachedQueries::limit(const Expr& row) const {
  return work_.is_causal ? at_most(start_ + row / work_.group() + 1, end_) : end_;
}

Pointer CachedQueries::row_of(const Tensor& cache, const Expr& key) const {
  return Place{{{{0}, sample_}, {{1}, head_}, {{2}, key}}}.in(k_, cache);
}

Expr CachedQueries::score(const Expr& product) const {
  const Expr scaled = product * work_.scale;
  if (work_.softcap <= 0) return scaled;
  return VectorMath{k_.may_approximate()}.tanh(scaled / work_.softcap) * work_.softcap;
}

Expr normaliser(KernelWriter& k, const CachedAttention& work, const Expr& head, const Expr& most,
                const Expr& sum) {
  const VectorMath math{k.may_approximate()};
  const Expr sink = Place{{{{0}, head}}}.load(k, work.sinks);
  const Expr top = at_least(sink, most);
  const Expr own = math.exp_of_nonpositive(most - top);
  return own / multiply_add(sum, own, math.exp_of_nonpositive(sink - top));
}

}  // namespace graft::kernelgen
