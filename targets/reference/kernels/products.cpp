// matmul and the convolutions. Floats are summed as `double`, and integers as `uint64_t`, whose low
// bits are right for signed types too.
#include "kernels/matrix_product.hpp"
#include "kernels/window.hpp"

namespace graft::reference {
namespace {

template <class Number>
Number bias_at(const Call& call, int64_t index) {
  return call.input_count() > 2 ? call.input(2).get<Number>(index) : Number{};
}

Dims leading_dims(const Tensor& matrices) {
  Dims dims = matrices.dims();
  dims.resize(dims.size() - 2);
  return dims;
}

Dims window_of(const Tensor& weights) {
  Dims window;
  for (int64_t axis = 2; axis < weights.rank(); ++axis) window.push_back(weights.dim(axis));
  return window;
}

template <class Number>
void matmul(Call& call) {
  const Tensor& a = call.input(0);
  const Tensor& b = call.input(1);
  const Tensor& y = call.output();
  const ProductSize size{.rows = a.dim(-2), .depth = a.dim(-1), .columns = b.dim(-1)};
  Cursor a_matrices = Cursor::broadcasting(leading_dims(a), leading_dims(y));
  Cursor b_matrices = Cursor::broadcasting(leading_dims(b), leading_dims(y));
  for (const int64_t matrix : call.range(element_count(leading_dims(y)))) {
    const int64_t a_row = a_matrices.next() * size.rows;
    const int64_t b_row = b_matrices.next() * size.depth;
    const int64_t y_row = matrix * size.rows;
    multiply_matrices<Number>(
        call, size,
        [&](int64_t i, int64_t k) { return a.get<Number>(((a_row + i) * size.depth) + k); },
        [&](int64_t k, int64_t j) { return b.get<Number>(((b_row + k) * size.columns) + j); },
        [&](int64_t i, int64_t j, Number sum) {
          y.set(((y_row + i) * size.columns) + j, sum + bias_at<Number>(call, j));
        });
  }
}

// For each image and group: [filter, (channel, tap)] by [(channel, tap), position].
template <class Number>
void conv(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& w = call.input(1);
  const Tensor& y = call.output();
  const Window window(call, window_of(w), x, y);
  const int64_t groups = call.get_int("groups");
  const int64_t channels = w.dim(1);
  const int64_t filters = w.dim(0) / groups;
  const int64_t depth = channels * window.tap_count;
  for (const int64_t block : call.range(x.dim(0) * groups)) {
    const int64_t first_filter = block % groups * filters;
    multiply_matrices<Number>(
        call, {.rows = filters, .depth = depth, .columns = window.position_count},
        [&](int64_t filter, int64_t k) {
          return w.get<Number>(((first_filter + filter) * depth) + k);
        },
        [&](int64_t k, int64_t position) {
          const int64_t plane = (block * channels) + (k / window.tap_count);
          const auto cell = window.cell(position, k % window.tap_count);
          return cell ? x.get<Number>((plane * window.cell_count) + *cell) : Number{};
        },
        [&](int64_t filter, int64_t position, Number sum) {
          const int64_t plane = (block * filters) + filter;
          y.set((plane * window.position_count) + position,
                sum + bias_at<Number>(call, first_filter + filter));
        });
  }
}

// For each image and group: [(filter, tap), channel] by [channel, position], each entry of which is
// added to the output cell under that tap.
void conv_transpose(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& w = call.input(1);
  const Tensor& y = call.output();
  const Window window(call, window_of(w), y, x);
  const int64_t groups = call.get_int("groups");
  const int64_t channels = w.dim(0) / groups;
  const int64_t filters = w.dim(1);
  const int64_t rows = filters * window.tap_count;
  std::vector<double> sums(y.size());
  for (const int64_t block : call.range(x.dim(0) * groups)) {
    const int64_t first_channel = block % groups * channels;
    multiply_matrices<double>(
        call, {.rows = rows, .depth = channels, .columns = window.position_count},
        [&](int64_t row, int64_t channel) {
          return w.get(((first_channel + channel) * rows) + row);
        },
        [&](int64_t channel, int64_t position) {
          return x.get((((block * channels) + channel) * window.position_count) + position);
        },
        [&](int64_t row, int64_t position, double sum) {
          const int64_t plane = (block * filters) + (row / window.tap_count);
          if (const auto cell = window.cell(position, row % window.tap_count))
            sums.at((plane * window.cell_count) + *cell) += sum;
        });
  }
  for (const int64_t i : call.range(y.size()))
    y.set(i, sums[i] + bias_at<double>(call, i / window.cell_count % y.dim(1)));
}

template <Kernel ForFloats, Kernel ForIntegers>
void by_type(Call& call) {
  (is_float(call.output().dtype()) ? ForFloats : ForIntegers)(call);
}

}  // namespace

KernelTable product_kernels() {
  return {
      {"matmul", by_type<matmul<double>, matmul<uint64_t>>},
      {"conv", by_type<conv<double>, conv<uint64_t>>},
      {"conv_transpose", conv_transpose},
  };
}

}  // namespace graft::reference
