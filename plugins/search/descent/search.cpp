// Coordinate descent. It always moves from the best result so far, so it never waits for one, and
// those of earlier runs put it where they left off.
#include "support/history.hpp"

namespace graft::strategies {
namespace {

// Results this near the best may be the best but for noise, so their surroundings are tried too.
constexpr double kNearBest = 1.04;
constexpr size_t kMostCentres = 4;

// The values to try for one knob: any label, and for a number steps that double.
std::vector<uint32_t> moves_of(const graft_knob& knob, uint32_t from, uint32_t longest_step) {
  std::vector<uint32_t> moves;
  const bool is_ordered = knob.kind == GRAFT_KNOB_NUMBER;
  for (uint32_t step = 1; step < knob.value_count; step = is_ordered ? 2 * step : step + 1) {
    if (is_ordered && step > longest_step) break;
    if (from + step < knob.value_count) moves.push_back(from + step);
    if (step <= from) moves.push_back(from - step);
  }
  return moves;
}

class Descent {
 public:
  Descent(const Space& space, uint64_t /*seed*/, const Context& /*context*/)
      : knobs_(space.knobs()), history_(space) {}

  Configurations propose(size_t most) {
    Configurations proposals;
    for (const Configuration& centre : centres()) {
      move_one_knob(centre, most, proposals);
      if (proposals.empty()) move_two_knobs(centre, most, proposals);
      if (!proposals.empty()) break;
    }
    return proposals;
  }
  void observe(const Observation& seen) { history_.observe(seen); }

 private:
  // While everything has failed, any place will do to go on from.
  Configurations centres() const {
    Configurations centres;
    const auto& ranking = history_.ranking();
    for (const auto& [time, config] : ranking) {
      const double best = ranking.begin()->first;
      if (best != History::kFailed && (time > best * kNearBest || centres.size() == kMostCentres))
        return centres;
      centres.push_back(config);
    }
    if (centres.empty()) centres.push_back(history_.space().defaults());
    return centres;
  }

  // Each batch starts with the next knob, so that all of them soon get their turn.
  void move_one_knob(const Configuration& centre, size_t most, Configurations& proposals) {
    for (size_t turn = 0; turn < knobs_.size() && proposals.size() < most; ++turn) {
      const size_t i = next_knob_++ % knobs_.size();
      Configuration moved = centre;
      for (const uint32_t value : moves_of(knobs_[i], centre[i], UINT32_MAX)) {
        moved[i] = value;
        if (proposals.size() < most) history_.take(moved, proposals);
      }
    }
  }

  // Knobs that share a resource, as a tile's sides share the registers, only gain by trading.
  void move_two_knobs(const Configuration& centre, size_t most, Configurations& proposals) {
    for (size_t second = 1; second < knobs_.size(); ++second) {
      const size_t first = second - 1;
      Configuration moved = centre;
      for (const uint32_t one : moves_of(knobs_[first], centre[first], 4)) {
        for (const uint32_t other : moves_of(knobs_[second], centre[second], 2)) {
          moved[first] = one;
          moved[second] = other;
          const bool is_trade = (one > centre[first]) != (other > centre[second]);
          if (is_trade && proposals.size() < most) history_.take(moved, proposals);
        }
      }
    }
  }

  std::span<const graft_knob> knobs_;
  History history_;
  size_t next_knob_ = 0;
};

}  // namespace
}  // namespace graft::strategies

GRAFT_PLUGIN(R"json({
  "name": "descent",
  "version": "0.1.0",
  "abi": [1, 1],
  "description": "Coordinate descent from the codegen's default",
  "provides": [{"kind": "search"}]
})json",
             graft::search<graft::strategies::Descent>("descent"))
