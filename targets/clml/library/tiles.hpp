// Products in tiles of registers: which tile, its packed weights, and the launch.
#pragma once

#include "clml/library/builder.hpp"

namespace graft::clml {

// Products of [rows, depth] by [depth, filters], one for each group.
struct ProductShape {
  int64_t groups;
  int64_t rows;
  int64_t depth;
  int64_t filters;
};

struct Tile {
  int64_t rows;
  int64_t vectors;
  int64_t columns;

  std::map<std::string, int64_t> macros(bool is_scaled = false) const {
    return {{"ROWS", rows}, {"VECTORS", vectors}, {"SCALED", is_scaled}};
  }
};

// One of a few, so that few kernels are built.
Tile choose_tile(const Builder& b, const ProductShape& shape);

// [group, panel, depth, width] of `weight(group, filter, k)`, with zeros past the last filter.
template <class Weight>
std::vector<float> pack(const ProductShape& shape, int64_t width, const Weight& weight) {
  std::vector<float> packed(shape.groups * round_up(shape.filters, width) * shape.depth);
  float* to = packed.data();
  for (int64_t group = 0; group < shape.groups; ++group) {
    for (int64_t first = 0; first < shape.filters; first += width) {
      const int64_t count = std::min(width, shape.filters - first);
      for (int64_t k = 0; k < shape.depth; ++k, to += width) {
        for (int64_t i = 0; i < count; ++i) to[i] = weight(group, first + i, k);
      }
    }
  }
  return packed;
}

// The left operand, as kernels/product.cl describes it.
struct Cells {
  Start start;
  Pair size;
  std::array<int64_t, 4> steps;
  std::vector<cl_int> offsets{0};
  std::optional<Start> factors;  // One for each step of a lone run.

  static Cells of(const Matrix& matrix, int64_t group_step = 0) {
    return {matrix.start, {0, 0}, {matrix.pitch, 0, 0, group_step}};
  }
  // Those of CELLS.
  Arguments arguments(Builder& b, int64_t depth) const;
};

// Of `conv2d`, as products.cpp makes them. The second may add a padded copy.
ProductShape shape_of_convolution(const Builder& b);
Cells cells_of_convolution(Builder& b, const View& image);
cl_mem upload_filters(Builder& b, Tile tile);

// The groups' results lie side by side in the rows of `y`.
void launch_product(Builder& b, const ProductShape& shape, Tile tile, const Cells& x,
                    cl_mem weights, const Matrix& y, const Arguments& epilogue);

// Typical of a processor's core, in floats.
inline constexpr int64_t kFirstCache = 8 << 10;
inline constexpr int64_t kSecondCache = 128 << 10;

}  // namespace graft::clml
