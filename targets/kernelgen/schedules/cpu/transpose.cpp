// Maps that read along one axis and write along another, with whole vectors on both sides.
#include "kernelgen/program/kernel_writer.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// The last tile steps back to end with the axis, which the plan knows to be no shorter.
Span tile_at(const Expr& number, int64_t tile, const Size& extent) {
  const Expr start = number * tile;
  if (extent % tile == 0) return {number, start, tile, start};
  return {.number = number,
          .first = at_most(start, extent - tile),
          .count = tile,
          .fresh = start,
          .most_shared = tile - 1};
}

}  // namespace

void emit(const Interleave& map, Program& program) {
  const Tensor& first = map.columns[0].output();
  const int64_t last = first.rank() - 1;
  const Axes outer = axis_range(0, last);
  KernelWriter k(program);
  k.parallel_vectors(length(first.walk(outer)), ceil_div(first.dims[last], map.lanes),
                     std::ssize(map.columns) * (map.columns[0].cost() + 2),
                     [&](const Expr& line, const Expr& vector) {
                       const Span cells = tile_at(vector, map.lanes, first.dims[last]);
                       const Place place{{{outer, line}, {{last}, cells.first}}, last, map.lanes};
                       std::vector<Expr> columns;
                       columns.reserve(map.columns.size());
                       for (const Epilogue& column : map.columns)
                         columns.push_back(cast(column.evaluate(k, place, {}), first.dtype));
                       const std::vector<Expr> parts = interleave(columns);
                       const Expr foreign = k.foreign_cells(cells) * std::ssize(parts);
                       for (int64_t i = 0; i < std::ssize(parts); ++i)
                         k.store_own(place.in(k, first) + i * map.lanes, parts[i],
                                     foreign - i * map.lanes);
                     });
  k.launch(concat(map.name, " ", shape_name(first.dims), "x", map.columns.size()));
}

void emit(const Turn& map, Program& program) {
  const Tensor& output = map.work.output();
  const int64_t across = output.rank() - 1;
  const int64_t down = across - 1;
  const Axes outer = axis_range(0, down);
  const int64_t side = map.side;
  const Size bands = ceil_div(output.dims[down], side);
  KernelWriter k(program);
  k.parallel_vectors(
      length(output.walk(outer)) * bands, ceil_div(output.dims[across], side),
      side * (map.work.cost() + 6), [&](const Expr& line, const Expr& square) {
        const Expr matrix = line / bands;
        const Span top = tile_at(line % bands, side, output.dims[down]);
        const Span left = tile_at(square, side, output.dims[across]);
        const auto at = [&](int64_t row, int64_t column) {
          return Place{{{outer, matrix}, {{down}, top[row]}, {{across}, left[column]}}, down, side};
        };
        std::vector<Expr> columns(side);
        for (int64_t i = 0; i < side; ++i)
          columns[i] = cast(map.work.evaluate(k, at(0, i), {}), output.dtype);
        const std::vector<Expr> rows = transpose_square(columns);
        for (int64_t i = 0; i < side; ++i) {
          k.when(k.owns(top, i),
                 [&] { k.store_own(at(i, 0).in(k, output), rows[i], k.foreign_cells(left)); });
        }
      });
  k.launch(concat(map.name, " ", shape_name(output.dims)));
}

}  // namespace graft::kernelgen
