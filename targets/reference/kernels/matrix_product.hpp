// The one matrix product behind matmul, the convolutions and attention.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "call.hpp"

namespace graft::reference {

struct ProductSize {
  int64_t rows, depth, columns;
};

// Calls `store(i, j, sum)` with the sum over k of `left(i, k) * right(k, j)`, added in order of k.
// It takes a few columns at a time, so that each element of `right` is looked up only once.
template <class Number>
void multiply_matrices(Call& call, ProductSize size, const auto& left, const auto& right,
                       const auto& store) {
  constexpr int64_t kPanelWidth = 64;
  std::vector<Number> panel(size.depth * std::min(kPanelWidth, size.columns));
  for (int64_t first = 0; first < size.columns; first += kPanelWidth) {
    const int64_t width = std::min(kPanelWidth, size.columns - first);
    for (const int64_t k : call.range(size.depth)) {
      for (int64_t j = 0; j < width; ++j) panel[(k * width) + j] = right(k, first + j);
    }
    for (const int64_t i : call.range(size.rows)) {
      std::array<Number, kPanelWidth> sums{};
      for (const int64_t k : call.range(size.depth)) {
        const Number factor = left(i, k);
        for (int64_t j = 0; j < width; ++j) sums[j] += factor * panel[(k * width) + j];
      }
      for (int64_t j = 0; j < width; ++j) store(i, first + j, sums[j]);
    }
  }
}

}  // namespace graft::reference
