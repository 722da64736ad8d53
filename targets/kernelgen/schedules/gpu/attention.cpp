// Attention on a GPU, as one kernel. A team of workers takes some queries through the keys, chunk
// by chunk, and scales its sums down whenever a higher score turns up. No score reaches memory.
#include <cfloat>
#include <cmath>
#include <numeric>

#include "kernelgen/schedules/common/cached_queries.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// A row's sums, of weights that are the powers of its scores less the highest.
struct WeightedSums {
  Expr highest;
  Expr weights;
  Expr values;
};

// What a task attends to. Keys and values are contiguous.
struct Attended {
  Span rows;
  Expr first_key;  // Of those that any row sees.
  Expr end_key;
  std::function<Expr(const Expr& row, const Expr& at, int64_t lanes)> query;
  std::function<Pointer(const Expr& key)> key;
  std::function<Pointer(const Expr& key)> value;
  std::function<Expr(const Expr& row, const Expr& key, const Expr& product)> score;
  std::function<void(const Expr& row, const Expr& column, const WeightedSums&)> store;
};

class TeamWriter {
 public:
  TeamWriter(KernelWriter& k, const AttentionTeam& team, int64_t depth, int64_t width)
      : k_(k),
        team_(team),
        depth_(depth),
        // Vectors that divide a row leave no edge.
        depth_lanes_(std::gcd(depth, k.machine().lanes(DType::f32))),
        lanes_(std::gcd(width, k.machine().lanes(DType::f32))),
        vectors_(width / lanes_),
        items_(team.rows / team.own_rows * vectors_),
        rounds_(ceil_div(items_, team.workers)),
        queries_(k.shared(DType::f32, team.shared_elements(depth))),
        scores_(queries_ + team.rows * depth),
        highest_(scores_ + team.rows * team.score_pitch()),
        factors_(highest_ + team.rows),
        values_(k.local(DType::f32, rounds_ * team.own_rows * lanes_)),
        weights_(k.local(DType::f32, rounds_ * team.own_rows)) {}

  void attend(const Attended& task) const {
    start(task);
    const Expr chunks = (task.end_key - task.first_key + (team_.workers - 1)) / team_.workers;
    k_.loop(chunks, [&](const Expr& chunk) {
      const Expr first = task.first_key + chunk * team_.workers;
      score(task, first + k_.worker());
      k_.barrier();
      raise_highest();
      k_.barrier();
      k_.loop(team_.rows, [&](const Expr& row) {
        const Pointer own = score_at(row, k_.worker());
        own.store(power(own.load() - (highest_ + row).load()));
      });
      k_.barrier();
      weigh(task, first);
      k_.barrier();
    });
    each_own([&](const Expr& slot, const Expr& first_row, const Expr& column) {
      for (int64_t i = 0; i < team_.own_rows; ++i) {
        const Expr row = first_row + i;
        k_.when(task.rows.holds(row), [&] {
          task.store(task.rows.first + row, column,
                     {(highest_ + row).load(), (weights_ + slot + i).load(),
                      (values_ + (slot + i) * lanes_).load(lanes_)});
        });
      }
    });
  }

 private:
  Expr power(const Expr& x) const { return VectorMath{k_.may_approximate()}.exp_of_nonpositive(x); }
  Pointer score_at(const Expr& row, const Expr& key) const {
    return scores_ + row * team_.score_pitch() + key;
  }

  // For each of this worker's parts of the results: some rows of one vector.
  void each_own(const std::function<void(const Expr& slot, const Expr& first_row,
                                         const Expr& column)>& body) const {
    constexpr int64_t kMostUnrolledRounds = 2;
    k_.unrolled_loop(rounds_, kMostUnrolledRounds, [&](const Expr& round) {
      const Expr item = round * team_.workers + k_.worker();
      k_.when(items_ % team_.workers == 0 ? Expr(1) : item < items_, [&] {
        body(round * team_.own_rows, item / vectors_ * team_.own_rows, item % vectors_ * lanes_);
      });
    });
  }

  void start(const Attended& task) const {
    const int64_t pieces = depth_ / depth_lanes_;
    k_.shared_loop(team_.rows * pieces, [&](const Expr& i) {
      (queries_ + i * depth_lanes_)
          .store(task.query(task.rows[i / pieces], i % pieces * depth_lanes_, depth_lanes_));
    });
    // It stays finite, so that a chunk of masked keys makes no NaN.
    k_.shared_loop(team_.rows, [&](const Expr& row) { (highest_ + row).store(-FLT_MAX); });
    each_own([&](const Expr& slot, const Expr&, const Expr&) {
      for (int64_t i = 0; i < team_.own_rows; ++i) {
        (weights_ + slot + i).store(0);
        (values_ + (slot + i) * lanes_).store(k_.constant({DType::f32, lanes_}, 0));
      }
    });
    k_.barrier();
  }

  // Of one key, for all rows. A key past the end gets the lowest.
  void score(const Attended& task, const Expr& wanted) const {
    const Expr key = at_most(wanted, task.end_key - 1);
    const Pointer elements = task.key(key);
    std::vector<Variable> products;
    products.reserve(team_.rows);
    for (int64_t row = 0; row < team_.rows; ++row)
      products.push_back(k_.variable({DType::f32, 1}, 0));
    k_.loop(depth_ / depth_lanes_, [&](const Expr& piece) {
      const Expr right = promote((elements + piece * depth_lanes_).load(depth_lanes_));
      for (int64_t row = 0; row < team_.rows; ++row) {
        const Expr left = (queries_ + row * depth_ + piece * depth_lanes_).load(depth_lanes_);
        Expr sum = products[row].get();
        for (int64_t lane = 0; lane < depth_lanes_; ++lane)
          sum = multiply_add(take_lanes(left, lane, 1), take_lanes(right, lane, 1), sum);
        products[row].set(sum);
      }
    });
    for (int64_t row = 0; row < team_.rows; ++row)
      score_at(row, k_.worker()).store(products[row].get());
    k_.loop(team_.rows, [&](const Expr& row) {
      const Pointer own = score_at(row, k_.worker());
      own.store(
          select(wanted < task.end_key, task.score(task.rows[row], key, own.load()), -HUGE_VAL));
    });
  }

  // A NaN need not win: it reaches the sums by itself.
  void raise_highest() const {
    k_.shared_loop(team_.rows, [&](const Expr& row) {
      const Expr before = (highest_ + row).load();
      const Variable most = k_.variable(before);
      k_.loop(team_.workers,
              [&](const Expr& key) { most.set(at_least(most.get(), score_at(row, key).load())); });
      (highest_ + row).store(most.get());
      (factors_ + row).store(power(before - most.get()));
    });
  }

  void weigh(const Attended& task, const Expr& first_key) const {
    each_own([&](const Expr& slot, const Expr& first_row, const Expr& column) {
      std::vector<Variable> weights;
      std::vector<Variable> values;
      for (int64_t i = 0; i < team_.own_rows; ++i) {
        const Expr factor = (factors_ + first_row + i).load();
        weights.push_back(k_.variable((weights_ + slot + i).load() * factor));
        values.push_back(k_.variable((values_ + (slot + i) * lanes_).load(lanes_) * factor));
      }
      k_.loop(at_most(task.end_key - first_key, team_.workers), [&](const Expr& key) {
        const Expr value = promote((task.value(first_key + key) + column).load(lanes_));
        for (int64_t i = 0; i < team_.own_rows; ++i) {
          const Expr weight = score_at(first_row + i, key).load();
          weights[i].set(weights[i].get() + weight);
          values[i].set(multiply_add(weight, value, values[i].get()));
        }
      });
      for (int64_t i = 0; i < team_.own_rows; ++i) {
        (weights_ + slot + i).store(weights[i].get());
        (values_ + (slot + i) * lanes_).store(values[i].get());
      }
    });
  }

  KernelWriter& k_;
  AttentionTeam team_;
  int64_t depth_;
  int64_t depth_lanes_;
  int64_t lanes_;    // Of the values.
  int64_t vectors_;  // In a row of them.
  int64_t items_;
  int64_t rounds_;
  // The team's, by row.
  Pointer queries_;
  Pointer scores_;
  Pointer highest_;
  Pointer factors_;  // That the sums so far are scaled by.
  // Each worker's own sums.
  Pointer values_;
  Pointer weights_;
};

}  // namespace

void emit_for_gpu(const Attention& work, Program& program) {
  const int64_t last = work.queries.rank() - 1;
  const Axes head_axes = axis_range(0, last - 1);
  const Size heads = length(work.keys.walk(head_axes));
  const Size& keys = work.keys.dims[last - 1];
  const int64_t depth = work.queries.dims[last].number();
  const int64_t width = work.values.dims[last].number();
  const Tiling rows(work.queries.dims[last - 1], work.team.rows, Tiling::Edge::overhang);

  KernelWriter k(program);
  k.set_workers(work.team.workers);
  k.parallel(heads * rows.tiles(), 1, [&](const Expr& item) {
    const Expr head = item / rows.tiles();
    const auto place = [&](const Expr& row, const Expr& at = 0, int64_t lanes = 1) {
      return Place{{{head_axes, head}, {{last - 1}, row}, {{last}, at}}, last, lanes};
    };
    const Attended task{
        .rows = rows[item % rows.tiles()],
        .first_key = 0,
        .end_key = keys,
        .query =
            [&](const Expr& row, const Expr& at, int64_t lanes) {
              return splat(place(row, at, lanes).load(k, work.queries), lanes);
            },
        .key = [&](const Expr& key) { return place(key).in(k, work.keys); },
        .value = [&](const Expr& key) { return place(key).in(k, work.values); },
        .score =
            [&](const Expr& row, const Expr& key, const Expr& product) {
              const Expr score = product * work.scale;
              return work.mask ? score + place(row, key).load(k, *work.mask) : score;
            },
        .store =
            [&](const Expr& row, const Expr& column, const WeightedSums& sums) {
              // With no keys at all, the result is an empty sum.
              const Expr factor = 1 / sums.weights;
              work.epilogue.store(
                  k, place(row, column, sums.values.lanes()),
                  sums.values * (keys.lowest() > 0 ? factor : select(keys > 0, factor, 0)));
            }};
    TeamWriter(k, work.team, depth, width).attend(task);
  });
  k.launch(concat("attention ", shape_name({heads, rows.extent(), keys, depth}), " rows ",
                  work.team.rows),
           2 * heads * rows.extent() * keys * (depth + width));
}

void emit_for_gpu(const CachedAttention& work, Program& program) {
  const Sizes& dims = work.queries.dims;
  const Size& shared = work.keys.dims[1];
  const int64_t depth = dims[3].number();
  const Tiling rows(dims[2] * work.group(), work.team.rows, Tiling::Edge::overhang);

  KernelWriter k(program);
  k.set_workers(work.team.workers);
  k.parallel(dims[0] * shared * rows.tiles(), 1, [&](const Expr& item) {
    const CachedQueries queries(k, work, item / rows.tiles() / shared,
                                item / rows.tiles() % shared);
    const auto first_seen = [&](const Expr& row) {
      return work.window > 0 ? at_least(queries.limit(row) - work.window, 0) : Expr(0);
    };
    const Span own = rows[item % rows.tiles()];
    const Attended task{
        .rows = own,
        .first_key = first_seen(own.first),
        .end_key = queries.limit(own[own.count - 1]),
        .query =
            [&](const Expr& row, const Expr& at, int64_t lanes) {
              return promote(queries[row].place(at, lanes).load(k, work.queries));
            },
        .key = [&](const Expr& key) { return queries.row_of(work.keys, key); },
        .value = [&](const Expr& key) { return queries.row_of(work.values, key); },
        .score =
            [&](const Expr& row, const Expr& key, const Expr& product) {
              Expr score = queries.score(product);
              if (work.bias) score = score + queries[row].place(key).load(k, *work.bias);
              return select((key >= first_seen(row)) & (key < queries.limit(row)), score,
                            -HUGE_VAL);
            },
        .store =
            [&](const Expr& row, const Expr& column, const WeightedSums& sums) {
              const Query query = queries[row];
              work.epilogue.store(
                  k, query.place(column, sums.values.lanes()),
                  sums.values * normaliser(k, work, query.head, sums.highest, sums.weights));
            }};
    TeamWriter(k, work.team, depth, depth).attend(task);
  });
  const Size& keys = work.keys.dims[2];
  k.launch(concat("cached attention ", shape_name({dims[1], dims[2], keys, depth}), " rows ",
                  work.team.rows),
           4 * product(dims) * (work.is_causal ? larger(keys - dims[2] / 2, 1) : keys));
}

}  // namespace graft::kernelgen
