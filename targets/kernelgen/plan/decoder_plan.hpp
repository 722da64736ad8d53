// The kernels of language models, as kernel_plan.hpp has the others.
#pragma once

#include <optional>
#include <string>

#include "kernelgen/fusion/epilogue.hpp"
#include "kernelgen/plan/multiplier.hpp"

namespace graft::kernelgen {

// Weights of 2, 4 or 8 bits. A panel is as many columns as a vector has lanes.
struct BlockWeights {
  Tensor words;                 // u32[panel, block, word, column in the panel]
  Tensor scales;                // [panel, block, column in the panel]
  std::optional<Tensor> zeros;  // Likewise. Otherwise all are the middle.
  int64_t bits;
  int64_t columns;

  int64_t lanes() const { return words.dims[3].number(); }
  int64_t size() const { return words.dims[2].number() * 32 / bits; }  // Of a block.
  int64_t middle() const { return int64_t{1} << (bits - 1); }
};

enum class BlockArithmetic : uint8_t {
  floats,
  quads,         // Four bytes at once, with unsigned weights.
  signed_quads,  // The same for weights that fit i8.
  pairs,         // Two bytes at once, summed in i16.
};

// Rounds each block of each row to 255 steps.
struct BlockRows {
  Epilogue terms;                    // Their output gives only the shape.
  std::optional<Tensor> norm_scale;  // Of an RMS norm of each row, which comes first.
  double epsilon = 0;
  int64_t bits;
  int64_t size;
  // With summaries, the steps as i8, in the order in which words unpack. Otherwise their values.
  Tensor output;
  // i32[rows..., 2 * block]: the bits of a block's scale, and the sum of its steps times a factor.
  std::optional<Tensor> summaries;
  int64_t sum_factor = 1;
  int64_t workers = 1;
};

struct BlockProduct {
  Tensor left;                      // [rows..., depth]
  std::optional<Tensor> summaries;  // Of `left`, unless that is floats.
  BlockWeights weights;
  BlockArithmetic arithmetic;
  Epilogue epilogue;
  int64_t tile_rows = 1;  // With 1, there is no other row.
  int64_t tile_panels = 1;
  Size blocks = 1;     // Of rows.
  int64_t splits = 1;  // Workers that share out the depth.

  Size rows() const { return length(left.walk(axis_range(0, left.rank() - 1))); }
  std::string title() const {
    return concat("matmul ",
                  shape_name({tile_rows == 1 ? 1 : rows(), weights.columns, left.dims.back()}),
                  " tile ", shape_name({tile_rows, tile_panels * weights.lanes()}), ' ', left.dtype,
                  "*u", weights.bits, splits > 1 ? concat(" split ", splits) : "");
  }
};

struct BlockGather {
  Tensor indices;
  BlockWeights weights;
  Epilogue epilogue;
};

// As the op `graft.append_rows`.
struct Append {
  Tensor past;
  Tensor rows;
  Tensor starts;
  Tensor present;
  bool may_be_tied;  // The past is all of an input, and the present all of an output.
};

// The workers of a task take some queries through the keys, one key for each worker at a time.
struct AttentionTeam {
  int64_t rows = 1;
  int64_t own_rows = 1;  // That a worker weighs a vector of values for. They divide the rows.
  int64_t workers = 1;

  int64_t score_pitch() const { return workers + 4; }  // Keeps rows out of each other's banks.
  int64_t shared_elements(int64_t depth) const { return rows * (depth + score_pitch() + 2); }
};

// As the op `graft.cached_attention`. Queries, keys and values are contiguous along their last
// axis.
struct CachedAttention {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor starts;
  Tensor ends;
  Tensor sinks;
  std::optional<Tensor> bias;
  double scale;
  double softcap;
  bool is_causal;
  int64_t window;
  Epilogue epilogue;
  TileShape score_tile;  // Both have the same rows.
  TileShape value_tile;
  Size parts = 1;  // That the rows of each head of the cache are split into.
  // For one step, a task has `chunk` keys, and leaves [batch, head, chunk, depth + 2]: its weighted
  // sum, its highest score and the sum of its weights.
  int64_t chunk = 0;
  std::optional<Tensor> partial;
  AttentionTeam team;  // On a GPU, in the place of all knobs above.

  int64_t group() const { return queries.dims[1].number() / keys.dims[1].number(); }
};

}  // namespace graft::kernelgen
