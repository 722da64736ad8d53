// What open extents broadcast to, when any of them may be 1 in a run.
#pragma once

#include <map>

#include "expression/integer.hpp"

namespace graft::onnx {

class Builder;

class Broadcasts {
 public:
  // Thrown instead of answering with a formula, if `asks_first` is set.
  struct Ambiguous {};

  // What holds inside one body. A later node often accepts only one of two extents, which is then
  // the result in every run that succeeds. That keeps shapes simple, and patterns whole.
  struct Lessons {
    std::map<std::pair<graft_extent, graft_extent>, Extent> results;
    bool asks_first = false;
  };

  // Two numbers that differ are left for an op to refuse.
  Extent common(Builder& builder, Extent a, Extent b);

  // Learns from a node that needs the two to be equal.
  void note_equal(Extent a, Extent b);
  // The same, for their numbers of elements.
  void note_equal_counts(const Shape& from, const Shape& to);

  Lessons lessons;

 private:
  bool covers(Extent whole, Extent part) const;

  std::map<graft_extent, std::pair<Extent, Extent>> operands_;  // Of each formula.
};

// Whether there is a run in which `extent` is 1 and `other` is not.
bool may_stretch(Extent extent, Extent other);

// The shorter to spell, with a number before all.
Extent simpler(Extent a, Extent b);

}  // namespace graft::onnx
