// Cuts an axis into tiles, and owns what happens at its end, so that no schedule has to.
#pragma once

#include "kernelgen/ir/builder.hpp"

namespace graft::kernelgen {

// One tile: `count` cells in a row, which a schedule unrolls.
struct Span {
  Expr number;
  Expr first;
  int64_t count = 0;
  Expr fresh;  // The cells before this one belong to an earlier tile too.
  // What is known of `first` wherever this code runs.
  int64_t lowest_first = 0;
  int64_t highest_first = Size::kUnbounded;
  std::optional<Size> overhung;  // The axis's extent, if the tile may reach past it.
  int64_t always_held = 1;       // Cells that lie on the axis even then.
  int64_t most_shared = 0;       // Leading cells that a tile of another task may have too.

  // A cell past the end repeats the last one.
  Expr operator[](const Expr& i) const {
    return overhung ? at_most(first + i, *overhung - 1) : first + i;
  }
  Expr is_fresh(int64_t i) const {
    return fresh.ref() == first.ref() ? Expr(1) : first + i >= fresh;
  }
  Expr holds(const Expr& i) const {
    return !overhung || (i.is_known() && i.number() < always_held) ? Expr(1)
                                                                   : first + i < *overhung;
  }
  // How many of its cells lie on the axis.
  Expr held() const { return overhung ? at_most(Expr(*overhung) - first, count) : Expr(count); }
};

class Tiling {
 public:
  using Body = std::function<void(const Span&)>;

  // What becomes of the cells that fill no whole tile.
  enum class Edge : uint8_t {
    // The last tile steps back to end with the axis: computing a few cells twice saves a second
    // copy of the code. If the axis may be shorter than a tile, it hangs over.
    overlap,
    overhang,
    // As `overlap` for a fixed extent. An open one ends in tiles of a half, a quarter and so on,
    // down to a lone cell, so that few cells cost little. No tile hangs over.
    tails,
  };

  // Blocks are equal shares of the tiles, for threads. There are fewer if tiles are lacking.
  Tiling(const Size& extent, int64_t tile, Edge edge = Edge::overlap, const Size& blocks = 1);

  const Size& extent() const { return extent_; }
  int64_t tile() const { return levels_[0].tile; }
  Size tiles() const;
  const Size& blocks() const { return blocks_; }
  bool overhangs() const { return overhangs_; }

  // One of the tiles of full size.
  Span operator[](const Expr& number) const { return span_of(levels_[0], number); }
  // The same by its first cell, where tiles do not overlap.
  Span at(const Expr& first) const;

  // The first tile of a block, and its cells. These may start in the block before.
  Expr first_tile(const Expr& block) const;
  Expr begin(const Expr& block) const { return (*this)[first_tile(block)].first; }
  Expr end(const Expr& block) const;
  // The fewest tiles of full size in a block, and the most cells.
  Size block_tiles() const { return levels_[0].count / blocks_; }
  Size block_cells() const;

  void each_tile(Builder& k, const Expr& block, const Body& body) const;
  void each_tile(Builder& k, const Body& body) const { each_tile(k, 0, body); }
  // The same, but of a fixed extent the first and the last tile get code of their own, in which
  // their place is known. The last is then only as long as it has to be.
  void each_tile_peeled(Builder& k, const Body& body) const;

 private:
  // A run of tiles of one size.
  struct Level {
    int64_t tile;
    Size count;
    Size first_cell;
    Size first_number;
  };

  Span span_of(const Level& level, const Expr& index) const;
  bool has_tails() const { return levels_.size() > 1; }

  Size extent_;
  std::vector<Level> levels_;
  Size blocks_;
  bool overhangs_ = false;
};

}  // namespace graft::kernelgen
