#include "kernelgen/plan/winograd_cost.hpp"

#include <algorithm>
#include <cmath>

#include "kernelgen/plan/gpu_knobs.hpp"

namespace graft::kernelgen {
namespace {

// Winograd's algorithm is less accurate, so it has to win clearly.
constexpr double kDirectsAdvantage = 0.9;
// The errors of two axes multiply.
constexpr int64_t kMostPointsOfSide = 7;
constexpr int64_t kMostPointsOfLine = 8;
// More would not stay in the cache, and would be slow to compile.
constexpr int64_t kMostPlanes = 128;
// Its rows lie side by side in scratch space, and so do not evict each other.
constexpr int64_t kMostPatchesInTile = 9;
// From another core's cache, with no prefetching.
constexpr double kSharedBytesPerCycle = 1.5;

double weight_bytes_per_cycle(const Machine& machine) {
  return machine.has_near_weights ? kL3BytesPerCycle : kMemoryBytesPerCycle;
}

double fetch_cycles(const Machine& machine, const WinogradSize& size, double planes) {
  return planes * real(size.groups * size.channels * size.filters * 4) /
         weight_bytes_per_cycle(machine) / real(machine.threads);
}

// For each vector on each plane. Longer transforms take more for each point, and then spill.
double transform_cycles(const Machine& machine, const WinogradPatch& patch) {
  const int64_t points_down = patch.planes / patch.points_across;
  const int64_t longest =
      std::min(std::max(points_down, patch.points_across), patch.down.most_points);
  return 0.85 * real(longest) + (patch.planes > machine.vector_registers + 8 ? 1.5 : 0);
}

int64_t stored_planes(const WinogradSize& size, const WinogradKnobs& knobs) {
  return knobs.chunk ? size.taps() : knobs.patch.planes;
}

// Of one tile on all planes, whose filters it makes itself.
double cycles_from_taps(const Machine& machine, const WinogradSize& size,
                        const WinogradKnobs& knobs) {
  // Both the loads and the multiply-adds are at their limits, and hold each other up.
  constexpr double kContention = 1.5;
  const double points = real(knobs.patch.points_across);
  const double sums = real(knobs.tile.rows) * points;
  const double work = sums + points + real(size.taps() - size.across.taps) * 0.7;
  const double step = kContention * work / real(machine.multiply_adds_per_cycle);
  return real(knobs.patch.planes) / points *
         (real(size.channels) * step + real(size.channels / *knobs.chunk) * (2 * sums + 30));
}

// The largest that leaves room in the first-level cache.
int64_t choose_chunk(const Machine& machine, const WinogradSize& size) {
  const Dims chunks = chunks_for(size);
  const auto above = std::ranges::upper_bound(
      chunks, machine.l1_bytes * 2 / 3 / (size.taps() * machine.vector_bytes));
  return above == chunks.begin() ? chunks.front() : above[-1];
}

}  // namespace

std::vector<WinogradPatch> patches_for(const WinogradSize& size) {
  using Shapes = std::vector<std::pair<int64_t, int64_t>>;
  const bool is_line = size.down.taps <= size.down.stride || size.across.taps <= size.across.stride;
  const int64_t most = is_line ? kMostPointsOfLine : kMostPointsOfSide;
  const auto form_of = [&](const WinogradSize::Axis& axis, int64_t outputs) {
    return WinogradForm{axis.taps <= axis.stride ? 1 : outputs, axis.taps, axis.stride, most};
  };
  std::vector<WinogradPatch> patches;
  for (const auto& [height, width] :
       is_line ? Shapes{{2, 2}, {3, 3}, {4, 4}, {5, 5}, {6, 6}}
               : Shapes{{2, 2}, {2, 4}, {3, 3}, {3, 4}, {4, 4}, {4, 5}, {5, 5}}) {
    WinogradPatch patch{form_of(size.down, height), form_of(size.across, width)};
    patch.points_across = WinogradTransform(patch.across).points();
    patch.planes = WinogradTransform(patch.down).points() * patch.points_across;
    if (patch.planes <= kMostPlanes) patches.push_back(patch);
  }
  return patches;
}

Dims chunks_for(const WinogradSize& size) {
  Dims chunks;
  for (int64_t chunk = 8; chunk <= std::min<int64_t>(size.channels, 128); ++chunk) {
    if (size.channels % chunk == 0) chunks.push_back(chunk);
  }
  return chunks;
}

bool suits_taps(const Machine& machine, const WinogradSize& size, const WinogradPatch& patch,
                TileShape tile) {
  constexpr int64_t kSpareRegisters = 4;
  return tile.vectors() == 1 && !chunks_for(size).empty() &&
         tile.rows * patch.points_across + size.across.taps + kSpareRegisters <=
             machine.vector_registers;
}

double winograd_cycles(const Machine& machine, const WinogradSize& size,
                       const WinogradKnobs& knobs) {
  const int64_t planes = knobs.patch.planes;
  const int64_t block_tiles =
      ceil_div(ceil_div(size.patches(knobs.patch), knobs.tile.rows), knobs.blocks);
  const int64_t block_patches = block_tiles * knobs.tile.rows;
  const int64_t panels = ceil_div(size.filters, knobs.tile.columns);
  const int64_t lanes = machine.lanes(DType::f32);

  const double input_bytes = real(planes * block_patches * size.channels * 4);
  const double product_bytes = real(planes * block_patches * knobs.tile.columns * 4);
  const double panel_bytes =
      real(stored_planes(size, knobs) * size.channels * knobs.tile.pitch() * 4);
  const double cache = 0.8 * real(machine.l2_bytes);
  const double own_bytes = input_bytes + product_bytes;
  const bool weights_stay = own_bytes + panel_bytes * real(panels) <= cache;
  // Weights that stream through the cache push out some of what else is there.
  const double missed = weights_stay ? 0 : std::clamp(own_bytes / cache - 0.5, 0.0, 1.0);

  const double products =
      real(block_tiles) *
      (knobs.chunk ? cycles_from_taps(machine, size, knobs)
                   : real(planes) * tile_cycles(machine, knobs.tile, size.channels, DType::f32));
  const double rereads =
      (weights_stay ? 0 : panel_bytes) + missed * (input_bytes + 2 * product_bytes);
  const auto transform = [&](int64_t count) {
    return real(planes * block_patches * ceil_div(count, lanes)) *
           transform_cycles(machine, knobs.patch);
  };
  const double panel = products + 0.3 * rereads / kL3BytesPerCycle + transform(knobs.tile.columns);

  const int64_t parts = size.groups * knobs.filter_parts;
  const int64_t turns = ceil_div(knobs.blocks * parts, machine.threads);
  const int64_t own_panels = ceil_div(panels, knobs.filter_parts);
  // The first time round, weights come from memory. Threads that need the same panel at the same
  // time find in the third level what the others have fetched.
  const double own_share = 1 / real(std::clamp<int64_t>(machine.threads / parts, 1, knobs.blocks));
  const double fetch = panel_bytes * (own_share / weight_bytes_per_cycle(machine) +
                                      (1 - own_share) / kL3BytesPerCycle);
  const double cold =
      real(own_panels * std::min(turns, parts)) * std::max(0.0, fetch - 0.8 * products);
  // Threads that split the filters each read the whole input, of which others have written most.
  const double shared = real(size.pixels() * size.channels * 4) / real(knobs.blocks) *
                        (1 - 1 / real(knobs.filter_parts)) / kSharedBytesPerCycle;
  return real(turns) * (shared + transform(size.channels) + real(own_panels) * panel) + cold;
}

std::optional<WinogradKnobs> choose_winograd(const Machine& machine, const WinogradSize& size,
                                             const WinogradPatch& patch, bool keeps_taps) {
  Cheapest<WinogradKnobs> best;
  const int64_t patches = size.patches(patch);
  for (const TileShape tile : possible_tiles(machine, {1, patches, size.filters, size.channels},
                                             machine.lanes(DType::f32), kMostPatchesInTile)) {
    WinogradKnobs knobs{patch, tile};
    if (keeps_taps && !suits_taps(machine, size, patch, tile)) continue;
    if (keeps_taps) knobs.chunk = choose_chunk(machine, size);
    const int64_t tiles = ceil_div(patches, tile.rows);
    const int64_t most_parts =
        std::min(ceil_div(size.filters, tile.columns), ceil_div(machine.threads, size.groups));
    for (int64_t per_block = std::min<int64_t>(tiles, 16); per_block > 0; --per_block) {
      knobs.blocks = ceil_div(tiles, per_block);
      for (const int64_t parts : {int64_t{1}, ceil_div(most_parts, knobs.blocks), most_parts}) {
        knobs.filter_parts = parts;
        best.consider(knobs, winograd_cycles(machine, size, knobs));
      }
    }
  }
  return best.knobs;
}

double direct_cycles(const Machine& machine, const WinogradSize& size, double taps) {
  const ProductSize product{size.groups, size.pixels(), size.filters,
                            std::llround(taps * real(size.channels))};
  return kDirectsAdvantage *
         std::max(fetch_cycles(machine, size, taps), cheapest_tile(machine, product).cycles);
}

int64_t most_patches(const Machine& machine, const WinogradSize& size, const WinogradPatch& patch) {
  constexpr int64_t kMostPlanesOfThread = 36;  // It has a vector of each in registers.
  const int64_t bytes = patch.planes * size.groups * byte_width(DType::f32);
  if (patch.planes > kMostPlanesOfThread ||
      2 * size.channels * size.filters > machine.largest_buffer / bytes)
    return 0;
  return machine.largest_buffer / bytes / std::max(size.channels, size.filters);
}

double gpu_winograd_cycles(const Machine& machine, const WinogradSize& size,
                           const WinogradPatch& patch) {
  const double planes = real(patch.planes * size.groups);
  const double patches = real(round_up(size.patches(patch), 4));
  const auto transform = [&](int64_t width) {
    return gpu_kernel_cycles(
        machine, 0, 4 * real(width) * (real(size.groups * size.pixels()) + (planes * patches)));
  };
  const double weights = planes * real(size.channels * size.filters);
  const double cells = planes * patches * real(size.channels + size.filters);
  return transform(size.channels) +
         gpu_kernel_cycles(machine, weights * patches, 4 * (weights + cells)) +
         transform(size.filters);
}

double gpu_direct_cycles(const Machine& machine, const WinogradSize& size) {
  const double weights = real(size.groups * size.taps() * size.channels * size.filters);
  const double cells = real(size.pixels() * size.groups * (size.channels + size.filters));
  return kDirectsAdvantage *
         gpu_kernel_cycles(machine, weights * real(size.pixels()), 4 * (weights + cells));
}

Rate winograd_rate(const Machine& machine, const WinogradSize& size, const WinogradKnobs& knobs) {
  // Over many blocks, the first fetch of the weights no longer counts.
  constexpr int64_t kRepeats = 16;
  WinogradSize many = size;
  many.images *= kRepeats;
  WinogradKnobs same = knobs;
  same.blocks *= kRepeats;
  return {std::llround(winograd_cycles(machine, many, same) / real(many.patches(knobs.patch))) + 1,
          std::llround(fetch_cycles(machine, size, real(stored_planes(size, knobs))))};
}

Rate direct_rate(const Machine& machine, const WinogradSize& size) {
  WinogradSize ample = size;
  ample.images = 840 * machine.threads;
  ample.down.extent = ample.across.extent = 1;
  const double taps = real(size.taps());
  return {std::llround(direct_cycles(machine, ample, taps) / (taps * real(ample.images))) + 1,
          std::llround(kDirectsAdvantage * fetch_cycles(machine, size, 1))};
}

}  // namespace graft::kernelgen
