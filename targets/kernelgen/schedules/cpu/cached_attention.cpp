// Attention over a cache on a processor.
#include <cfloat>
#include <cmath>

#include "kernelgen/schedules/common/cached_queries.hpp"
#include "kernelgen/schedules/common/tile.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

class CachedAttentionSchedule {
 public:
  CachedAttentionSchedule(const CachedAttention& work, Program& program)
      : k_(program),
        work_(work),
        group_(work.group()),
        depth_(work.queries.dims[3].number()),
        lanes_(work.score_tile.lanes),
        width_(work.score_tile.columns),
        length_(work.keys.dims[2]),
        span_(work.partial ? Size(work.chunk) : round_up(length_, width_)),
        keys_(k_.scratch(DType::f32, depth_ * span_)),
        scores_(k_.scratch(DType::f32, work.score_tile.rows * span_)) {}

  void emit() {
    const Size steps = work_.partial ? 1 : work_.queries.dims[2];
    const Tiling rows(steps * group_, work_.score_tile.rows, Tiling::Edge::tails, work_.parts);
    const Size shared = work_.keys.dims[1];
    const Size parts = work_.partial ? work_.partial->dims[2] : rows.blocks();
    const Size seen = work_.is_causal ? larger(length_ - steps / 2, 1) : length_;  // On average.
    const Size products = rows.extent() * seen * depth_;
    k_.parallel(
        work_.keys.dims[0] * shared * parts, ceil_div(products / 4, parts), [&](const Expr& item) {
          queries_.emplace(k_, work_, item / parts / shared, item / parts % shared);
          chunk_ = work_.partial ? item % parts : Expr(0);
          const Expr block = work_.partial ? Expr(0) : item % parts;
          first_ = chunk_ * work_.chunk;
          const Expr last = limit_of(work_.partial ? Expr(0) : rows.end(block) - 1);
          pack_keys(first_seen(work_.partial ? Expr(0) : rows.begin(block)), keys_until(last));
          rows.each_tile(k_, block, [&](const Span& span) { attend(span); });
        });
    k_.launch(
        concat("cached attention ", shape_name({work_.queries.dims[1], steps, length_, depth_}),
               " tile ", shape_name({work_.score_tile.rows, width_})),
        4 * work_.keys.dims[0] * shared * products);
  }

 private:
  Query query_of(const Expr& row) const { return (*queries_)[row]; }
  Expr limit_of(const Expr& row) const { return queries_->limit(row); }

  // From here on, keys are counted from the task's first.
  Expr keys_until(const Expr& limit) const { return at_most(at_least(limit - first_, 0), span_); }
  Expr first_seen(const Expr& row) const {
    return work_.window > 0 ? keys_until(limit_of(row) - work_.window) : Expr(0);
  }
  Pointer row_of(const Tensor& cache, const Expr& key) {
    return queries_->row_of(cache, first_ + key);
  }
  void each_panel(const Expr& begin, const Expr& end, const Builder::LoopBody& body) {
    k_.loop(begin / width_, (end + (width_ - 1)) / width_,
            [&](const Expr& panel) { body(panel * width_); });
  }

  // [vector of keys, depth, key in the vector]. The padding repeats the last key.
  void pack_keys(const Expr& begin, const Expr& end) {
    each_panel(begin, end, [&](const Expr& panel) {
      k_.loop(width_ / lanes_, [&](const Expr& vector) {
        const Expr first = panel + vector * lanes_;
        std::vector<Pointer> rows;
        for (int64_t i = 0; i < lanes_; ++i) {
          rows.push_back(row_of(work_.keys, at_most(first + i, end - 1)));
          if (work_.partial) prefetch_after(first + i);
        }
        store_transposed(k_, rows, depth_, keys_ + first * depth_);
      });
    });
  }

  // One step reads each row once, from memory. Its values come next, and then the next task's keys.
  void prefetch_after(const Expr& key) {
    for (int64_t at = 0; at < depth_; at += kCacheLine / byte_width(work_.keys.dtype)) {
      (row_of(work_.values, key) + at).prefetch();
      (row_of(work_.keys, key + work_.chunk) + at).prefetch();
    }
  }

  void attend(const Span& rows) {
    const Expr begin = first_seen(rows.first);
    const Expr end = keys_until(limit_of(rows[rows.count - 1]));
    std::vector<Pointer> queries;
    queries.reserve(rows.count);
    for (int64_t i = 0; i < rows.count; ++i)
      queries.push_back(query_of(rows[i]).place().in(k_, work_.queries));
    each_panel(begin, end, [&](const Expr& first) {
      Tile tile(k_, widening_multiplier(DType::f32, DType::f32), {rows.count, width_, lanes_});
      tile.multiply(queries, {keys_ + first * depth_, depth_ * lanes_}, {{depth_, 1, lanes_}});
      tile.for_each([&](int64_t row, int64_t column, const Expr& sums) {
        (scores_ + row * span_ + first + column).store(sums);
      });
    });

    const Pointer factors = k_.local(DType::f32, rows.count);
    k_.loop(rows.count, [&](const Expr& i) {
      (factors + i).store(adjust_scores(rows[i], scores_ + i * span_, begin, end));
    });
    k_.loop(rows.count, [&](const Expr& i) {
      const Expr most = (factors + i).load();
      const Expr sum = exponentiate(scores_ + i * span_, most, begin, end);
      const Query query = query_of(rows[i]);
      if (!work_.partial) return (factors + i).store(normaliser(k_, work_, query.head, most, sum));
      (partial_of(query) + depth_).store(most);
      (partial_of(query) + depth_ + 1).store(sum);
    });
    weigh_values(rows, begin, end, factors);
  }

  Pointer partial_of(const Query& query) {
    return Query{query.sample, query.head, chunk_}.place().in(k_, *work_.partial);
  }

  void each_vector(const Expr& begin, const Expr& end, const Builder::LoopBody& body) {
    k_.loop(begin / lanes_, (end + (lanes_ - 1)) / lanes_,
            [&](const Expr& vector) { body(vector * lanes_); });
  }

  // Scales and masks a row of scores, and returns the highest, which is finite.
  Expr adjust_scores(const Expr& row, const Pointer& line, const Expr& begin, const Expr& end) {
    const Expr own_begin = first_seen(row);
    const Expr own_end = keys_until(limit_of(row));
    const Expr lane = k_.lane_numbers(lanes_);
    const Variable most = k_.variable({DType::f32, lanes_}, -FLT_MAX);
    each_vector(begin, end, [&](const Expr& first) {
      Expr score = queries_->score((line + first).load(lanes_));
      if (work_.bias) {
        k_.masked(lanes_, at_most(end - first, lanes_), [&] {
          score = score + query_of(row).place(first_ + first, lanes_).load(k_, *work_.bias);
        });
      }
      Expr is_seen = lane < cast(own_end - first, DType::i32);
      if (work_.window > 0) is_seen = is_seen & (lane >= cast(own_begin - first, DType::i32));
      score = select(is_seen, score, -HUGE_VAL);
      (line + first).store(score);
      // A NaN need not win: it reaches the sum by itself.
      most.set(at_least(most.get(), score));
    });
    return fold_lanes(most.get(), at_least);
  }

  Expr exponentiate(const Pointer& line, const Expr& most, const Expr& begin, const Expr& end) {
    const Variable sum = k_.variable({DType::f32, lanes_}, 0);
    each_vector(begin, end, [&](const Expr& first) {
      const Expr power =
          VectorMath{k_.may_approximate()}.exp_of_nonpositive((line + first).load(lanes_) - most);
      (line + first).store(power);
      sum.set(sum.get() + power);
    });
    return fold_lanes(sum.get(), operator+);
  }

  void weigh_values(const Span& rows, const Expr& begin, const Expr& end, const Pointer& factors) {
    const TileShape shape = work_.value_tile;
    Tiling(depth_, shape.columns).each_tile(k_, [&](const Span& columns) {
      Tile tile(k_, widening_multiplier(DType::f32, work_.values.dtype),
                {rows.count, columns.count, shape.lanes});
      k_.loop(begin, end, [&](const Expr& key) {
        tile.multiply(rows_from(scores_ + key, rows.count, span_),
                      {row_of(work_.values, key) + columns.first}, {});
      });
      tile.for_each([&](int64_t row, int64_t column, const Expr& sums) {
        const Query query = query_of(rows[row]);
        if (work_.partial) return (partial_of(query) + columns.first + column).store(sums);
        k_.when(k_.owns(rows, row), [&] {
          work_.epilogue.store(k_, query.place(columns.first + column, sums.lanes()),
                               sums * (factors + row).load());
        });
      });
    });
  }

  KernelWriter k_;
  const CachedAttention& work_;
  int64_t group_;
  int64_t depth_;
  int64_t lanes_;
  int64_t width_;  // Keys in a tile of scores.
  Size length_;
  Size span_;  // The most keys of a task, in whole tiles.
  Pointer keys_;
  Pointer scores_;

  // Of the task.
  std::optional<CachedQueries> queries_;
  Expr chunk_;
  Expr first_;
};

void emit_join(const CachedAttention& work, Program& program) {
  const Tensor& partial = *work.partial;
  const Size heads = partial.dims[1];
  const Size chunks = partial.dims[2];
  const Size depth = work.queries.dims[3];
  const int64_t lanes = program.machine().lanes(DType::f32);
  KernelWriter k(program);
  const Pointer factors = k.scratch(DType::f32, chunks);
  k.parallel(partial.dims[0] * heads, chunks * (16 + depth / lanes), [&](const Expr& item) {
    const Query query{item / heads, item % heads, 0};
    const auto part = [&](const Expr& chunk) {
      return Query{query.sample, query.head, chunk}.place().in(k, partial);
    };
    const Variable most = k.variable({DType::f32, 1}, -FLT_MAX);
    k.loop(chunks,
           [&](const Expr& i) { most.set(at_least(most.get(), (part(i) + depth).load())); });
    const Variable sum = k.variable({DType::f32, 1}, 0);
    k.loop(chunks, [&](const Expr& i) {
      const Expr factor =
          VectorMath{k.may_approximate()}.exp_of_nonpositive((part(i) + depth).load() - most.get());
      (factors + i).store(factor);
      sum.set(multiply_add((part(i) + depth + 1).load(), factor, sum.get()));
    });
    const Expr factor = normaliser(k, work, query.head, most.get(), sum.get());
    k.vector_loop(depth, lanes, [&](const Expr& at, int64_t count) {
      const Variable total = k.variable({DType::f32, count}, 0);
      k.loop(chunks, [&](const Expr& i) {
        total.set(multiply_add((part(i) + at).load(count), (factors + i).load(), total.get()));
      });
      work.epilogue.store(k, query.place(at, count), total.get() * factor);
    });
  });
  k.launch(concat("join attention ", shape_name({heads, chunks, depth})));
}

}  // namespace

void emit_for_cpu(const CachedAttention& work, Program& program) {
  CachedAttentionSchedule(work, program).emit();
  if (work.partial) emit_join(work, program);
}

}  // namespace graft::kernelgen
