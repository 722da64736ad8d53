#include "kernelgen/plan/regions.hpp"

#include <algorithm>
#include <set>

namespace graft::kernelgen {
namespace {

constexpr int64_t kMostRegions = 25;

std::vector<std::pair<Range, Range>> runs_along(const Window& window, size_t axis, int64_t input,
                                                int64_t output) {
  const auto first_at_or_past = [&](int64_t tap, int64_t place) {
    const int64_t distance = place + window.pads_before[axis] - (tap * window.dilations[axis]);
    return std::min(ceil_div(std::max<int64_t>(distance, 0), window.strides[axis]), output);
  };
  std::set<int64_t> ends{output};
  for (int64_t tap = 0; tap < window.taps[axis]; ++tap)
    ends.insert({first_at_or_past(tap, 0), first_at_or_past(tap, input)});
  ends.erase(0);

  std::vector<std::pair<Range, Range>> runs;
  int64_t cell = 0;
  for (const int64_t end : ends) {
    int64_t before = 0;
    int64_t inside = 0;
    for (int64_t tap = 0; tap < window.taps[axis]; ++tap) {
      before += cell < first_at_or_past(tap, 0);
      inside += cell >= first_at_or_past(tap, 0) && cell < first_at_or_past(tap, input);
    }
    runs.push_back({{cell, end - cell}, {before, inside}});
    cell = end;
  }
  return runs;
}

int64_t work_of(const Region& region) {
  int64_t work = 1;
  for (size_t i = 0; i < region.cells.size(); ++i)
    work *= (region.cells[i].count * region.taps[i].count).number();
  return work;
}

}  // namespace

std::vector<Region> regions_of(const Window& window, const Sizes& input, const Sizes& output) {
  std::vector<Region> regions(1);
  for (size_t axis = 0; axis < window.taps.size(); ++axis) {
    if (!input[2 + axis].is_fixed() || !output[2 + axis].is_fixed() ||
        window.taps[axis] > kMostRegions)
      return {};
    std::vector<Region> finer;
    for (const auto& [cells, taps] :
         runs_along(window, axis, input[2 + axis].number(), output[2 + axis].number())) {
      for (Region region : regions) {
        region.cells.push_back(cells);
        region.taps.push_back(taps);
        finer.push_back(std::move(region));
      }
    }
    if (std::ssize(finer) > kMostRegions) return {};
    regions = std::move(finer);
  }
  std::ranges::sort(regions, std::greater(), work_of);
  return regions;
}

}  // namespace graft::kernelgen
