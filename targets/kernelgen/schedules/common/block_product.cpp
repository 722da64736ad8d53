// Products and gathers of weights in blocks, which are unpacked in registers. A lane is a column,
// so nothing is summed across lanes.
#include "kernelgen/schedules/common/tile.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// Of one row, the weights are fetched this far ahead.
constexpr int64_t kLookaheadBytes = 4096;
// Steps whose products, of 4 bits by 8, add up within i16. So many are unrolled, too.
constexpr int64_t kStepsTogether = 8;

// A block of one panel.
class PanelBlock {
 public:
  PanelBlock(KernelWriter& k, const BlockWeights& weights, const Expr& panel, const Expr& block)
      : k_(k), weights_(weights), place_{{{{0}, panel}, {{1}, block}}} {}

  Pointer word(const Expr& number) const {
    return place_.in(k_, weights_.words) + number * weights_.lanes();
  }
  Pointer scales() const { return place_.in(k_, weights_.scales); }
  Expr scale(const Expr& first, int64_t lanes) const {
    return promote((scales() + first).load(lanes));
  }
  Expr zero(const Expr& first, int64_t lanes) const {
    if (!weights_.zeros) return k_.constant({DType::f32, lanes}, weights_.middle());
    return cast((place_.in(k_, *weights_.zeros) + first).load(lanes), DType::f32);
  }

 private:
  KernelWriter& k_;
  const BlockWeights& weights_;
  Place place_;
};

Expr dequantized(const Expr& shifted, int64_t bits, const Expr& zero, const Expr& scale) {
  return (cast(bitcast(shifted & ((1 << bits) - 1), DType::i32), DType::f32) - zero) * scale;
}

class BlockTile {
 public:
  BlockTile(KernelWriter& k, const BlockProduct& work, const Span& rows, const Span& panels)
      : k_(k),
        work_(work),
        weights_(work.weights),
        lanes_(weights_.lanes()),
        words_(weights_.words.dims[2].number()),
        rows_(rows),
        panels_(panels),
        totals_(new_sums({DType::f32, lanes_})) {}

  void multiply() const {
    k_.shared_loop(weights_.words.dims[1], [&](const Expr& number) {
      std::vector<PanelBlock> blocks;
      blocks.reserve(panels_.count);
      for (int64_t i = 0; i < panels_.count; ++i)
        blocks.emplace_back(k_, weights_, panels_[i], number);
      work_.summaries ? add_integers(blocks, number) : add_floats(blocks, number);
    });
    add_among_workers(k_, totals_);
  }

  // In a loop, since the epilogue may be long and the last panel short.
  void store() const {
    const Pointer staged = k_.local(DType::f32, rows_.count * panels_.count * lanes_);
    each_sum([&](int64_t row, int64_t i) {
      (staged + (row * panels_.count + i) * lanes_).store(totals_[row][i].get());
    });
    const int64_t whole = weights_.columns / lanes_;
    k_.shared_loop(rows_.count, [&](const Expr& row) {
      for (int64_t i = 0; i < panels_.count; ++i) {
        const auto finish = [&](int64_t lanes) {
          k_.when(k_.owns(rows_, row) & k_.owns(panels_, i) & rows_.holds(row), [&] {
            work_.epilogue.store(k_, place(row, panels_[i] * lanes_, lanes),
                                 (staged + (row * panels_.count + i) * lanes_).load(lanes));
          });
        };
        const bool may_be_short = i + 1 == panels_.count && weights_.columns % lanes_ != 0;
        k_.when(may_be_short ? panels_[i] < whole : Expr(1), [&] { finish(lanes_); });
        if (may_be_short) k_.when(panels_[i] >= whole, [&] { finish(weights_.columns % lanes_); });
      }
    });
  }

  void prefetch_results() const {
    for (int64_t row = 0; row < rows_.count; ++row)
      work_.epilogue.prefetch(k_, place(row, panels_.first * lanes_, panels_.count * lanes_));
  }

 private:
  Sums new_sums(Type type) const {
    Sums sums(rows_.count);
    each_sum([&](int64_t row, int64_t) { sums[row].push_back(k_.variable(type, 0)); });
    return sums;
  }

  void each_sum(const std::function<void(int64_t row, int64_t panel)>& body) const {
    for (int64_t row = 0; row < rows_.count; ++row) {
      for (int64_t i = 0; i < panels_.count; ++i) body(row, i);
    }
  }

  Place place(const Expr& row, const Expr& column, int64_t lanes) const {
    const int64_t last = work_.left.rank() - 1;
    return {{{axis_range(0, last), rows_[row]}, {{last}, column}}, last, lanes};
  }

  Expr load_word(const PanelBlock& block, const Expr& number) const {
    if (work_.tile_rows == 1 && k_.machine().family().has_own_caches)
      (block.word(number) + kLookaheadBytes / 4).prefetch();
    return block.word(number).load(lanes_);
  }

  void add_floats(const std::vector<PanelBlock>& blocks, const Expr& number) const {
    const int64_t fields = 32 / weights_.bits;
    // A lone sum would wait on itself, so a word's terms are added up first.
    const bool is_lone = rows_.count * panels_.count == 1;
    k_.loop(words_, [&](const Expr& word) {
      const Sums sums = is_lone ? new_sums({DType::f32, lanes_}) : totals_;
      std::vector<Expr> packed;
      packed.reserve(blocks.size());
      for (const PanelBlock& block : blocks) packed.push_back(load_word(block, word));
      const Expr first = (number * words_ + word) * fields;
      k_.unrolled_loop(fields, is_lone ? fields : 1, [&](const Expr& field) {
        const Expr shift = cast(k_.constant({}, 0) + field * weights_.bits, DType::u32);
        for (int64_t i = 0; i < panels_.count; ++i) {
          const Expr weight = dequantized(packed[i] >> shift, weights_.bits,
                                          blocks[i].zero(0, lanes_), blocks[i].scale(0, lanes_));
          for (int64_t row = 0; row < rows_.count; ++row) {
            const Expr x = place(row, first + field, 1).load(k_, work_.left);
            sums[row][i].set(multiply_add(x, weight, sums[row][i].get()));
          }
        }
      });
      if (is_lone) totals_[0][0].set(totals_[0][0].get() + sums[0][0].get());
    });
  }

  // Each step takes one field of each byte of a word, and so four weights for each lane.
  void add_steps(const std::vector<PanelBlock>& blocks, const Expr& first_word, int64_t words,
                 const Expr& first, const Sums& sums) const {
    const int64_t fields = 8 / weights_.bits;
    const int64_t mask = ((int64_t{1} << weights_.bits) - 1) * 0x01010101;
    const Type bytes{work_.arithmetic == BlockArithmetic::signed_quads ? DType::i8 : DType::u8,
                     4 * lanes_};
    std::vector<Expr> packed(blocks.size());
    std::vector<Expr> weights(blocks.size());
    for (int64_t step = 0; step < words * fields; ++step) {
      for (size_t i = 0; i < blocks.size(); ++i) {
        if (step % fields == 0) packed[i] = load_word(blocks[i], first_word + step / fields);
        weights[i] = bitcast((packed[i] >> (step % fields * weights_.bits)) & mask, bytes);
      }
      each_sum([&](int64_t row, int64_t i) {
        const Expr x =
            repeat_group(place(row, first + step * 4, 4).load(k_, work_.left), bytes.lanes);
        sums[row][i].set(dot(weights[i], x, sums[row][i].get()));
      });
    }
  }

  void add_integers(const std::vector<PanelBlock>& blocks, const Expr& number) const {
    const auto summary = [&](int64_t row, int64_t index) {
      return place(row, number * 2 + index, 1).load(k_, *work_.summaries);
    };
    const Sums sums = new_sums({DType::i32, lanes_});
    if (!weights_.zeros)
      each_sum([&](int64_t row, int64_t i) { sums[row][i].set(summary(row, 1)); });
    const int64_t words = std::min(words_, kStepsTogether * weights_.bits / 8);
    k_.loop(words_ / words, [&](const Expr& round) {
      const Expr first = (number * words_ + round * words) * (32 / weights_.bits);
      if (work_.arithmetic != BlockArithmetic::pairs)
        return add_steps(blocks, round * words, words, first, sums);
      const Type shorts{DType::i16, 2 * lanes_};
      const Sums pairs = new_sums(shorts);
      // In a loop, or LLVM would add up the products first, and spill.
      k_.unrolled_loop(words, work_.tile_rows == 1 ? words : 1, [&](const Expr& word) {
        add_steps(blocks, round * words + word, 1, first + word * (32 / weights_.bits), pairs);
      });
      each_sum([&](int64_t row, int64_t i) {
        sums[row][i].set(dot(pairs[row][i].get(), k_.constant(shorts, 1), sums[row][i].get()));
      });
    });
    each_sum([&](int64_t row, int64_t i) {
      Expr sum = cast(sums[row][i].get(), DType::f32);
      if (weights_.zeros)
        sum = multiply_add(blocks[i].zero(0, lanes_), -cast(summary(row, 1), DType::f32), sum);
      const Expr scale = blocks[i].scale(0, lanes_) * bitcast(summary(row, 0), DType::f32);
      totals_[row][i].set(multiply_add(sum, scale, totals_[row][i].get()));
    });
  }

  KernelWriter& k_;
  const BlockProduct& work_;
  const BlockWeights& weights_;
  int64_t lanes_;
  int64_t words_;  // Of each lane in a block.
  Span rows_;
  Span panels_;
  Sums totals_;
};

}  // namespace

void emit(const BlockProduct& work, Program& program) {
  const bool has_thread_per_tile = program.machine().family().has_thread_per_item;
  const Size count = work.tile_rows == 1 ? 1 : work.rows();
  const Tiling rows(count, work.tile_rows,
                    has_thread_per_tile ? Tiling::Edge::overlap : Tiling::Edge::tails, work.blocks);
  const Tiling panels(work.weights.words.dims[0], work.tile_panels);
  const Size depth = work.left.dims.back();
  const Size blocks = has_thread_per_tile ? rows.tiles() : rows.blocks();

  KernelWriter k(program);
  k.set_workers(work.splits);
  k.parallel(blocks * panels.tiles(), ceil_div(count, blocks) * work.tile_panels * depth / 2,
             [&](const Expr& item) {
               const auto compute = [&](const Span& span) {
                 const BlockTile tile(k, work, span, panels[item % panels.tiles()]);
                 if (work.tile_rows > 1) tile.prefetch_results();
                 tile.multiply();
                 tile.store();
               };
               const Expr block = item / panels.tiles();
               has_thread_per_tile ? compute(rows[block]) : rows.each_tile(k, block, compute);
             });
  k.launch(work.title(), 2 * count * depth * work.weights.columns, work.left.dtype);
}

void emit(const BlockGather& work, Program& program) {
  const BlockWeights& weights = work.weights;
  const int64_t last = work.indices.rank();
  const Axes outer = axis_range(0, last);
  const int64_t fields = 32 / weights.bits;
  const Size blocks = weights.words.dims[1];
  const Size words = weights.words.dims[2];

  KernelWriter k(program);
  k.parallel(work.indices.count() * blocks, 8 * words, [&](const Expr& item) {
    const Expr row = item / blocks;
    const Expr column = wrap_index(Place{{{outer, row}}}.load(k, work.indices), weights.columns);
    const Expr lane = column % weights.lanes();
    const PanelBlock block(k, weights, column / weights.lanes(), item % blocks);
    const Expr shifts = bitcast(k.lane_numbers(fields) * weights.bits, DType::u32);
    k.loop(words, [&](const Expr& word) {
      const Expr first = (item % blocks * words + word) * fields;
      work.epilogue.store(k, {{{outer, row}, {{last}, first}}, last, fields},
                          dequantized((block.word(word) + lane).load() >> shifts, weights.bits,
                                      block.zero(lane, 1), block.scale(lane, 1)));
    });
  });
  k.launch(concat("gather blocks ", shape_name(work.epilogue.output().dims)));
}

}  // namespace graft::kernelgen
