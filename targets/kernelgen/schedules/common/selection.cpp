// Kernels that pick elements, or rank them.
#include "kernelgen/schedules/common/line.hpp"
#include "kernelgen/schedules/common/ranking.hpp"
#include "kernelgen/schedules/common/reduction.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// Finds the first key, and then where it is.
Expr best_position(KernelWriter& k, const TopK& top, const Ranking::KeysAt& keys_at) {
  const Size extent = top.x.dims[top.axis];
  const Expr best = Reduction::of("min", key_type(top.x.dtype)).along(k, extent, keys_at);
  const DType type = position_type(extent);
  const auto place_if_best = [&](const Expr& first, int64_t lanes) {
    const Expr places = cast(k.lane_numbers(lanes), type) + cast(first, type);
    return select(equal(keys_at(first, lanes), best), places, last_key(type));
  };
  return cast(Reduction::of("min", type).along(k, extent, place_if_best), DType::i64);
}

void rank_along(KernelWriter& k, const TopK& top) {
  const Size extent = top.x.dims[top.axis];
  const Size count = top.indices.dims[top.axis];
  k.parallel(count_lines(top.x, top.axis), extent / 2 + 64 * count, [&](const Expr& number) {
    const Line line(k, top.x, top.axis, number);
    const auto keys_at = [&](const Expr& first, int64_t lanes) {
      return key_of(line.load(first, lanes), top.largest);
    };
    const auto put = [&](const Expr& rank, const Expr& position) {
      if (top.values) Line(k, *top.values, top.axis, number)[rank].store(line[position].load());
      Line(k, top.indices, top.axis, number)[rank].store(position);
    };
    if (count == 1) return put(0, best_position(k, top, keys_at));
    const Ranking ranking(k, top.x.dtype, extent, count);
    ranking.select_first(count, last_key(key_type(top.x.dtype)), keys_at);
    k.loop(count, [&](const Expr& rank) { put(rank, ranking.position(rank)); });
  });
}

// Each element sinks through the lanes' sorted lists, without a branch.
void rank_in_lanes(KernelWriter& k, const TopK& top, const Place& place) {
  const Size extent = top.x.dims[top.axis];
  const Type key{key_type(top.x.dtype), place.lanes};
  const Type position{position_type(extent), place.lanes};
  const auto along_line = [&](const Expr& index) {
    Place moved = place;
    moved.parts.push_back({{top.axis}, index});
    return moved;
  };
  struct Rank {
    Variable key;
    Variable position;
    Variable value;
  };
  std::vector<Rank> ranks;
  while (std::ssize(ranks) < top.indices.dims[top.axis].number())
    ranks.push_back(
        {k.variable(key, 0), k.variable(position, 0), k.variable({top.x.dtype, place.lanes}, 0)});
  const auto insert = [&](const Expr& index, int64_t filled) {
    Expr value = splat(along_line(index).load(k, top.x), place.lanes);
    Expr own = key_of(value, top.largest);
    Expr from = index.is_known() ? k.constant(position, index)
                                 : splat(cast(index, position.dtype), place.lanes);
    const Expr entering = own;
    for (int64_t i = 0; i < std::min(filled + 1, std::ssize(ranks)); ++i) {
      const Expr goes_before = i == filled ? Expr(1) : entering < ranks[i].key.get();
      const auto trade = [&](const Variable& held, Expr& moving) {
        const Expr old = held.get();
        held.set(select(goes_before, moving, old));
        moving = select(goes_before, old, moving);
      };
      trade(ranks[i].key, own);
      trade(ranks[i].position, from);
      trade(ranks[i].value, value);
    }
  };
  for (int64_t i = 0; i < std::ssize(ranks); ++i) insert(i, i);
  k.loop(std::ssize(ranks), extent, [&](const Expr& i) { insert(i, std::ssize(ranks)); });
  for (int64_t i = 0; i < std::ssize(ranks); ++i) {
    along_line(i).in(k, top.indices).store(ranks[i].position.get(), place.lane_stride(top.indices));
    if (top.values)
      along_line(i).in(k, *top.values).store(ranks[i].value.get(), place.lane_stride(*top.values));
  }
}

void rank_across(KernelWriter& k, const TopK& top, int64_t lane_axis) {
  const Axes others = top.x.layout_of({top.axis, lane_axis}, false);
  const int64_t widest = k.machine().lanes(DType::f32);
  const Size extent = top.x.dims[lane_axis];
  k.parallel_vectors(length(top.x.walk(others)), ceil_div(extent, widest),
                     top.x.dims[top.axis] * (6 + 4 * top.indices.dims[top.axis]),
                     [&](const Expr& line, const Expr& vector) {
                       k.vector_at(vector, extent, widest, [&](const Expr& at, int64_t lanes) {
                         rank_in_lanes(k, top,
                                       {{{others, line}, {{lane_axis}, at}}, lane_axis, lanes});
                       });
                     });
}

}  // namespace

void emit(const TopK& top, Program& program) {
  KernelWriter k(program);
  top.lane_axis ? rank_across(k, top, *top.lane_axis) : rank_along(k, top);
  k.launch(concat("top_k ", shape_name(top.x.dims)));
}

// A stable sort by each column, from the last, leaves the rows in order.
void emit(const RankRows& work, Program& program) {
  const Tensor& x = work.x;
  const Size rows = x.dims[0];
  const Size columns = x.dims[1];
  KernelWriter k(program);
  const Ranking ranking(k, x.dtype, rows, rows);
  const auto key_at = [&](const Expr& rank, const Expr& column) {
    return key_of(Line(k, x, 1, ranking.position(rank))[column].load(), false);
  };
  k.loop(rows, [&](const Expr& row) { ranking.put(row, 0, row); });
  k.loop(columns, [&](const Expr& round) {
    k.loop(rows, [&](const Expr& rank) {
      ranking.put(rank, key_at(rank, Expr(columns - 1) - round), ranking.position(rank));
    });
    ranking.sort(rows);
  });
  const Variable distinct = k.variable({}, 0);
  k.loop(rows, [&](const Expr& rank) {
    const Expr before = rank.is_known() ? rank : at_least(rank - 1, 0);
    const Variable is_same = k.variable(equal(ranking.key(before), ranking.key(rank)));
    k.loop(1, columns, [&](const Expr& column) {
      is_same.set(is_same.get() & equal(key_at(before, column), key_at(rank, column)));
    });
    distinct.set(distinct.get() + cast(!is_same.get(), DType::i64));
    Line(k, work.ranks, 0)[ranking.position(rank)].store(distinct.get());
  });
  k.launch(concat("rank_rows ", shape_name(x.dims)));
}

// Each position is written to the next free cell, and stays there if its flag is set.
void emit(const TruePlaces& work, Program& program) {
  const Size extent = work.flags.count();
  const int64_t lanes = program.machine().lanes(DType::f32);
  KernelWriter k(program);
  const Line flags(k, work.flags, 0);
  const Line places(k, work.places, 0);
  const Variable found = k.variable({}, 0);
  const auto list = [&](const Expr& first, const Size& count) {
    k.loop_while(
        count, [&](const Expr&) { return found.get() < work.places.count(); },
        [&](const Expr& i) {
          places[found.get()].store(first + i);
          found.set(found.get() + cast(flags[first + i].load(), DType::i64));
        });
  };
  k.loop(extent / lanes, [&](const Expr& vector) {
    k.when(any_lane(flags.load(vector * lanes, lanes)), [&] { list(vector * lanes, lanes); });
  });
  list(extent - extent % lanes, extent % lanes);
  k.loop(found.get(), work.places.count(), [&](const Expr& i) { places[i].store(0); });
  k.launch(concat("true_places ", extent));
}

}  // namespace graft::kernelgen
