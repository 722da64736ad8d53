// The length of an axis: a number, or an expression over symbols.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "graft/cxx/dtype.hpp"
#include "graft/cxx/error.hpp"
#include "graft/graph.h"

namespace graft {
namespace detail {

// A graph with the functions that work on it.
struct GraphRef {
  const graft_graph_api* api = nullptr;
  graft_graph* handle = nullptr;

  void check(graft_code code) const {
    if (code != GRAFT_OK) throw Error(code, std::string(view(api->last_error())));
  }

  template <class Info, class Id>
  Info describe(graft_code (*function)(const graft_graph*, Id, Info*), Id id) const {
    Info info{};
    info.size = sizeof(Info);
    check(function(handle, id, &info));
    return info;
  }
};

template <class Handle, class Id>
std::vector<Handle> wrap(GraphRef graph, const Id* ids, uint64_t count) {
  std::vector<Handle> handles;
  handles.reserve(count);
  for (uint64_t i = 0; i < count; ++i) handles.emplace_back(graph, ids[i]);
  return handles;
}

}  // namespace detail

// Inclusive.
struct Bounds {
  int64_t min = 0;
  int64_t max = 0;
};

class Extent {
 public:
  // Implicit, so that a static shape is written as plain numbers.
  Extent(int64_t number = 0) : handle_(number) {
    if (number < 0) throw invalid_input("an extent of ", number, " is negative");
  }
  Extent(detail::GraphRef graph, graft_extent handle) : graph_(graph), handle_(handle) {}

  bool is_number() const { return handle_ >= 0; }
  int64_t number() const {
    if (!is_number())
      throw unsupported("the open dimension '", *this, "' stands where a fixed one is needed");
    return handle_;
  }
  graft_extent handle() const { return handle_; }

  // The symbol or the operands of an extent that is no number, and its bounds.
  graft_extent_info describe() const {
    if (is_number()) return {.size = sizeof(graft_extent_info), .min = handle_, .max = handle_};
    return graph_.describe(graph_.api->describe_extent, handle_);
  }
  graft_extent_kind kind() const { return describe().kind; }
  bool is_symbol() const { return kind() == GRAFT_EXTENT_SYMBOL; }
  Extent left() const { return {graph_, describe().left}; }
  Extent right() const { return {graph_, describe().right}; }
  Bounds bounds() const {
    const graft_extent_info info = describe();
    return {info.min, info.max};
  }

  friend bool operator==(Extent a, Extent b) { return a.handle_ == b.handle_; }
  friend Extent operator+(Extent a, Extent b) { return combine(GRAFT_EXTENT_ADD, a, b); }
  friend Extent operator-(Extent a, Extent b) { return combine(GRAFT_EXTENT_SUB, a, b); }
  friend Extent operator*(Extent a, Extent b) { return combine(GRAFT_EXTENT_MUL, a, b); }
  friend Extent operator/(Extent a, Extent b) { return combine(GRAFT_EXTENT_FLOOR_DIV, a, b); }
  static Extent min(Extent a, Extent b) { return combine(GRAFT_EXTENT_MIN, a, b); }
  static Extent max(Extent a, Extent b) { return combine(GRAFT_EXTENT_MAX, a, b); }

  friend std::string to_string(std::same_as<Extent> auto extent) { return extent.to_text(); }

 private:
  std::string to_text() const {
    const auto factor = [](Extent operand) {
      const graft_extent_kind own = operand.kind();
      const bool is_compound =
          own == GRAFT_EXTENT_ADD || own == GRAFT_EXTENT_SUB || own == GRAFT_EXTENT_FLOOR_DIV;
      return is_compound ? concat('(', operand.to_text(), ')') : operand.to_text();
    };
    switch (kind()) {
      case GRAFT_EXTENT_NUMBER: return concat(handle_);
      case GRAFT_EXTENT_SYMBOL: return std::string(view(describe().symbol));
      case GRAFT_EXTENT_ADD: return concat(left().to_text(), " + ", right().to_text());
      case GRAFT_EXTENT_SUB: return concat(left().to_text(), " - ", factor(right()));
      case GRAFT_EXTENT_MUL: return concat(factor(left()), " * ", factor(right()));
      case GRAFT_EXTENT_MIN: return concat("min(", left().to_text(), ", ", right().to_text(), ')');
      case GRAFT_EXTENT_MAX: return concat("max(", left().to_text(), ", ", right().to_text(), ')');
      default:
        const bool is_product = right().kind() == GRAFT_EXTENT_MUL;
        return concat(factor(left()), " / ",
                      is_product ? concat('(', right().to_text(), ')') : factor(right()));
    }
  }

  static Extent combine(graft_extent_kind kind, Extent a, Extent b) {
    if (a.is_number() && b.is_number()) return combine_numbers(kind, a.handle_, b.handle_);
    const detail::GraphRef graph = a.is_number() ? b.graph_ : a.graph_;
    graft_extent result = 0;
    graph.check(graph.api->combine_extents(graph.handle, kind, a.handle_, b.handle_, &result));
    return {graph, result};
  }

  static int64_t combine_numbers(graft_extent_kind kind, int64_t a, int64_t b) {
    int64_t result = 0;
    switch (kind) {
      case GRAFT_EXTENT_SUB: return a - b;
      case GRAFT_EXTENT_MIN: return std::min(a, b);
      case GRAFT_EXTENT_MAX: return std::max(a, b);
      case GRAFT_EXTENT_FLOOR_DIV:
        if (b == 0) throw invalid_input("an extent is divided by zero");
        return a / b;
      default:
        if (kind == GRAFT_EXTENT_ADD ? __builtin_add_overflow(a, b, &result)
                                     : __builtin_mul_overflow(a, b, &result)) {
          throw invalid_input("an extent does not fit 64 bits");
        }
        return result;
    }
  }

  detail::GraphRef graph_;
  graft_extent handle_;
};

using Shape = std::vector<Extent>;

inline Shape to_shape(const Dims& dims) { return {dims.begin(), dims.end()}; }

inline bool is_static(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](Extent extent) { return extent.is_number(); });
}

// Throws `unsupported` on a symbolic extent.
inline Dims to_dims(const Shape& shape) {
  Dims dims;
  dims.reserve(shape.size());
  for (const Extent extent : shape) dims.push_back(extent.number());
  return dims;
}

}  // namespace graft
