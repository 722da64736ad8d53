// Attention a few queries at a time, so that their scores never leave the cache.
#include <limits>

#include "kernelgen/schedules/common/reduction.hpp"
#include "kernelgen/schedules/common/tile.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

class AttentionSchedule {
 public:
  AttentionSchedule(const Attention& work, Program& program)
      : k_(program),
        work_(work),
        last_(work.queries.rank() - 1),
        head_axes_(axis_range(0, last_ - 1)),
        depth_(work.queries.dims[last_].number()),
        length_(work.keys.dims[last_ - 1]),
        lanes_(program.machine().lanes(DType::f32)),
        key_vectors_(ceil_div(length_, lanes_)),
        padded_length_(key_vectors_ * lanes_),
        columns_(work.values.dims[last_], work.value_tile.columns),
        value_pitch_(work.value_tile.pitch()),
        keys_(k_.scratch(DType::f32, depth_ * padded_length_)),
        values_(k_.scratch(DType::f32, columns_.tiles() * length_ * value_pitch_)),
        scores_(k_.scratch(DType::f32, work.score_tile.rows * padded_length_)) {}

  void emit() {
    const Size heads = length(work_.keys.walk(head_axes_));
    // A head is split only to keep all threads busy, since each part packs the keys again.
    const int64_t threads = k_.machine().threads;
    const Size wanted =
        1 + (threads - 1) * smaller(smaller(heads % threads, 1), is_less(heads, 4 * threads));
    const Tiling queries(work_.queries.dims[last_ - 1], work_.score_tile.rows, Tiling::Edge::tails,
                         wanted);
    const Size& parts = queries.blocks();
    const Size terms = queries.extent() * (depth_ + columns_.extent());

    k_.parallel(heads * parts, terms * key_vectors_ / parts, [&](const Expr& item) {
      const Expr head = item / parts;
      pack_keys(head);
      pack_values(head);
      queries.each_tile(k_, item % parts, [&](const Span& rows) {
        compute_scores(head, rows);
        weigh_values(head, rows, exponentiate(head, rows));
      });
    });
    k_.launch(concat("attention ", shape_name({heads, queries.extent(), length_, depth_}), " tile ",
                     shape_name({work_.score_tile.rows, work_.score_tile.columns})),
              2 * heads * length_ * terms);
  }

 private:
  Pointer row_of(const Tensor& tensor, const Expr& head, const Expr& row) {
    return Place{{{head_axes_, head}, {{last_ - 1}, row}}}.in(k_, tensor);
  }

  // [vector of keys, depth, key in the vector]. The padding repeats the last key.
  void pack_keys(const Expr& head) {
    Tiling(length_, lanes_, Tiling::Edge::overhang).each_tile(k_, [&](const Span& keys) {
      std::vector<Pointer> rows;
      rows.reserve(lanes_);
      for (int64_t i = 0; i < lanes_; ++i) rows.push_back(row_of(work_.keys, head, keys[i]));
      store_transposed(k_, rows, depth_, keys_ + keys.first * depth_);
    });
  }

  // [panel, key, column in the panel]
  void pack_values(const Expr& head) {
    columns_.each_tile(k_, [&](const Span& columns) {
      k_.loop(length_, [&](const Expr& key) {
        for (int64_t column = 0; column < columns.count; column += lanes_) {
          const Expr part = (row_of(work_.values, head, key) + columns.first + column)
                                .load(std::min(lanes_, columns.count - column));
          (values_ + (columns.number * length_ + key) * value_pitch_ + column)
              .store(widen(part, std::min(lanes_, value_pitch_), 0));
        }
      });
    });
  }

  void compute_scores(const Expr& head, const Span& rows) {
    const Tensor& queries = work_.queries;
    const std::vector<Pointer> left =
        rows_from(row_of(queries, head, rows.first), rows.count, queries.strides[last_ - 1]);
    Tiling(key_vectors_, work_.score_tile.vectors(), Tiling::Edge::tails)
        .each_tile_peeled(k_, [&](const Span& vectors) {
          const Expr first = vectors.first * lanes_;
          Tile tile(k_, multiplier_, {rows.count, vectors.count * lanes_, lanes_});
          tile.multiply(left, {keys_ + first * depth_, depth_ * lanes_},
                        {{depth_, queries.strides[last_], lanes_}});
          tile.for_each([&](int64_t row, int64_t column, const Expr& sums) {
            (scores_ + row * padded_length_ + first + column).store(sums);
          });
        });
  }

  // Scales and masks a row of scores, and returns the highest. The padding becomes the lowest.
  Expr adjust_scores(const Expr& head, const Expr& query, const Pointer& line) {
    const auto score_at = [&](const Expr& key, int64_t count) {
      const Expr score = (line + key).load(count) * work_.scale;
      const Place place{{{head_axes_, head}, {{last_ - 1}, query}, {{last_}, key}}, last_, count};
      return work_.mask ? score + place.load(k_, *work_.mask) : score;
    };
    // A NaN need not win the maximum: it reaches the sum by itself.
    const Reduction highest{DType::f32, kLowest, at_least};
    const Expr most = highest.across(k_, length_ / lanes_, lanes_, [&](const Expr& vector) {
      const Expr score = score_at(vector * lanes_, lanes_);
      (line + vector * lanes_).store(score);
      return score;
    });
    const Size rest = length_ % lanes_;
    if (rest == 0) return fold_lanes(most, at_least);
    const Expr last = k_.partial_vector(rest, {DType::f32, lanes_}, kLowest, [&](int64_t count) {
      return score_at(length_ - rest, count);
    });
    k_.when(rest > 0, [&] { (line + (length_ - rest)).store(last); });
    return fold_lanes(at_least(most, last), at_least);
  }

  // Turns scores into unnormalised weights, and returns each row's factor. Each step is taken for
  // all rows before the next, so that their latencies overlap.
  Pointer exponentiate(const Expr& head, const Span& rows) {
    const Pointer factors = k_.local(DType::f32, rows.count);
    k_.loop(rows.count, [&](const Expr& row) {
      (factors + row).store(adjust_scores(head, rows[row], scores_ + row * padded_length_));
    });
    const VectorMath math{k_.may_approximate()};
    k_.loop(rows.count, [&](const Expr& row) {
      const Expr most = (factors + row).load();
      const Expr sums = Reduction::of("sum", DType::f32)
                            .across(k_, key_vectors_, lanes_, [&](const Expr& vector) {
                              const Pointer at = scores_ + row * padded_length_ + vector * lanes_;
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

  void weigh_values(const Expr& head, const Span& rows, const Pointer& factors) {
    columns_.each_tile(k_, [&](const Span& columns) {
      Tile tile(k_, multiplier_, {rows.count, columns.count, work_.value_tile.lanes});
      tile.multiply(rows_from(scores_, rows.count, padded_length_),
                    {values_ + columns.number * (length_ * value_pitch_)},
                    {{length_, 1, value_pitch_}});
      tile.for_each([&](int64_t row, int64_t column, const Expr& sums) {
        const Place place{
            {{head_axes_, head}, {{last_ - 1}, rows[row]}, {{last_}, columns.first + column}},
            last_,
            sums.lanes()};
        k_.when(k_.owns(rows, row),
                [&] { work_.epilogue.store(k_, place, sums * (factors + row).load()); });
      });
    });
  }

  KernelWriter k_;
  const Attention& work_;
  Multiplier multiplier_ = widening_multiplier(DType::f32, DType::f32);
  int64_t last_;
  Axes head_axes_;
  int64_t depth_;
  Size length_;
  int64_t lanes_;
  Size key_vectors_;
  Size padded_length_;
  Tiling columns_;  // Of the values.
  int64_t value_pitch_;
  Pointer keys_;
  Pointer values_;
  Pointer scores_;
};

}  // namespace

void emit_for_cpu(const Attention& work, Program& program) {
  AttentionSchedule(work, program).emit();
}

}  // namespace graft::kernelgen
