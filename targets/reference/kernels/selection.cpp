// Ops that rank elements, rows or boxes.
#include <algorithm>
#include <array>
#include <numeric>

#include "call.hpp"
#include "kernels/arithmetic.hpp"

namespace graft::reference {
namespace {

// NaN ranks above all.
template <class Number>
bool is_below(Number a, Number b) {
  return a < b || (!is_nan(a) && is_nan(b));
}

// The positions of the `count` largest or smallest numbers, in order.
template <class Number>
std::vector<int64_t> rank(const std::vector<Number>& numbers, int64_t count, bool largest_first) {
  const auto comes_first = [&](int64_t a, int64_t b) {
    if (is_below(numbers[a], numbers[b])) return !largest_first;
    if (is_below(numbers[b], numbers[a])) return largest_first;
    return a < b;
  };
  std::vector<int64_t> order(numbers.size());
  std::iota(order.begin(), order.end(), 0);
  const auto last = order.begin() + std::min(count, std::ssize(order));
  std::partial_sort(order.begin(), last, order.end(), comes_first);
  order.erase(last, order.end());
  return order;
}

void top_k(Call& call) {
  const Tensor& x = call.input(0);
  const Lines from(x, call.get_int("axis"));
  const Lines to(call.output(), call.get_int("axis"));
  const bool largest_first = call.get_int("largest") != 0;
  with_wide_type(x.dtype(), [&]<class Number>(Number) {
    std::vector<Number> numbers(from.length);
    for (const int64_t line : call.range(from.count)) {
      for (const int64_t k : call.range(from.length))
        numbers[k] = x.get<Number>(from.index(line, k));
      const std::vector<int64_t> order = rank(numbers, to.length, largest_first);
      for (const int64_t k : call.range(to.length)) {
        call.output(0).copy(to.index(line, k), x, from.index(line, order.at(k)));
        call.output(1).set(to.index(line, k), order.at(k));
      }
    }
  });
}

void sort(Call& call) {
  const Tensor& x = call.input(0);
  const Lines lines(x, call.get_int("axis"));
  with_wide_type(x.dtype(), [&]<class Number>(Number) {
    std::vector<Number> numbers(lines.length);
    for (const int64_t line : call.range(lines.count)) {
      for (const int64_t k : call.range(lines.length))
        numbers[k] = x.get<Number>(lines.index(line, k));
      const std::vector<int64_t> order = rank(numbers, lines.length, call.get_int("largest") != 0);
      for (const int64_t k : call.range(lines.length))
        call.output().set(lines.index(line, k), order[k]);
    }
  });
}

void rank_rows(Call& call) {
  const Tensor& x = call.input(0);
  const int64_t width = x.dim(1);
  with_wide_type(x.dtype(), [&]<class Number>(Number) {
    const auto precedes = [&](int64_t first, int64_t second) {
      for (const int64_t k : call.range(width)) {
        const auto a = x.get<Number>((first * width) + k);
        const auto b = x.get<Number>((second * width) + k);
        if (is_below(a, b) || is_below(b, a)) return is_below(a, b);
      }
      return false;
    };
    std::vector<int64_t> order(x.dim(0));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, precedes);
    int64_t distinct = 0;
    for (const int64_t i : call.range(std::ssize(order))) {
      if (i > 0 && precedes(order[i - 1], order[i])) ++distinct;
      call.output().set(order[i], distinct);
    }
  });
}

// In single precision, so that a threshold which is just met is met as it is in the frameworks.
struct Box {
  Box(const Tensor& boxes, int64_t index) {
    for (const int64_t axis : {0, 1}) {
      const auto a = boxes.get<float>((4 * index) + axis);
      const auto b = boxes.get<float>((4 * index) + axis + 2);
      low[axis] = std::min(a, b);
      high[axis] = std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  bool overlaps(const Box& other, float threshold) const {
    const float height = std::min(high[0], other.high[0]) - std::max(low[0], other.low[0]);
    const float width = std::min(high[1], other.high[1]) - std::max(low[1], other.low[1]);
    if (height <= 0 || width <= 0) return false;
    return height * width / (area() + other.area() - (height * width)) > threshold;
  }

  std::array<float, 2> low{};
  std::array<float, 2> high{};
};

void suppress_boxes(Call& call) {
  const Tensor& scores = call.input(1);
  const int64_t count = scores.dim(2);
  const auto limit = call.input(2).get<int64_t>(0);
  const auto most_overlap = call.input(3).get<float>(0);
  std::vector<double> numbers(count);
  for (const int64_t row : call.range(scores.size(0, 2))) {
    for (const int64_t k : call.range(count)) {
      numbers[k] = scores.get((row * count) + k);
      call.output().set((row * count) + k, -1);
    }
    std::vector<Box> kept;
    for (const int64_t candidate : rank(numbers, count, /*largest_first=*/true)) {
      if (std::ssize(kept) >= limit) break;
      if (call.input_count() == 5 && !(numbers[candidate] > call.input(4).get(0))) continue;
      const Box box(call.input(0), (row / scores.dim(1) * count) + candidate);
      bool is_hidden = false;
      for (const int64_t k : call.range(std::ssize(kept))) {
        is_hidden = box.overlaps(kept[k], most_overlap);
        if (is_hidden) break;
      }
      if (is_hidden) continue;
      call.output().set((row * count) + std::ssize(kept), candidate);
      kept.push_back(box);
    }
  }
}

}  // namespace

KernelTable selection_kernels() {
  return {{"top_k", top_k},
          {"sort", sort},
          {"rank_rows", rank_rows},
          {"suppress_boxes", suppress_boxes}};
}

}  // namespace graft::reference
