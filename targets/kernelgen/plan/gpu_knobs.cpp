#include "kernelgen/plan/gpu_knobs.hpp"

#include <array>
#include <bit>
#include <cmath>

namespace graft::kernelgen {
namespace {

constexpr int64_t kLanes = 4;
constexpr int64_t kWarp = 32;
// With fewer, a staged slice is used too seldom to pay for its barriers.
constexpr int64_t kLeastStagedRows = 16;
constexpr int64_t kLeastStagedColumns = 16;
constexpr int64_t kLeastSplitDepth = 32;
// One worker adds up the splits' sums, one after the other.
constexpr int64_t kMostSplits = 64;
constexpr int64_t kTeamWorkers = 64;
constexpr int64_t kMostHeadWidth = 512;

int64_t power_below(int64_t n) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(n, 1))));
}

int64_t compute_units(const Machine& machine) {
  return ceil_div(machine.threads, kThreadsPerComputeUnit);
}

int64_t tile_count(const ProductSize& size, TileShape tile) {
  return size.batch * ceil_div(size.rows, tile.rows) * ceil_div(size.columns, tile.columns);
}

// One tile for each thread: up to 4 rows by 2 vectors, which fits a phone's registers.
ContractionKnobs in_registers(const Machine& machine, const ProductSize& size) {
  const int64_t lanes = std::min<int64_t>(machine.lanes(size.dtype),
                                          std::bit_ceil(static_cast<uint64_t>(size.columns)));
  // Sharing out the depth gains threads, and keeps the reuse that a smaller tile would lose.
  TileShape tile{std::min<int64_t>(4, size.rows), std::min(lanes, size.columns), lanes};
  const int64_t splits = choose_splits(machine, tile_count(size, tile), size.depth / (2 * kLanes),
                                       tile.rows * lanes * byte_width(size.dtype));
  if (splits > 1) return {.tile = tile, .tiles_per_block = 1, .splits = splits};
  for (const auto& [rows, vectors] : {std::pair{4, 2}, {4, 1}, {2, 1}, {1, 1}}) {
    tile = {std::min<int64_t>(rows, size.rows), std::min(vectors * lanes, size.columns), lanes};
    if (tile_count(size, tile) >= machine.threads) break;
  }
  return {tile, 1, false};
}

// The width of equal panels of whole vectors, none wider than `most` or than the columns.
int64_t even_panel_width(int64_t columns, int64_t most) {
  const int64_t panels = ceil_div(columns, std::min(most, columns / kLanes * kLanes));
  return round_up(ceil_div(columns, panels), kLanes);
}

// A staged schedule before it is fitted to a product and a machine.
struct Outline {
  int64_t rows;
  int64_t columns;
  int64_t own_rows;
  int64_t own_depth;
  int64_t workers;
};

constexpr std::array<Outline, 8> kOutlines{{{128, 64, 8, 16, 256},
                                            {64, 64, 4, 16, 256},
                                            {32, 64, 4, 16, 256},
                                            {32, 32, 4, 16, 256},
                                            {16, 32, 4, 16, 256},
                                            {16, 16, 4, 16, 256},
                                            {8, 16, 4, 16, 256},
                                            {8, 8, 4, 16, 256}}};

// The workers that the tile leaves idle share out the depth.
std::optional<ContractionKnobs> fitted(const Machine& machine, const ProductSize& size,
                                       const Outline& outline) {
  const int64_t own_rows = std::min(outline.own_rows, size.rows);
  const TileShape tile{std::min(outline.rows, round_up(size.rows, own_rows)),
                       even_panel_width(size.columns, outline.columns), kLanes};
  Staging staging{own_rows, 1, kLanes, 1};
  staging.splits = std::clamp<int64_t>(
      std::min(outline.workers, machine.most_workers) / staged_workers(tile, staging), 1,
      std::min(kMostSplits, ceil_div(size.depth, kLanes)));
  // Equal slices, so that the last is not mostly zeros.
  for (int64_t most = outline.own_depth; most >= kLanes; most /= 2) {
    const int64_t slices = ceil_div(size.depth, most * staging.splits);
    staging.depth = round_up(ceil_div(size.depth, slices * staging.splits), kLanes);
    if (fits_group(machine, tile, staging)) return ContractionKnobs{tile, 1, false, staging};
  }
  return std::nullopt;
}

// Of the busiest compute unit. Its groups hide each other's waits for memory, and share its
// arithmetic and its bandwidth.
double staged_cycles(const Machine& machine, const ProductSize& size,
                     const ContractionKnobs& knobs) {
  constexpr double kLatency = 500;
  constexpr double kElementsPerCycle = 12;
  constexpr double kCyclesPerSharedLoad = 3;
  const TileShape tile = knobs.tile;
  const Staging own = knobs.staging.value();
  const int64_t workers = staged_workers(tile, own);
  const int64_t groups = ceil_div(tile_count(size, tile), compute_units(machine));
  const int64_t slices = ceil_div(size.depth, own.depth * own.splits);
  const double warps = real(ceil_div(workers, kWarp));
  const double step =
      std::max(real(own.rows), (real(own.rows) / kLanes + 1) * kCyclesPerSharedLoad);
  const double slice =
      warps * real(own.depth) * step +
      real((tile.rows + tile.columns) * own.depth * own.splits) / kElementsPerCycle;
  const double ending = warps * real(own.rows) * 4 * kCyclesPerSharedLoad;
  const double busy = real(groups) * (real(slices) * slice + ending);
  const double waiting = real(ceil_div(groups * workers, kThreadsPerComputeUnit)) *
                         (real(slices + 1) * kLatency + real(own.splits) * 8);
  return std::hypot(busy, waiting);
}

std::optional<ContractionKnobs> staged(const Machine& machine, const ProductSize& size) {
  if (byte_width(size.dtype) != 4 || size.has_open_columns || size.rows == 0 ||
      size.columns < kLanes || size.depth == 0 || machine.most_workers < kWarp)
    return std::nullopt;
  std::optional<ContractionKnobs> best;
  for (const Outline& outline : kOutlines) {
    const std::optional<ContractionKnobs> knobs = fitted(machine, size, outline);
    if (knobs &&
        (!best || staged_cycles(machine, size, *knobs) < staged_cycles(machine, size, *best)))
      best = knobs;
  }
  return best;
}

}  // namespace

ContractionKnobs choose_gpu_contraction(const Machine& machine, const ProductSize& size) {
  const ContractionKnobs plain = in_registers(machine, size);
  const bool has_reuse = size.rows >= kLeastStagedRows && size.columns >= kLeastStagedColumns;
  const bool lacks_threads =
      size.depth >= kLeastSplitDepth && tile_count(size, plain.tile) < machine.threads;
  if (machine.style != Style::desktop_gpu || !(has_reuse || lacks_threads)) return plain;
  return staged(machine, size).value_or(plain);
}

int64_t staged_workers(TileShape tile, const Staging& staging) {
  return tile.rows / staging.rows * (tile.vectors() / staging.vectors) * staging.splits;
}

// The splits' sums take the place of the last slice.
int64_t staged_elements(TileShape tile, const Staging& staging) {
  const int64_t slice = (tile.rows + tile.columns) * (staging.depth * staging.splits + tile.lanes);
  return std::max(slice, staging.splits == 1 ? 0 : staging.splits * tile.rows * tile.columns);
}

bool fits_group(const Machine& machine, TileShape tile, const Staging& staging) {
  return staged_workers(tile, staging) <= machine.most_workers &&
         staged_elements(tile, staging) * byte_width(DType::f32) <= machine.shared_bytes;
}

int64_t choose_splits(const Machine& machine, int64_t tiles, int64_t steps, int64_t tile_bytes) {
  const int64_t workers =
      std::min({machine.threads / std::max<int64_t>(1, tiles), steps, kMostSplits,
                machine.most_workers, machine.shared_bytes / std::max<int64_t>(1, tile_bytes)});
  return workers < 4 ? 1 : power_below(workers);
}

int64_t choose_gpu_window_run(int64_t width) {
  return width % 4 == 0 ? 4 : std::min<int64_t>(width, 2);
}

SharedStrips choose_shared_strips(const Machine& machine, const Sliding& work) {
  constexpr int64_t kAmpleRows = 4;  // With fewer, much of a strip is made twice.
  constexpr int64_t kMostWorkers = 128;
  // More would keep a compute unit to one or two groups.
  const int64_t room = std::min<int64_t>(machine.shared_bytes, 16 << 10);
  const Sizes& output = work.epilogue.output().dims;
  const int64_t channels = output[1].number();
  const int64_t height = output[3].number();
  const int64_t width = work.input.dims[Sliding::kWidthAxis].number();
  const auto rows_within = [&](int64_t bytes, int64_t columns) {
    const int64_t lines = bytes / (width * columns * byte_width(DType::f32));
    return lines < work.lines_for(1) ? 0
                                     : 1 + ((lines - work.lines_for(1)) / work.window.strides[1]);
  };
  const int64_t ample = std::min(kAmpleRows, height);
  const int64_t columns = rows_within(room, 2 * kLanes) >= ample ? 2 * kLanes : kLanes;
  const TileShape tile{std::min<int64_t>(4, width), std::min(columns, channels), kLanes};
  const int64_t most_rows = std::max(rows_within(room, columns),
                                     std::min(ample, rows_within(machine.shared_bytes, columns)));
  const int64_t for_threads = ceil_div(
      machine.threads, kMostWorkers * output[0].typical() * ceil_div(channels, tile.columns));
  const int64_t rows = ceil_div(
      height, std::max(ceil_div(height, most_rows), std::min(for_threads, height / ample)));
  const int64_t tiles = work.lines_for(rows) * ceil_div(width, tile.rows);
  return {
      tile, ceil_div(height, rows),
      power_below(std::min({kMostWorkers, machine.most_workers, std::max(kWarp, 2 * tiles - 1)}))};
}

bool suits_attention_team(const Machine& machine, int64_t width) {
  return width <= kMostHeadWidth &&
         AttentionTeam{1, 1, kTeamWorkers}.shared_elements(width) * byte_width(DType::f32) <=
             machine.shared_bytes;
}

AttentionTeam choose_attention_team(const Machine& machine, int64_t heads,
                                    const AttentionSize& size) {
  // Each key that is loaded serves so many rows.
  constexpr int64_t kMostRows = 16;
  constexpr int64_t kAmpleRows = 4;
  AttentionTeam team{.rows = power_below(std::min(kMostRows, 2 * size.queries - 1)),
                     .workers = power_below(std::min(kTeamWorkers, machine.most_workers))};
  const int64_t vectors = ceil_div(size.value_width, kLanes);
  const auto is_too_large = [&] {
    return team.shared_elements(size.depth) * byte_width(DType::f32) > machine.shared_bytes ||
           team.rows * vectors > 2 * kAmpleRows * team.workers ||
           (team.rows > kAmpleRows &&
            heads * ceil_div(size.queries, team.rows) * team.workers < machine.threads);
  };
  while (team.rows > 1 && is_too_large()) team.rows /= 2;
  team.own_rows =
      power_below(std::min({kAmpleRows, team.rows, team.rows * vectors / team.workers}));
  return team;
}

double gpu_kernel_cycles(const Machine& machine, double multiply_adds, double bytes) {
  // What kernels reach on a compute unit, on phones and on desktops alike.
  constexpr double kMultiplyAddsPerCycle = 64;
  constexpr double kBytesPerCycle = 12;
  constexpr double kLaunchCycles = 5000;
  return kLaunchCycles + (std::max(multiply_adds / kMultiplyAddsPerCycle, bytes / kBytesPerCycle) /
                          real(compute_units(machine)));
}

int64_t choose_line_workers(const Machine& machine, int64_t lines, int64_t extent) {
  // Neighbouring threads of a desktop GPU should read neighbouring memory, however many lines.
  const int64_t least = machine.style == Style::desktop_gpu ? kWarp : 1;
  const int64_t wanted = std::max(least, ceil_div(machine.threads, std::max<int64_t>(1, lines)));
  const int64_t workers = std::min({wanted, extent / (2 * kLanes), machine.most_workers});
  return workers < 4 ? 1 : power_below(workers);
}

int64_t choose_column_workers(const Machine& machine, int64_t vectors, int64_t extent) {
  // A short last vector has an exchange of its own.
  constexpr int64_t kWidestVector = 2 * kLanes * sizeof(double);
  const int64_t workers = std::min({machine.threads / std::max<int64_t>(1, vectors), extent / 2,
                                    machine.most_workers, machine.shared_bytes / kWidestVector});
  return workers < 4 ? 1 : power_below(workers);
}

}  // namespace graft::kernelgen
