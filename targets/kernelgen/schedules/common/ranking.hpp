// Puts elements in order, as integer keys that ascend.
#pragma once

#include "kernelgen/program/kernel_writer.hpp"

namespace graft::kernelgen {

DType key_type(DType element);
inline int64_t last_key(DType key) { return key == DType::i32 ? INT32_MAX : INT64_MAX; }
// Both zeros have one key, and so have all NaNs, which are above all numbers.
Expr key_of(const Expr& element, bool largest_first);
// The narrowest that holds every position along a line.
inline DType position_type(const Size& extent) {
  return extent.highest() < INT32_MAX ? DType::i32 : DType::i64;
}

// A list of keys, each with the position that it came from, in the task's scratch space.
class Ranking {
 public:
  using KeysAt = std::function<Expr(const Expr& first, int64_t lanes)>;

  // For the first `most` of a line of `extent` elements of that type.
  Ranking(KernelWriter& k, DType element, const Size& extent, const Size& most);

  Expr key(const Expr& rank) const { return (keys_ + rank).load(); }
  Expr position(const Expr& rank) const { return cast((positions_ + rank).load(), DType::i64); }
  void put(const Expr& rank, const Expr& key, const Expr& position) const;

  // Equal keys keep their order.
  void sort(const Expr& count) const;
  // Lists the `wanted` first of the line's keys that are at most `bound`, in order, and returns how
  // many there are. It wants at least one.
  Expr select_first(const Expr& wanted, int64_t bound, const KeysAt& keys_at) const;

 private:
  void sort_by_insertion(const Expr& count) const;
  void sort_by_digits(const Expr& count) const;

  KernelWriter& k_;
  Size extent_;
  int64_t lanes_;
  Size room_;
  // Both have a second half, which sorting by digits moves them to and from.
  Pointer keys_;
  Pointer positions_;
};

}  // namespace graft::kernelgen
