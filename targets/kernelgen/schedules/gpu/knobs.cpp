#include "kernelgen/schedules/gpu/knobs.hpp"

#include <array>
#include <bit>

namespace graft::kernelgen {
namespace {

constexpr int64_t kLanes = 4;
// With fewer, a staged slice is used too seldom to pay for its barriers.
constexpr int64_t kLeastStagedRows = 16;
constexpr int64_t kLeastStagedColumns = 16;
constexpr int64_t kStagedDepth = 16;

int64_t tile_count(const ProductSize& size, TileShape tile) {
  return size.batch * ceil_div(size.rows, tile.rows) * ceil_div(size.columns, tile.columns);
}

// One tile for each thread: up to 4 rows by 2 vectors, which fits a phone's registers.
ContractionKnobs in_registers(const Machine& machine, const ProductSize& size) {
  const int64_t lanes = std::min<int64_t>(machine.lanes(size.dtype),
                                          std::bit_ceil(static_cast<uint64_t>(size.columns)));
  TileShape tile{};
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

std::optional<ContractionKnobs> staged(const Machine& machine, const ProductSize& size) {
  if (size.dtype != DType::f32 || size.has_open_columns || size.rows < kLeastStagedRows ||
      size.columns < kLeastStagedColumns || size.depth == 0)
    return std::nullopt;
  std::optional<ContractionKnobs> knobs;
  // From the largest tile down, until there are enough threads.
  for (const auto& [rows, columns, own_rows] :
       {std::array<int64_t, 3>{128, 64, 8}, {64, 64, 4}, {32, 32, 4}, {16, 32, 2}, {16, 16, 2}}) {
    const TileShape tile{std::min(rows, round_up(size.rows, own_rows)),
                         even_panel_width(size.columns, columns), kLanes};
    const Staging staging{own_rows, 1, std::min(kStagedDepth, round_up(size.depth, kLanes))};
    const int64_t workers = tile.rows / own_rows * tile.vectors();
    const int64_t bytes = (tile.rows + tile.columns) * (staging.depth + kLanes) * 4;
    if (workers > machine.most_workers || bytes > machine.shared_bytes) continue;
    knobs = {tile, 1, false, staging};
    if (tile_count(size, tile) * workers >= machine.threads) break;
  }
  return knobs;
}

}  // namespace

ContractionKnobs choose_gpu_contraction(const Machine& machine, const ProductSize& size) {
  if (machine.style == Style::desktop_gpu) {
    if (const auto knobs = staged(machine, size)) return *knobs;
  }
  return in_registers(machine, size);
}

int64_t choose_gpu_window_run(int64_t width) {
  return width % 4 == 0 ? 4 : std::min<int64_t>(width, 2);
}

int64_t choose_line_workers(const Machine& machine, int64_t lines, int64_t extent) {
  // Neighbouring threads of a desktop GPU should read neighbouring memory, however many lines.
  const int64_t least = machine.style == Style::desktop_gpu ? 32 : 1;
  const int64_t wanted = std::max(least, ceil_div(machine.threads, std::max<int64_t>(1, lines)));
  const int64_t workers = std::min({wanted, extent / (2 * kLanes), machine.most_workers});
  return workers < 4 ? 1 : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(workers)));
}

}  // namespace graft::kernelgen
