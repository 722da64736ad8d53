#include "kernelgen/schedules/common/ranking.hpp"

namespace graft::kernelgen {
namespace {

constexpr int64_t kMostInserted = 48;
// A list of fewer keys is sorted by narrow digits, which have fewer counters to clear.
constexpr int64_t kWideDigit = 11;
constexpr int64_t kNarrowDigit = 8;
constexpr int64_t kLeastForWideDigits = 2048;

}  // namespace

DType key_type(DType element) { return byte_width(element) == 8 ? DType::i64 : DType::i32; }

Expr key_of(const Expr& element, bool largest_first) {
  const Expr x = promote(element);
  const DType type = key_type(x.dtype());
  const int64_t last = last_key(type);
  Expr key;
  if (is_float(x.dtype())) {
    const Expr bits = bitcast(x, type);
    const Expr magnitude = bits & last;
    key = select(is_nan(x), last, select(bits < 0, -magnitude, magnitude));
  } else if (is_unsigned_integer(x.dtype()) && byte_width(x.dtype()) == byte_width(type)) {
    key = bitcast(x, type) ^ ~last;
  } else {
    key = cast(x, type);
  }
  return largest_first ? key ^ -1 : key;
}

Ranking::Ranking(KernelWriter& k, DType element, const Size& extent, const Size& most)
    : k_(k),
      extent_(extent),
      lanes_(k.machine().lanes(DType::f32)),
      room_(smaller(2 * most + lanes_, extent) + 1),
      keys_(k.scratch(key_type(element), 2 * room_)),
      positions_(k.scratch(position_type(extent), 2 * room_)) {}

void Ranking::put(const Expr& rank, const Expr& key, const Expr& position) const {
  (keys_ + rank).store(key);
  (positions_ + rank).store(position);
}

void Ranking::sort(const Expr& count) const {
  if (room_.highest() <= kMostInserted) return sort_by_insertion(count);
  k_.when(count <= kMostInserted, [&] { sort_by_insertion(count); });
  k_.when(count > kMostInserted, [&] { sort_by_digits(count); });
}

void Ranking::sort_by_insertion(const Expr& count) const {
  k_.loop(1, count, [&](const Expr& i) {
    const Expr own = key(i);
    const Expr from = position(i);
    const Variable gap = k_.variable({}, i);
    k_.loop_while(
        i, [&](const Expr&) { return own < key(gap.get() - 1); },
        [&](const Expr&) {
          const Expr before = gap.get() - 1;
          put(before + 1, key(before), position(before));
          gap.set(before);
        });
    put(gap.get(), own, from);
  });
}

// A radix sort of the keys' distances from the lowest, which takes no round for digits that are 0.
void Ranking::sort_by_digits(const Expr& count) const {
  const Variable low = k_.variable(key(0));
  const Variable high = k_.variable(key(0));
  k_.loop(count, [&](const Expr& i) {
    low.set(at_most(low.get(), key(i)));
    high.set(at_least(high.get(), key(i)));
  });
  const auto distance = [lowest = cast(low.get(), DType::i64)](const Expr& own) {
    return bitcast(cast(own, DType::i64) - lowest, DType::u64);
  };
  const int64_t widest = room_.highest() < kLeastForWideDigits ? kNarrowDigit : kWideDigit;
  const Expr is_short = count < kLeastForWideDigits;
  const Expr width = select(is_short, kNarrowDigit, widest);
  const Expr digits = select(is_short, 1 << kNarrowDigit, 1 << widest);
  const Pointer starts = k_.scratch(positions_.dtype(), 1 << widest);
  const Variable rest = k_.variable(distance(high.get()));
  const Variable half = k_.variable({}, 0);  // Where the latest order starts.
  k_.loop_while(
      64 / kNarrowDigit, [&](const Expr&) { return rest.get() > 0; },
      [&](const Expr& round) {
        const Expr from = half.get();
        const Expr to = Expr(room_) - from;
        const auto start_for = [&](const Expr& own) {
          const Expr shifted = distance(own) >> cast(round * width, DType::u64);
          return starts + (bitcast(shifted, DType::i64) & (digits - 1));
        };
        k_.loop(digits, [&](const Expr& digit) { (starts + digit).store(0); });
        k_.loop(count, [&](const Expr& i) {
          const Pointer start = start_for(key(from + i));
          start.store(start.load() + 1);
        });
        const Variable total = k_.variable({starts.dtype(), 1}, 0);
        k_.loop(digits, [&](const Expr& digit) {
          const Expr own = (starts + digit).load();
          (starts + digit).store(total.get());
          total.set(total.get() + own);
        });
        k_.loop(count, [&](const Expr& i) {
          const Expr own = key(from + i);
          const Pointer start = start_for(own);
          const Expr rank = cast(start.load(), DType::i64);
          start.store(rank + 1);
          put(to + rank, own, position(from + i));
        });
        half.set(to);
        rest.set(rest.get() >> cast(width, DType::u64));
      });
  k_.when(half.get() > 0, [&] {
    k_.loop(count, [&](const Expr& i) { put(i, key(i + room_), position(i + room_)); });
  });
}

// Keys that are within the bound are appended. When enough have gathered they are sorted and cut to
// those wanted, and the last of these is the new bound, which most vectors then miss as a whole.
Expr Ranking::select_first(const Expr& wanted, int64_t bound, const KeysAt& keys_at) const {
  const Expr enough = select(wanted <= kMostInserted / 2, wanted, wanted * 2);
  const Variable highest = k_.variable({keys_.dtype(), 1}, bound);
  const Variable count = k_.variable({}, 0);
  const Variable is_open = k_.variable({DType::boolean, 1}, 1);  // A key may still get in.
  const Variable next = k_.variable({}, 0);
  const Size whole_vectors = extent_ / lanes_;
  const Size vectors = ceil_div(extent_, lanes_);
  k_.loop_while(
      vectors, [&](const Expr&) { return is_open.get(); },
      [&](const Expr&) {
        const Expr most = highest.get();
        const Expr resumed = next.get();
        if (whole_vectors != 0)
          k_.loop_while(
              Expr(whole_vectors) - resumed,
              [&](const Expr& i) {
                return !any_lane(keys_at((resumed + i) * lanes_, lanes_) <= most);
              },
              [&](const Expr& i) { next.set(resumed + i + 1); });
        const Expr first = next.get() * lanes_;
        next.set(next.get() + 1);
        k_.loop(first, at_most(first + lanes_, extent_), [&](const Expr& i) {
          const Expr own = keys_at(i, 1);
          put(count.get(), own, i);
          count.set(count.get() + cast(own <= most, DType::i64));
        });
        k_.when((count.get() >= enough) | (next.get() >= vectors), [&] {
          sort(count.get());
          is_open.set(next.get() < vectors);
          k_.when(count.get() >= wanted, [&] {
            const Expr last = key(wanted - 1);
            count.set(wanted);
            highest.set(last - 1);
            is_open.set(is_open.get() & (last > ~last_key(last.dtype())));
          });
        });
      });
  return count.get();
}

}  // namespace graft::kernelgen
