#include "kernelgen/plan/winograd_cost.hpp"

#include <algorithm>
#include <cmath>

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
constexpr int64_t kMostPatchesInTile = 14;
// For each vector on each plane.
constexpr double kImageTransformCycles = 5;
constexpr double kFilterTransformCycles = 1.5;

double fetch_cycles(const Machine& machine, const WinogradSize& size, double planes) {
  return planes * real(size.groups * size.channels * size.filters * 4) / kMemoryBytesPerCycle /
         real(machine.threads);
}

int64_t stored_planes(const WinogradSize& size, const WinogradKnobs& knobs) {
  return knobs.chunk ? size.taps() : knobs.patch.planes;
}

// Of transforming the filters of one panel, each time that a block meets it.
double filter_cycles(const WinogradSize& size, const WinogradKnobs& knobs) {
  if (!knobs.chunk) return 0;
  return real(size.channels * knobs.tile.vectors() * knobs.patch.planes) * kFilterTransformCycles;
}

// The largest whose planes leave most of the cache to the input's.
int64_t choose_chunk(const Machine& machine, const Dims& chunks, int64_t planes, TileShape tile) {
  const int64_t most = machine.l2_bytes / 4 / (planes * tile.pitch() * 4);
  const auto above = std::ranges::upper_bound(chunks, most);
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
    patch.planes =
        WinogradTransform(patch.down).points() * WinogradTransform(patch.across).points();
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

double winograd_cycles(const Machine& machine, const WinogradSize& size,
                       const WinogradKnobs& knobs) {
  const int64_t planes = knobs.patch.planes;
  const int64_t block_tiles =
      ceil_div(ceil_div(size.patches(knobs.patch), knobs.tile.rows), knobs.blocks);
  const int64_t block_patches = block_tiles * knobs.tile.rows;
  const int64_t panels = ceil_div(size.filters, knobs.tile.columns);
  const int64_t chunk = knobs.chunk.value_or(size.channels);
  const int64_t lanes = machine.lanes(DType::f32);

  const double input_bytes = real(planes * block_patches * size.channels * 4);
  const double product_bytes = real(planes * block_patches * knobs.tile.columns * 4);
  const double chunk_bytes = knobs.chunk ? real(planes * chunk * knobs.tile.pitch() * 4) : 0;
  const double panel_bytes =
      real(stored_planes(size, knobs) * size.channels * knobs.tile.pitch() * 4);
  const double cache = 0.8 * real(machine.l2_bytes);
  const double own_bytes = input_bytes + product_bytes + chunk_bytes;
  const bool weights_stay = own_bytes + panel_bytes * real(panels) <= cache;
  // Weights that stream through the cache push out some of what else is there.
  const double missed = weights_stay ? 0 : std::clamp(own_bytes / cache - 0.5, 0.0, 1.0);

  const double products = real(planes * block_tiles * (size.channels / chunk)) *
                              tile_cycles(machine, knobs.tile, chunk, DType::f32) +
                          filter_cycles(size, knobs);
  const double rereads =
      (weights_stay ? 0 : panel_bytes) + missed * (input_bytes + 2 * product_bytes);
  const auto transform = [&](int64_t count) {
    return real(planes * block_patches * ceil_div(count, lanes)) * kImageTransformCycles;
  };
  const double panel = products + 0.3 * rereads / kL3BytesPerCycle + transform(knobs.tile.columns);

  const int64_t parts = size.groups * knobs.filter_parts;
  const int64_t turns = ceil_div(knobs.blocks * parts, machine.threads);
  const int64_t own_panels = ceil_div(panels, knobs.filter_parts);
  // The first time round, weights come from memory. Threads that need the same panel at the same
  // time find in the third level what the others have fetched.
  const double own_share = 1 / real(std::clamp<int64_t>(machine.threads / parts, 1, knobs.blocks));
  const double fetch =
      panel_bytes * (own_share / kMemoryBytesPerCycle + (1 - own_share) / kL3BytesPerCycle);
  const double cold =
      real(own_panels * std::min(turns, parts)) * std::max(0.0, fetch - 0.8 * products);
  return real(turns) * (transform(size.channels) + real(own_panels) * panel) + cold;
}

WinogradKnobs choose_winograd(const Machine& machine, const WinogradSize& size,
                              const WinogradPatch& patch, bool keeps_taps) {
  Cheapest<WinogradKnobs> best;
  const int64_t patches = size.patches(patch);
  const Dims chunks = chunks_for(size);
  for (const TileShape tile : possible_tiles(machine, {1, patches, size.filters, size.channels},
                                             machine.lanes(DType::f32), kMostPatchesInTile)) {
    WinogradKnobs knobs{patch, tile};
    if (keeps_taps) knobs.chunk = choose_chunk(machine, chunks, patch.planes, tile);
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
  return best.knobs.value();
}

double direct_cycles(const Machine& machine, const WinogradSize& size, double taps) {
  const ProductSize product{size.groups, size.pixels(), size.filters,
                            std::llround(taps * real(size.channels))};
  return kDirectsAdvantage *
         std::max(fetch_cycles(machine, size, taps), cheapest_tile(machine, product).cycles);
}

Rate winograd_rate(const Machine& machine, const WinogradSize& size, const WinogradKnobs& knobs) {
  // Over many blocks, the first fetch of the weights no longer counts.
  constexpr int64_t kRepeats = 16;
  WinogradSize many = size;
  many.images *= kRepeats;
  WinogradKnobs same = knobs;
  same.blocks *= kRepeats;
  const double transforms =
      filter_cycles(size, knobs) *
      real(ceil_div(size.groups * ceil_div(size.filters, knobs.tile.columns), machine.threads));
  return {std::llround(winograd_cycles(machine, many, same) / real(many.patches(knobs.patch))) + 1,
          std::llround(fetch_cycles(machine, size, real(stored_planes(size, knobs))) + transforms)};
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
