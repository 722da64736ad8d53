// Hands out ranges of one block of memory at compile time.
#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "kernelgen/ir/size.hpp"

namespace graft::kernelgen {

class Arena {
 public:
  int64_t bytes() const { return end_; }

  // The smallest gap that fits, or else the end.
  int64_t allocate(int64_t size) {
    if (size == 0) return 0;
    if (const auto fit = by_size_.lower_bound({size, 0}); fit != by_size_.end()) {
      const auto [room, start] = *fit;
      remove_gap(start);
      if (room > size) add_gap(start + size, room - size);
      return start;
    }
    const int64_t start = take_gap_ending_at(end_);
    end_ = start + size;
    return start;
  }

  void release(int64_t start, int64_t size) {
    if (size == 0) return;
    int64_t end = start + size;
    if (gaps_.contains(end)) end += remove_gap(end);
    start = take_gap_ending_at(start);
    add_gap(start, end - start);
  }

 private:
  void add_gap(int64_t start, int64_t size) {
    gaps_[start] = size;
    by_size_.emplace(size, start);
  }

  int64_t remove_gap(int64_t start) {
    const int64_t size = gaps_.extract(start).mapped();
    by_size_.erase({size, start});
    return size;
  }

  // Returns the gap's start, or `end` if there is none.
  int64_t take_gap_ending_at(int64_t end) {
    const auto after = gaps_.lower_bound(end);
    if (after == gaps_.begin()) return end;
    const auto [start, size] = *std::prev(after);
    return start + size == end ? end - remove_gap(start) : end;
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

// For open sizes, whose gaps cannot be measured. Those that take turns in a slot start at one
// place, and the slot is as large as the largest, so a run only has to add sizes up.
class OpenArena {
 public:
  size_t allocate(const Size& size) {
    // The free slot that is likely to be nearest in size; better too large than too small.
    const auto misfit = [wanted = size.typical(), this](size_t slot) {
      const int64_t spare = slots_[slot].typical - wanted;
      return std::pair(spare < 0, std::abs(spare));
    };
    if (free_.empty()) {
      free_.insert(slots_.size());
      slots_.emplace_back();
    }
    const size_t number = free_.extract(std::ranges::min_element(free_, {}, misfit)).value();
    Slot& slot = slots_[number];
    if (std::ranges::find(slot.sizes, size) == slot.sizes.end()) slot.sizes.push_back(size);
    slot.typical = std::max(slot.typical, size.typical());
    return number;
  }

  void release(size_t slot) { free_.insert(slot); }

  // Of each slot, and then the end.
  Sizes starts(int64_t first) const {
    Sizes all{first};
    for (const Slot& slot : slots_) {
      Size largest = 0;
      for (const Size& size : slot.sizes) largest = larger(largest, size);
      all.push_back(all.back() + largest);
    }
    return all;
  }

 private:
  struct Slot {
    Sizes sizes;
    int64_t typical = 0;
  };

  std::vector<Slot> slots_;
  std::set<size_t> free_;
};

}  // namespace graft::kernelgen
