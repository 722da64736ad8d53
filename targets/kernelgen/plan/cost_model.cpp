#include "kernelgen/plan/cost_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "kernelgen/plan/gpu_knobs.hpp"

namespace graft::kernelgen {
namespace {

// Per core, and typical of current processors.
constexpr double kLoadsPerCycle = 2;
constexpr double kMultiplyAddLatency = 4;
constexpr double kL2BytesPerCycle = 24;

// More rows than this, a power of two apart, evict each other from an 8-way cache.
constexpr int64_t kMostRows = 8;
constexpr int64_t kMostVectors = 8;

std::vector<TileShape> usual_tiles(const Machine& machine, const ProductSize& size) {
  return possible_tiles(machine, size, machine.lanes(size.dtype), kMostRows);
}

int64_t row_bytes(const ProductSize& size) {
  return std::max<int64_t>(1, size.depth) * byte_width(size.dtype);
}

// Larger ones would fit the second level, but the first rows would wait for each of them in turn.
bool do_weights_stay(const Machine& machine, const ProductSize& size) {
  return row_bytes(size) * size.columns <= machine.l1_bytes;
}

// Weights that stay in the cache serve a few rows at a time, and the output is written in order.
// Otherwise the rows stay, as many as fit, and the weights stream past them. Very large weights
// cost more to read again than rows do to fetch from the third level.
int64_t most_block_tiles(const Machine& machine, const ProductSize& size, TileShape tile) {
  const bool weights_stay = do_weights_stay(machine, size);
  int64_t room = weights_stay ? 8 << 10 : machine.l2_bytes / 3;
  if (row_bytes(size) * size.columns > 2 * machine.l2_bytes) room = 4 * machine.l2_bytes;
  return std::max<int64_t>(weights_stay ? 2 : 7, room / (row_bytes(size) * tile.rows));
}

// The tiles from which on threads should split the rows, since whole panels would leave some idle.
std::optional<int64_t> tiles_to_even_out(const Machine& machine, int64_t panels) {
  constexpr int64_t kTilesEach = 8;  // With fewer, reading a panel twice costs more.
  if (25 * (round_up(panels, machine.threads) - panels) < panels) return std::nullopt;
  return kTilesEach * machine.threads;
}

}  // namespace

std::vector<TileShape> possible_tiles(const Machine& machine, const ProductSize& size,
                                      int64_t widest, int64_t most_rows) {
  const int64_t lanes =
      std::min(widest, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size.columns))));
  std::vector<TileShape> tiles;
  for (int64_t vectors = 1; vectors <= std::min(kMostVectors, ceil_div(size.columns, lanes));
       ++vectors) {
    for (int64_t rows = 1; rows <= std::min(size.rows, most_rows); ++rows) {
      if (size.registers.with_sums(rows, vectors) <= machine.vector_registers)
        tiles.push_back({rows, std::min(vectors * lanes, size.columns), lanes});
    }
  }
  return tiles;
}

double tile_cycles(const Machine& machine, TileShape tile, int64_t depth, DType dtype) {
  const double vectors = real(tile.vectors());
  // Hardware that does one wide multiply-add in a cycle does two narrow ones.
  const int64_t rate = tile.lanes < machine.lanes(dtype) ? 2 : machine.multiply_adds_per_cycle;
  const double loads = real(tile.rows) + vectors;
  const double step =
      std::max({real(tile.rows) * vectors / real(rate), loads / kLoadsPerCycle, kMultiplyAddLatency,
                real(tile.pitch() * byte_width(dtype)) / kL2BytesPerCycle});
  // Overlap is never perfect, so among tiles at the peak the one with the fewest loads wins.
  return real(depth) * (step + 0.12 * loads) + 2 * real(tile.rows) * vectors / real(rate) + 30;
}

Cheapest<TileShape> cheapest_tile(const Machine& machine, const ProductSize& size) {
  std::vector<TileShape> shapes = usual_tiles(machine, size);
  if (size.shared_panels) {
    shapes = possible_tiles(machine, size, size.shared_panels->lanes, kMostRows);
    std::erase_if(shapes, [&](TileShape tile) { return !size.suits(tile); });
  }
  // Half vectors waste fewer lanes on widths such as 24 and 40.
  if (machine.multiply_adds_per_cycle == 1 && !size.shared_panels)
    std::ranges::copy(possible_tiles(machine, size, machine.lanes(size.dtype) / 2, kMostRows),
                      std::back_inserter(shapes));
  Cheapest<TileShape> best;
  for (const TileShape tile : shapes) best.consider(tile, product_cycles(machine, size, tile));
  return best;
}

double product_cycles(const Machine& machine, const ProductSize& size, TileShape tile) {
  const int64_t tiles =
      size.batch * ceil_div(size.rows, tile.rows) * ceil_div(size.columns, tile.columns);
  const double addressing = size.row_run % tile.rows == 0 ? 0 : 6 * real(tile.rows);
  const int64_t panel_bytes = size.depth * tile.columns * byte_width(size.dtype);
  // A panel has to stay in the cache while the rows pass.
  const double spill =
      panel_bytes * 3 > machine.l2_bytes * 2 ? real(panel_bytes) / kL3BytesPerCycle / 8 : 0;
  const double whole = tile_cycles(machine, tile, size.depth, size.dtype);
  TileShape last = tile;
  if (size.trims_last_panel) last.columns -= tile.repeated_columns(size.columns);
  const double saved = (whole - tile_cycles(machine, last, size.depth, size.dtype)) /
                       real(ceil_div(size.columns, tile.columns));
  return real(ceil_div(tiles, machine.threads)) * (whole - saved + addressing + spill);
}

ContractionKnobs choose_contraction(const Machine& machine, const ProductSize& size) {
  if (machine.is_gpu()) return choose_gpu_contraction(machine, size);
  const TileShape tile = cheapest_tile(machine, size).knobs.value();
  const int64_t tiles = ceil_div(size.rows, tile.rows);
  const int64_t panels = ceil_div(size.columns, tile.columns);
  int64_t blocks = ceil_div(tiles, most_block_tiles(machine, size, tile));
  if (machine.threads > 1) {
    // Threads that split the rows find them in their own cache; that pays while rows outweigh
    // weights.
    if (blocks > 1 || size.rows > size.columns ||
        tiles >= tiles_to_even_out(machine, size.batch * panels).value_or(INT64_MAX))
      blocks = round_up(blocks, machine.threads);
    while (blocks < tiles && size.batch * blocks * panels < 4 * machine.threads) blocks *= 2;
  }
  // A single tile reads each weight once and in order, which the processor foresees by itself.
  return {tile, ceil_div(tiles, std::min(blocks, tiles)),
          !do_weights_stay(machine, size) && tiles > 1};
}

Size choose_open_blocks(const Machine& machine, const ProductSize& typical, TileShape tile,
                        const Size& batch, const Size& rows, const Size& columns) {
  Size needed = ceil_div(rows, tile.rows * most_block_tiles(machine, typical, tile));
  if (machine.threads == 1) return needed;
  const Size for_threads = ceil_div(4 * machine.threads, batch * ceil_div(columns, tile.columns));
  Size blocks = larger(larger(needed, for_threads), 1 + is_less(columns, rows));
  if (const auto tiles = tiles_to_even_out(machine, ceil_div(columns, tile.columns).typical());
      tiles && batch == 1)
    blocks = larger(blocks, 1 + is_less(*tiles * tile.rows - 1, rows));
  return larger(smaller(round_up(blocks, machine.threads), (blocks - 1) * machine.threads), 1);
}

AttentionKnobs choose_attention(const Machine& machine, const AttentionSize& size) {
  const auto cycles = [&](TileShape tile, int64_t depth) {
    return tile_cycles(machine, tile, depth, DType::f32);
  };
  Cheapest<AttentionKnobs> best;
  for (const TileShape scores : usual_tiles(machine, {1, size.queries, size.keys, size.depth})) {
    const int64_t rest = size.keys % scores.columns;
    const double score_cycles =
        real(size.keys / scores.columns) * cycles(scores, size.depth) +
        (rest > 0 ? cycles({scores.rows, rest, scores.lanes}, size.depth) : 0);
    for (const TileShape values :
         usual_tiles(machine, {1, size.queries, size.value_width, size.keys})) {
      if (values.rows != scores.rows) continue;
      const double value_cycles =
          real(ceil_div(size.value_width, values.columns)) * cycles(values, size.keys);
      best.consider({scores, values},
                    real(ceil_div(size.queries, scores.rows)) * (score_cycles + value_cycles));
    }
  }
  return best.knobs.value();
}

Size choose_strips(const Machine& machine, const Size& images, const Size& rows, int64_t panels) {
  constexpr int64_t kLeastRows = 7;
  if (machine.threads == 1) return 1;
  // Two tasks for each thread leave something for one that is done early.
  const Size wanted = ceil_div(machine.threads, images) * (panels == 1 ? 2 : 1);
  return larger(smaller(rows / kLeastRows, wanted), 1);
}

int64_t choose_row_pitch(int64_t extent, DType dtype) {
  const int64_t line = kCacheLine / byte_width(dtype);
  // Rows that start on a cache line spare vectors from straddling two.
  const int64_t aligned = round_up(extent, line);

  return aligned - extent > extent / 8 ? extent : aligned;
}

int64_t choose_window_run(const Machine& machine, const Size& width, int64_t taps,
                          int64_t group_width) {
  // A longer run would repeat more cells at the end of an open row.
  constexpr int64_t kOpenRun = 7;
  if (machine.is_gpu()) return choose_gpu_window_run(width.typical());
  // Each cell of a group is kept in a register too, from which its members are spread.
  const int64_t most =
      std::clamp<int64_t>(machine.vector_registers - taps - 3, 2, 14) / (group_width > 1 ? 2 : 1);
  if (!width.is_fixed()) return std::min({most, kOpenRun, width.highest()});
  return ceil_div(width.number(), ceil_div(width.number(), most));
}

}  // namespace graft::kernelgen
