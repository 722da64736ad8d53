#include "kernelgen/schedules/attention.hpp"

#include <limits>

#include "kernelgen/schedules/knobs.hpp"
#include "kernelgen/schedules/map.hpp"
#include "kernelgen/schedules/reduction.hpp"
#include "kernelgen/schedules/tile.hpp"

namespace graft::kernelgen {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

class AttentionSchedule {
 public:
  AttentionSchedule(Program& program, const Attention& work)
      : program_(program),
        work_(work),
        last_(work.queries.rank() - 1),
        head_axes_(axis_range(0, last_ - 1)),
        keys_(contiguous_along(program, work.keys, last_)),
        values_(contiguous_along(program, work.values, last_)),
        queries_(work.queries.dims[last_ - 1]),
        depth_(work.queries.dims[last_].number()),
        length_(keys_.dims[last_ - 1]),
        width_(values_.dims[last_].number()),
        lanes_(program.machine().lanes(DType::f32)),

        tiles_(choose_tiles(size_for_cost_model())),
        padded_length_(round_up(length_, length_.is_fixed() ? lanes_ : tiles_.scores.columns)),
        value_pitch_(tiles_.values.pitch()),
        value_panels_(ceil_div(width_, tiles_.values.columns)) {
    if (work.mask) {
      Sizes dims = work.queries.dims;
      dims[last_] = length_;
      mask_ = work.mask->broadcast(dims);
    }
  }

  void emit() const {
    const Size heads = length(keys_.walk(head_axes_));
    const Size tiles = ceil_div(queries_, tiles_.scores.rows);
    // A head is split only to keep all threads busy, since each part packs the keys again.
    const int64_t threads = program_.machine().threads;
    const bool is_enough = heads % threads == 0 || heads.lowest() >= 4 * threads;
    const int64_t parts = is_enough ? 1 : std::min(tiles.highest(), threads);

    KernelWriter k(program_);
    const Pointer keys = k.scratch(DType::f32, depth_ * padded_length_);
    const Pointer values = k.scratch(DType::f32, value_panels_ * length_ * value_pitch_);
    const Pointer scores = k.scratch(DType::f32, tiles_.scores.rows * padded_length_);
    k.parallel(heads * parts, queries_ * padded_length_ * (depth_ + width_) / (lanes_ * parts),
               [&](const Expr& item) {
                 const Expr head = item / parts;
                 pack_keys(k, head, keys);
                 pack_values(k, head, values);
                 k.loop(item % parts * tiles / parts, (item % parts + 1) * tiles / parts,
                        [&](const Expr& tile) {
                          const Expr query =
                              queries_.is_fixed()
                                  ? overlapped_start(tile, tiles_.scores.rows, queries_)
                                  : tile * tiles_.scores.rows;
                          compute_scores(k, head, query, keys, scores);
                          weigh_values(k, head, query, scores, exponentiate(k, head, query, scores),
                                       values);
                        });
               });
    k.launch(concat("attention ", shape_name({heads, queries_, length_, depth_}), " tile ",
                    shape_name({tiles_.scores.rows, tiles_.scores.columns})),
             2 * heads * queries_ * length_ * (depth_ + width_));
  }

 private:
  AttentionKnobs choose_tiles(const AttentionSize& size) const {
    return tuned(program_, size, choose_attention(program_.machine(), size));
  }

  // An open extent is taken for one that any tile divides.
  AttentionSize size_for_cost_model() const {
    return {queries_.is_fixed() ? queries_.number() : 840,
            length_.is_fixed() ? round_up(length_.number(), lanes_) : 384, depth_, width_};
  }

  // With an open number of queries, the spare rows of the last tile repeat the last one.
  Expr query_at(const Expr& first, const Expr& row) const {
    return queries_.is_fixed() ? first + row : at_most(first + row, queries_ - 1);
  }

  Pointer row_of(KernelWriter& k, const Tensor& tensor, const Expr& head, const Expr& row) const {
    return Place{{{head_axes_, head}, {{last_ - 1}, row}}}.in(k, tensor);
  }

  // Runs `body(first key, keys)` for the whole panels of keys, and for a narrower last one.
  void for_key_panels(KernelWriter& k,
                      const std::function<void(const Expr&, int64_t)>& body) const {
    const int64_t width = tiles_.scores.columns;
    k.loop(padded_length_ / width, [&](const Expr& panel) { body(panel * width, width); });
    if (const int64_t rest = (padded_length_ % width).number(); rest > 0)
      body(padded_length_ - rest, rest);
  }

  // [panel, depth, key in the panel]. The padding repeats the last key.
  void pack_keys(KernelWriter& k, const Expr& head, const Pointer& packed) const {
    const int64_t width = tiles_.scores.columns;
    k.loop(padded_length_ / lanes_, [&](const Expr& vector) {
      const Expr key = vector * lanes_;
      const Expr panel_start = key / width * width;
      const Expr pitch =
          length_.is_fixed() ? at_most(Expr(padded_length_) - panel_start, width) : width;
      const Pointer to = packed + panel_start * depth_ + key % width;
      k.vector_loop(depth_, lanes_, [&](const Expr& first, int64_t count) {
        std::vector<Expr> square;
        square.reserve(lanes_);
        for (int64_t i = 0; i < lanes_; ++i) {
          const Expr row = length_ == padded_length_ ? key + i : at_most(key + i, length_ - 1);
          square.push_back(widen((row_of(k, keys_, head, row) + first).load(count), lanes_, 0));
        }
        square = transpose_square(square);
        for (int64_t i = 0; i < count; ++i) (to + (first + i) * pitch).store(square[i]);
      });
    });
  }

  // [panel, key, column in the panel]
  void pack_values(KernelWriter& k, const Expr& head, const Pointer& packed) const {
    k.loop(value_panels_, [&](const Expr& panel) {
      const Expr first = overlapped_start(panel, tiles_.values.columns, width_);
      k.loop(length_, [&](const Expr& key) {
        for (int64_t column = 0; column < tiles_.values.columns; column += lanes_) {
          const Expr part = (row_of(k, values_, head, key) + first + column)
                                .load(std::min(lanes_, tiles_.values.columns - column));
          (packed + (panel * length_ + key) * value_pitch_ + column)
              .store(widen(part, std::min(lanes_, value_pitch_), 0));
        }
      });
    });
  }

  void compute_scores(KernelWriter& k, const Expr& head, const Expr& query, const Pointer& keys,
                      const Pointer& scores) const {
    const Tensor& q = work_.queries;
    std::vector<Pointer> rows;
    rows.reserve(tiles_.scores.rows);
    for (int64_t row = 0; row < tiles_.scores.rows; ++row)
      rows.push_back(row_of(k, q, head, query_at(query, row)));
    for_key_panels(k, [&](const Expr& first, int64_t count) {
      Tile tile(k, DType::f32, {tiles_.scores.rows, count, lanes_});
      tile.multiply(rows, q.walk({last_}), keys + first * depth_);
      tile.for_each([&](int64_t row, int64_t column, const Expr& sums) {
        (scores + row * padded_length_ + first + column).store(sums);
      });
    });
  }

  // Turns scores into unnormalised weights, and returns each row's factor. Each step is taken for
  // all rows before the next, so that their latencies overlap.
  Pointer exponentiate(KernelWriter& k, const Expr& head, const Expr& query,
                       const Pointer& scores) const {
    const Pointer factors = k.local(DType::f32, tiles_.scores.rows);
    const Size vectors = ceil_div(length_, lanes_);
    // A NaN need not win the maximum: it reaches the sum by itself.
    const Reduction highest{DType::f32, kLowest, at_least};
    k.loop(tiles_.scores.rows, [&](const Expr& row) {
      const Pointer line = scores + row * padded_length_;
      const auto score_at = [&](const Expr& key, int64_t count) {
        const Expr score = (line + key).load(count) * work_.scale;
        const Place place{{{head_axes_, head}, {{last_ - 1}, query_at(query, row)}, {{last_}, key}},
                          last_,
                          count};
        return mask_ ? score + place.load(k, *mask_) : score;
      };
      const auto keep = [&](const Expr& key, const Expr& score) {
        (line + key).store(score);
        return score;
      };
      Expr most = highest.across(k, length_ / lanes_, lanes_, [&](const Expr& vector) {
        return keep(vector * lanes_, score_at(vector * lanes_, lanes_));
      });
      const Size rest = length_ % lanes_;
      const Size last = length_ - rest;
      if (!rest.is_fixed()) {
        const Variable own = k.variable(most);
        k.loop(last, vectors * lanes_, [&](const Expr& key) {
          const Expr score = select(key < length_, score_at(at_most(key, length_ - 1), 1), kLowest);
          own.set(at_least(own.get(), keep(key, score)));
        });
        most = own.get();
      } else if (rest != 0) {
        most = at_least(most, keep(last, widen(score_at(last, rest.number()), lanes_, kLowest)));
      }
      (factors + row).store(fold_lanes(most, at_least));
    });
    const VectorMath math{k.may_approximate()};
    k.loop(tiles_.scores.rows, [&](const Expr& row) {
      const Expr most = (factors + row).load();
      const Expr sums =
          Reduction::of("sum", DType::f32).across(k, vectors, lanes_, [&](const Expr& vector) {
            const Pointer at = scores + row * padded_length_ + vector * lanes_;
            const Expr weight = math.exp_of_nonpositive(at.load(lanes_) - most);
            at.store(weight);
            return weight;
          });
      // With no keys at all, the result is an empty sum.
      const Expr factor = 1 / fold_lanes(sums, operator+);
      (factors + row).store(length_.lowest() > 0 ? factor : select(length_ > 0, factor, 0));
    });
    return factors;
  }

  void weigh_values(KernelWriter& k, const Expr& head, const Expr& query, const Pointer& weights,
                    const Pointer& factors, const Pointer& values) const {
    k.loop(value_panels_, [&](const Expr& panel) {
      const Expr first = overlapped_start(panel, tiles_.values.columns, width_);
      Tile tile(k, DType::f32, tiles_.values);
      tile.multiply(rows_from(weights, tiles_.scores.rows, padded_length_), {{length_, 1}},
                    values + panel * (length_ * value_pitch_));
      tile.for_each([&](int64_t row, int64_t column, const Expr& sums) {
        const Place place{
            {{head_axes_, head}, {{last_ - 1}, query_at(query, row)}, {{last_}, first + column}},
            last_,
            sums.lanes()};
        work_.epilogue.store(k, place, sums * (factors + row).load());
      });
    });
  }

  Program& program_;
  const Attention& work_;
  int64_t last_;
  Axes head_axes_;
  Tensor keys_;
  Tensor values_;
  Size queries_;
  int64_t depth_;
  Size length_;
  int64_t width_;
  int64_t lanes_;
  AttentionKnobs tiles_;
  Size padded_length_;
  int64_t value_pitch_;
  int64_t value_panels_;
  std::optional<Tensor> mask_;
};

}  // namespace

void emit_attention(Program& program, const Attention& attention) {
  AttentionSchedule(program, attention).emit();
}

}  // namespace graft::kernelgen
