#include "kernelgen/plan/knobs.hpp"

#include <bit>

#include "kernelgen/plan/gpu_knobs.hpp"
#include "kernelgen/plan/tasks.hpp"

namespace graft::kernelgen {
namespace {

// Wider than what the cost model considers.
constexpr int64_t kMostTunedRows = 14;
constexpr int64_t kMostTunedVectors = 8;
constexpr int64_t kMostRun = 20;
constexpr int64_t kMostBlockTiles = 32;

// The share of the work that is left once `extent` is rounded up to a multiple of `step`.
double usage(int64_t extent, int64_t step) { return real(extent) / real(round_up(extent, step)); }

Dims up_to(int64_t most) { return axis_range(1, std::max<int64_t>(most, 1) + 1); }

// 1, 2, 3, 4, 6, 8, 12, ...
Dims ladder_to(int64_t most) {
  Dims values{1};
  for (int64_t power = 2; power <= most; power *= 2) {
    values.push_back(power);
    if (power * 3 / 2 <= most) values.push_back(power * 3 / 2);
  }
  return values;
}

// `decode` turns the knobs' values into the schedule's, and `assess` gives the features of those.
// The first yields nothing for an invalid choice.
template <class Knobs, class Decode, class Assess>
Knobs choose(Plan& plan, std::string name, const Knobs& modelled, std::vector<Knob> knobs,
             const Decode& decode, const Assess& assess) {
  const Dims presets = presets_of(knobs);
  const std::optional<Dims> values =
      plan.tasks->choose(std::move(name), std::move(knobs), [=](const Dims& tried) {
        const std::optional<Knobs> decoded = tried == presets ? modelled : decode(tried);
        return decoded ? std::optional(assess(*decoded)) : std::nullopt;
      });
  return values ? decode(*values).value() : modelled;
}

// The knobs of a register tile come first in a task: its rows, its vectors and their lanes.
std::vector<Knob> tile_knobs(const ProductSize& size, TileShape tile, Dims lanes) {
  const int64_t narrowest = std::min(tile.lanes, lanes.empty() ? tile.lanes : lanes.front());
  return {Knob::number("rows", tile.rows, up_to(std::min(size.rows, kMostTunedRows))),
          Knob::number("vectors", tile.vectors(),
                       up_to(std::min(ceil_div(size.columns, narrowest), kMostTunedVectors))),
          Knob::number("lanes", tile.lanes, std::move(lanes))};
}

Dims whole_or_half_lanes(const Machine& machine, const ProductSize& size) {
  const auto most = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size.columns)));
  const int64_t lanes = machine.lanes(size.dtype);
  // No processor has vectors of less than 16 bytes.
  return {std::min(most, machine.vector_bytes > 16 ? lanes / 2 : lanes), std::min(most, lanes)};
}

std::optional<TileShape> make_tile(const Machine& machine, const ProductSize& size, int64_t rows,
                                   int64_t vectors, int64_t lanes) {
  if (rows > size.rows || vectors > ceil_div(size.columns, lanes) ||
      size.registers.with_sums(rows, vectors) > machine.vector_registers)
    return std::nullopt;
  const TileShape tile{rows, std::min(vectors * lanes, size.columns), lanes};
  return size.suits(tile) ? std::optional(tile) : std::nullopt;
}

Features tile_features(const ProductSize& size, TileShape tile, Features others) {
  const int64_t sums = tile.rows * tile.vectors();
  const bool crosses_runs = size.row_run % tile.rows != 0;
  others.insert(others.end(),
                {real(sums), real(sums * tile.lanes) / real(tile.rows + tile.vectors()),
                 usage(size.rows, tile.rows) * usage(size.columns, tile.pitch()),
                 real(size.depth * tile.pitch()), real(crosses_runs)});
  return others;
}

// Each thread of a GPU has one tile, so there are no blocks.
ContractionKnobs tuned_in_registers(Plan& plan, const std::string& name, const ProductSize& size,
                                    const ContractionKnobs& modelled) {
  const Machine machine = plan.machine();
  std::vector<Knob> knobs = tile_knobs(size, modelled.tile, {});
  knobs.push_back(Knob::number("splits", modelled.splits, {1, 4, 8, 16, 32, 64}));
  return choose(
      plan, name, modelled, std::move(knobs),
      [=](const Dims& values) -> std::optional<ContractionKnobs> {
        const auto tile = make_tile(machine, size, values[0], values[1], values[2]);
        const int64_t splits = values[3];
        if (!tile || splits > std::max<int64_t>(1, std::min(size.depth, machine.most_workers)) ||
            splits * tile->rows * tile->pitch() * byte_width(size.dtype) > machine.shared_bytes)
          return std::nullopt;
        return ContractionKnobs{.tile = *tile, .tiles_per_block = 1, .splits = splits};
      },
      [=](const ContractionKnobs& tried) {
        return tile_features(size, tried.tile, {real(tried.splits)});
      });
}

// The group's tile is so many workers down and across, each with its own tile.
ContractionKnobs tuned_with_staging(Plan& plan, const std::string& name, const ProductSize& size,
                                    const ContractionKnobs& modelled) {
  const Machine machine = plan.machine();
  const Staging own = *modelled.staging;
  const int64_t lanes = modelled.tile.lanes;
  return choose(
      plan, name, modelled,
      {Knob::number("rows", own.rows, {1, 2, 4, 8}),
       Knob::number("workers_down", modelled.tile.rows / own.rows, ladder_to(32)),
       Knob::number("workers_across", modelled.tile.vectors() / own.vectors, ladder_to(32)),
       Knob::number("vectors", own.vectors, {1, 2}),
       Knob::number("depth", own.depth, {lanes, 2 * lanes, 4 * lanes, 8 * lanes}),
       Knob::number("splits", own.splits, ladder_to(64))},
      [=](const Dims& values) -> std::optional<ContractionKnobs> {
        const Staging staging{values[0], values[3], values[4], values[5]};
        const TileShape tile{values[1] * staging.rows, values[2] * staging.vectors * lanes, lanes};
        if (tile.rows >= 2 * size.rows || tile.columns > size.columns ||
            !fits_group(machine, tile, staging))
          return std::nullopt;
        return ContractionKnobs{tile, 1, false, staging};
      },
      [=](const ContractionKnobs& tried) {
        const int64_t own_sums = tried.staging->rows * tried.staging->vectors;
        return tile_features(size, tried.tile,
                             {real(own_sums), real(staged_workers(tried.tile, *tried.staging))});
      });
}

}  // namespace

ContractionKnobs tuned(Plan& plan, const std::string& name, const ProductSize& size,
                       const ContractionKnobs& modelled) {
  if (!plan.tasks) return modelled;
  const Machine machine = plan.machine();
  if (modelled.staging) return tuned_with_staging(plan, name, size, modelled);
  if (machine.is_gpu()) return tuned_in_registers(plan, name, size, modelled);
  const auto blocks_of = [size](const ContractionKnobs& knobs) {
    return ceil_div(ceil_div(size.rows, knobs.tile.rows), knobs.tiles_per_block);
  };
  std::vector<Knob> knobs = tile_knobs(size, modelled.tile, whole_or_half_lanes(machine, size));
  knobs.push_back(Knob::number("blocks", blocks_of(modelled),
                               size.has_open_rows ? Dims() : ladder_to(size.rows / 4)));
  knobs.push_back(Knob::flag("prefetch", modelled.streams_weights));
  knobs.push_back(Knob::flag("by_columns", modelled.splits_columns));
  return choose(
      plan, name, modelled, std::move(knobs),
      [=](const Dims& values) -> std::optional<ContractionKnobs> {
        const auto tile = make_tile(machine, size, values[0], values[1], values[2]);
        // With one block, threads have shares of the columns anyway.
        if (!tile || (values[5] != 0 && values[3] == 1)) return std::nullopt;
        return ContractionKnobs{*tile, ceil_div(ceil_div(size.rows, tile->rows), values[3]),
                                values[4] != 0, std::nullopt, values[5] != 0};
      },
      [=](const ContractionKnobs& tried) {
        const int64_t items =
            size.batch * blocks_of(tried) * ceil_div(size.columns, tried.tile.columns);
        return tile_features(size, tried.tile,
                             {product_cycles(machine, size, tried.tile),
                              real(tried.tiles_per_block * tried.tile.rows * size.depth),
                              real(items), usage(items, machine.threads)});
      });
}

WinogradKnobs tuned(Plan& plan, const WinogradSize& size, const WinogradKnobs& modelled) {
  if (!plan.tasks) return modelled;
  const Machine machine = plan.machine();
  const WinogradPatch patch = modelled.patch;
  const ProductSize product{size.groups, size.patches(patch), size.filters, size.channels};
  const auto block_tiles_of = [=](const WinogradKnobs& knobs) {
    return ceil_div(ceil_div(product.rows, knobs.tile.rows), knobs.blocks);
  };
  std::vector<Knob> knobs = tile_knobs(product, modelled.tile, {});
  knobs.push_back(Knob::number("block_tiles", block_tiles_of(modelled),
                               ladder_to(std::min(product.rows / 2, kMostBlockTiles))));
  knobs.push_back(Knob::number("filter_parts", modelled.filter_parts, ladder_to(machine.threads)));
  if (modelled.chunk) knobs.push_back(Knob::number("chunk", *modelled.chunk, chunks_for(size)));
  return choose(
      plan,
      concat("winograd ", patch.name(), ' ',
             shape_name({size.pixels(), size.filters, size.channels})),
      modelled, std::move(knobs),
      [=](const Dims& values) -> std::optional<WinogradKnobs> {
        const auto tile = make_tile(machine, product, values[0], values[1], values[2]);
        if (!tile || values[4] > ceil_div(size.filters, tile->columns) ||
            (modelled.chunk && !suits_taps(machine, size, patch, *tile)))
          return std::nullopt;
        return WinogradKnobs{patch, *tile, ceil_div(ceil_div(product.rows, tile->rows), values[3]),
                             values[4], modelled.chunk ? std::optional(values[5]) : std::nullopt};
      },
      [=](const WinogradKnobs& tried) {
        const int64_t items = size.groups * tried.blocks * tried.filter_parts;
        return tile_features(
            product, tried.tile,
            {winograd_cycles(machine, size, tried), real(round_up(product.rows, tried.tile.rows)),
             real(block_tiles_of(tried) * tried.tile.rows), real(items),
             usage(items, machine.threads)});
      });
}

AttentionKnobs tuned(Plan& plan, const AttentionSize& size, const AttentionKnobs& modelled) {
  if (!plan.tasks) return modelled;
  const Machine machine = plan.machine();
  const ProductSize scores{1, size.queries, size.keys, size.depth};
  const ProductSize weighted{1, size.queries, size.value_width, size.keys};
  std::vector<Knob> knobs = tile_knobs(scores, modelled.scores, {});
  knobs.push_back(tile_knobs(weighted, modelled.values, {})[1]);
  knobs.back().name = "value_vectors";
  return choose(
      plan, concat("attention ", shape_name({size.queries, size.keys, size.depth})), modelled,
      std::move(knobs),
      [=](const Dims& values) -> std::optional<AttentionKnobs> {
        const auto first = make_tile(machine, scores, values[0], values[1], values[2]);
        const auto second =
            make_tile(machine, weighted, values[0], values[3], modelled.values.lanes);
        return first && second ? std::optional(AttentionKnobs{*first, *second}) : std::nullopt;
      },
      [=](const AttentionKnobs& tried) {
        return tile_features(scores, tried.scores, tile_features(weighted, tried.values, {}));
      });
}

BlockProduct tuned(Plan& plan, BlockProduct modelled) {
  if (!plan.tasks || plan.machine().is_gpu()) return modelled;
  // A kernel for one row stays one, and so does one for many.
  const int64_t most_rows = std::min<int64_t>(modelled.rows().highest(), 8);
  const Dims rows = modelled.tile_rows == 1 ? Dims() : axis_range(2, most_rows + 1);
  const int64_t panels = modelled.weights.words.dims[0].number();
  const std::optional<Dims> values = plan.tasks->choose(
      modelled.title(),
      {Knob::number("rows", modelled.tile_rows, rows),
       Knob::number("panels", modelled.tile_panels, up_to(std::min<int64_t>(panels, 4)))},
      [](const Dims& tried) { return Features{real(tried[0] * tried[1])}; });
  if (values)
    std::tie(modelled.tile_rows, modelled.tile_panels) = std::pair((*values)[0], (*values)[1]);
  return modelled;
}

WindowKnobs tuned(Plan& plan, const std::string& name, const WindowSize& size,
                  const WindowKnobs& modelled) {
  if (!plan.tasks) return modelled;
  const Machine machine = plan.machine();
  std::vector<Knob> knobs;
  if (size.producer) {
    knobs = tile_knobs(*size.producer, modelled.tile, whole_or_half_lanes(machine, *size.producer));
    knobs.push_back(Knob::number(
        "strips", modelled.strips,
        size.has_fixed_strips ? ladder_to(std::min(size.height, 4 * machine.threads)) : Dims()));
  }
  // Those that split a row as evenly as their number allows.
  Dims runs = up_to(std::min(size.width, kMostRun));
  for (int64_t& run : runs) run = ceil_div(size.width, ceil_div(size.width, run));
  knobs.push_back(Knob::number("run", modelled.run, std::move(runs)));
  return choose(
      plan, name, modelled, std::move(knobs),
      [=](const Dims& values) -> std::optional<WindowKnobs> {
        if (!size.producer) return WindowKnobs{values.back()};
        const auto tile = make_tile(machine, *size.producer, values[0], values[1], values[2]);
        return tile ? std::optional(WindowKnobs{values.back(), values[3], *tile}) : std::nullopt;
      },
      [=](const WindowKnobs& tried) {
        Features own{usage(size.width, tried.run),
                     real(machine.vector_registers - tried.run - size.taps)};
        if (!size.producer) return own;
        own.push_back(product_cycles(machine, *size.producer, tried.tile));
        return tile_features(*size.producer, tried.tile, own);
      });
}

}  // namespace graft::kernelgen
