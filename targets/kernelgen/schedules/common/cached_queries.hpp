// The queries of attention over a cache. Those whose heads share a head of the cache are rows of
// one product, so each key and value is read once for all of them.
#pragma once

#include "kernelgen/plan/decoder_plan.hpp"
#include "kernelgen/program/kernel_writer.hpp"

namespace graft::kernelgen {

struct Query {
  Expr sample;
  Expr head;
  Expr step;

  Place place(const Expr& at = 0, int64_t lanes = 1) const {
    return {{{{0}, sample}, {{1}, head}, {{2}, step}, {{3}, at}}, 3, lanes};
  }
};

// Those of one head of one sample's cache. Rows go by step, so that a tile's have about the same
// keys.
class CachedQueries {
 public:
  CachedQueries(KernelWriter& k, const CachedAttention& work, const Expr& sample, const Expr& head);

  Query operator[](const Expr& row) const;
  // The key after the last that a row sees.
  Expr limit(const Expr& row) const;
  Pointer row_of(const Tensor& cache, const Expr& key) const;
  // Scales and caps the product of a query and a key.
  Expr score(const Expr& product) const;

 private:
  KernelWriter& k_;
  const CachedAttention& work_;
  Expr sample_;
  Expr head_;
  Expr start_;
  Expr end_;
};

// What the weighted sum is multiplied by, where the weights are the powers of scores less `most`.
Expr normaliser(KernelWriter& k, const CachedAttention& work, const Expr& head, const Expr& most,
                const Expr& sum);

}  // namespace graft::kernelgen
