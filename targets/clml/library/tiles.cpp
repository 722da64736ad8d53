#include "clml/library/tiles.hpp"

#include <algorithm>
#include <cmath>

namespace graft::clml {
namespace {

// Fetching a weight takes as long as multiplying it with so many rows.
constexpr int64_t kRowsOfFetch = 8;

using TileShapes = std::vector<std::pair<int64_t, int64_t>>;

// Rows and vectors.
TileShapes shapes_for(const Tiles& tiles) {
  if (!tiles.suit_cpu) return {{4, 2}, {4, 1}, {1, 1}};
  if (tiles.registers < 32) return {{6, 2}, {4, 3}, {8, 1}, {1, 4}};
  return {{6, 4}, {8, 3}, {7, 3}, {8, 2}, {8, 1}, {1, 4}};
}

// Weights that stay in the first cache serve a few rows at a time. Otherwise the rows stay, as many
// as fit, and the weights stream past them. Very large ones cost more to read again than rows do.
int64_t choose_blocks(const Tiles& device, const ProductShape& shape, Tile tile) {
  const int64_t tiles = divide_up(shape.rows, tile.rows);
  if (!device.suit_cpu) return tiles;
  const int64_t weights = shape.depth * shape.filters;
  const int64_t room = weights <= kFirstCache        ? kFirstCache / 2
                       : weights <= 2 * kSecondCache ? kSecondCache / 3
                                                     : 4 * kSecondCache;
  const int64_t most_tiles = std::max<int64_t>(7, room / (shape.depth * tile.rows));
  int64_t blocks = divide_up(tiles, most_tiles);
  const int64_t panels = shape.groups * divide_up(shape.filters, tile.columns);
  // Threads that split the rows find them in their own cache, and end together.
  if (blocks > 1 || shape.rows > shape.filters ||
      (tiles >= 8 * device.threads && weights <= 8 * kSecondCache) ||
      (panels % device.threads != 0 && tiles >= 4 * device.threads))
    blocks = round_up(blocks, device.threads);
  return std::min(blocks, tiles);
}

}  // namespace

Tile choose_tile(const Builder& b, const ProductShape& shape) {
  const Tiles& device = b.tiles();
  Tile best{};
  double least = HUGE_VAL;
  for (const auto& [rows, vectors] : shapes_for(device)) {
    const int64_t columns = vectors * device.lanes;
    const int64_t filters = shape.groups * round_up(shape.filters, columns);
    if (vectors > 1 && !b.fits(filters * shape.depth)) continue;
    // A step takes two multiply-adds or two loads in a cycle, and waits for the one before.
    const double step =
        static_cast<double>(std::max({rows * vectors, rows + vectors, int64_t{8}})) / 2 +
        0.12 * static_cast<double>(rows + vectors);
    const int64_t tiles = divide_up(shape.rows, rows) * (filters / columns);
    const double cycles = step * static_cast<double>(std::max(tiles, device.threads));
    if (cycles < least) std::tie(best, least) = std::pair(Tile{rows, vectors, columns}, cycles);
  }
  return best;
}

void launch_product(Builder& b, const ProductShape& shape, Tile tile, const Cells& x,
                    cl_mem weights, const Matrix& y, const Arguments& epilogue) {
  const int64_t blocks = choose_blocks(b.tiles(), shape, tile);
  // A lone tile reads each weight once and in order, which a processor foresees by itself.
  const int64_t streams = shape.depth * shape.filters > kFirstCache && shape.rows > tile.rows;
  b.launch(
      {"product", tile.macros(x.factors.has_value())},
      blocks * shape.groups * divide_up(shape.filters, tile.columns),
      Arguments{x.start, y.start, x.factors.value_or(x.start), weights, shape.rows, shape.groups,
                shape.filters, y.pitch, blocks, streams} +
          x.arguments(b, shape.depth) + epilogue,
      b.items_for(shape.groups * shape.depth * shape.filters * std::max(shape.rows, kRowsOfFetch)));
}

Arguments Cells::arguments(Builder& b, int64_t depth) const {
  const int64_t runs = std::ssize(offsets);
  return {b.upload(offsets), runs, depth / runs, size,
          four(steps[0], steps[1], steps[2], steps[3])};
}

}  // namespace graft::clml
