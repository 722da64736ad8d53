#include "kernelgen/ir/tiling.hpp"

#include <span>

namespace graft::kernelgen {

Tiling::Tiling(const Size& extent, int64_t tile, Edge edge, const Size& blocks) : extent_(extent) {
  const bool divides = extent % tile == 0;
  if (edge != Edge::tails || divides || (extent.is_fixed() && extent.number() >= tile)) {
    overhangs_ = !divides && (edge == Edge::overhang || extent.lowest() < tile);
    levels_.push_back({tile, ceil_div(extent, tile), 0, 0});
  } else {
    // Each size leaves to the next what one of those can cover, and is used only if it fits.
    Size rest = extent;
    Size number = 0;
    for (int64_t next = 0; tile > 0; tile = next) {
      next = tile == 1 ? 0 : ceil_div(tile, 2);
      const Size wanted = (rest + (tile - 1 - next)) / tile;
      const Size count = extent.lowest() >= tile ? wanted : smaller(wanted, extent / tile * 2);
      levels_.push_back({tile, count, extent - rest, number});
      number += count;
      rest = larger(rest - count * tile, 0);
      if (rest == 0) break;
    }
  }
  blocks_ = larger(smaller(blocks, levels_[0].count), 1);
}

Size Tiling::tiles() const { return levels_.back().first_number + levels_.back().count; }

Span Tiling::span_of(const Level& level, const Expr& index) const {
  const Expr start = index * level.tile + level.first_cell;
  const bool steps_back =
      !overhangs_ && level.tile > 1 && (has_tails() || extent_ % level.tile != 0);
  return {.number = index + level.first_number,
          .first = steps_back ? at_most(start, larger(extent_ - level.tile, 0)) : start,
          .count = level.tile,
          .fresh = start,
          .overhung = overhangs_ ? std::optional(extent_) : std::nullopt,
          .always_held = extent_.is_fixed() ? extent_.number() % level.tile : 1,
          .most_shared = !steps_back ? 0
                         : extent_.is_fixed() && !has_tails()
                             ? round_up(extent_.number(), level.tile) - extent_.number()
                             : level.tile - 1};
}

Span Tiling::at(const Expr& first) const {
  Span span = (*this)[first / tile()];
  span.first = span.fresh = first;
  return span;
}

// The last block has the tails, so it then gets the smaller share.
Expr Tiling::first_tile(const Expr& block) const {
  return (block * levels_[0].count + (has_tails() ? blocks_ - 1 : 0)) / blocks_;
}

Expr Tiling::end(const Expr& block) const {
  return select(block + 1 < blocks_, first_tile(block + 1) * tile(), extent_);
}

Size Tiling::block_cells() const {
  return (ceil_div(levels_[0].count, blocks_) + (has_tails() ? 1 : 0)) * tile();
}

void Tiling::each_tile(Builder& k, const Expr& block, const Body& body) const {
  const Expr own = blocks_ == 1 ? Expr(0) : block;
  const auto visit = [&](Span span) {
    if (blocks_ == 1) span.most_shared = 0;
    body(span);
  };
  k.loop(first_tile(own), first_tile(own + 1), [&](const Expr& number) { visit((*this)[number]); });
  if (!has_tails()) return;
  k.when(own + 1 >= blocks_, [&] {
    for (const Level& level : std::span(levels_).subspan(1)) {
      if (level.count.highest() > 0)
        k.loop(level.count, [&](const Expr& index) { visit(span_of(level, index)); });
    }
  });
}

void Tiling::each_tile_peeled(Builder& k, const Body& body) const {
  if (!extent_.is_fixed()) return each_tile(k, body);
  const int64_t extent = extent_.number();
  const int64_t last = ceil_div(extent, tile()) - 1;
  const auto run = [&](int64_t begin, int64_t end) {
    const int64_t count = std::min(tile(), extent - (begin * tile()));
    k.loop(begin, end, [&](const Expr& number) {
      const Expr first = number * tile();
      body({number, first, count, first, begin * tile(), (end - 1) * tile()});
    });
  };
  run(0, std::min<int64_t>(last, 1));
  run(1, last);
  if (last >= 0) run(last, last + 1);
}

}  // namespace graft::kernelgen
