// Breeds configurations from the fastest so far, and measures those that a model of the results so
// far expects the most of.
#include "evolutionary/predictor.hpp"
#include "support/history.hpp"

namespace graft::strategies {
namespace {

// With fewer results a model would only repeat them.
constexpr size_t kLeastResults = 7;
// The model learns from at most this many, which bounds the time to train it.
constexpr size_t kMostResults = 512;
constexpr size_t kParents = 6;
constexpr size_t kOffspring = 96;
constexpr int kGenerations = 3;
// One proposal in so many is left to chance, for what the model has not seen.
constexpr uint32_t kExploration = 8;

class Evolutionary {
 public:
  Evolutionary(const Space& space, uint64_t seed, const Context& /*context*/)
      : space_(space), history_(space), dice_(seed) {}

  Configurations propose(size_t most) {
    Configurations proposals;
    Configurations parents;
    for (const auto& [time, config] : history_.ranking()) {
      if (time != History::kFailed && parents.size() < kParents) parents.push_back(config);
    }
    if (parents.empty() || history_.ranking().size() < kLeastResults) {
      // Half near the default, and half anywhere.
      for (const Configuration& child : breed({space_.defaults()})) {
        if (proposals.size() < most / 2) history_.take(child, proposals);
      }
    } else {
      for (const auto& [prediction, config] : evolve(parents)) {
        if (proposals.size() == most) break;
        if (dice_.below(kExploration) == 0) dice_.fill(history_, proposals.size() + 1, proposals);
        if (proposals.size() < most) history_.take(config, proposals);
      }
    }
    dice_.fill(history_, most, proposals);
    return proposals;
  }
  void observe(const Observation& seen) { history_.observe(seen); }

 private:
  using Ranking = std::set<std::pair<float, Configuration>>;

  Ranking evolve(const Configurations& measured) {
    const Predictor predictor = train();
    Ranking ranking;
    Configurations parents = measured;
    for (int generation = 0; generation < kGenerations; ++generation) {
      const Configurations children = breed(parents);
      if (children.empty()) break;
      Rows rows;
      for (const Configuration& child : children) add_row(rows, child);
      const std::vector<float> predictions = predictor.predict(rows);
      for (size_t i = 0; i < children.size(); ++i) ranking.emplace(predictions.at(i), children[i]);
      parents = measured;
      for (const auto& [prediction, config] : ranking) {
        if (parents.size() < measured.size() + kParents) parents.push_back(config);
      }
    }
    return ranking;
  }

  // It learns the logarithm of the time over the best, and most carefully near the best.
  Predictor train() const {
    constexpr double kFailureAsFactor = 8;
    Rows rows;
    std::vector<float> labels;
    std::vector<float> weights;
    const double best = history_.ranking().begin()->first;
    for (const auto& [time, config] : history_.ranking()) {
      if (labels.size() == kMostResults) break;
      const double factor = time == History::kFailed ? kFailureAsFactor : time / best;
      add_row(rows, config);
      labels.push_back(static_cast<float>(std::log(factor)));
      weights.push_back(static_cast<float>(1 / factor));
    }
    return {rows, labels, weights};
  }

  void add_row(Rows& rows, const Configuration& config) const {
    const std::vector<double> features = space_.features(config);
    rows.width = config.size() + features.size();
    for (const uint32_t index : config) rows.numbers.push_back(static_cast<float>(index));
    // XGBoost takes NaN for a missing value, and refuses infinities.
    for (const double feature : features)
      rows.numbers.push_back(static_cast<float>(std::clamp(feature, -1e30, 1e30)));
  }

  // Children that are new: a parent with some knobs of another, and one or two mutations.
  Configurations breed(const Configurations& parents) {
    Configurations children;
    for (size_t attempt = 0; attempt < 4 * kOffspring && children.size() < kOffspring; ++attempt) {
      Configuration child = parents[dice_.below(parents.size())];
      const Configuration& mate = parents[dice_.below(parents.size())];
      for (size_t i = 0; i < child.size(); ++i) {
        if (dice_.below(4) == 0) child[i] = mate[i];
      }
      for (uint32_t mutations = 1 + dice_.below(2); mutations > 0; --mutations) mutate(child);
      if (history_.is_new(child)) children.push_back(std::move(child));
    }
    return children;
  }

  void mutate(Configuration& config) {
    const size_t i = dice_.below(config.size());
    const graft_knob& knob = space_.knobs()[i];
    if (knob.kind != GRAFT_KNOB_NUMBER || dice_.below(2) == 0) {
      config[i] = dice_.below(knob.value_count);
    } else {
      const int64_t moved = int64_t{config[i]} + (dice_.below(2) == 0 ? 1 : -1);
      config[i] = static_cast<uint32_t>(std::clamp<int64_t>(moved, 0, knob.value_count - 1));
    }
  }

  Space space_;
  History history_;
  Dice dice_;
};

}  // namespace
}  // namespace graft::strategies

GRAFT_PLUGIN(R"json({
  "name": "evolutionary",
  "version": "0.1.0",
  "abi": [1, 1],
  "description": "Evolutionary search, guided by an XGBoost model that learns as it goes",
  "provides": [{"kind": "search"}]
})json",
             graft::search<graft::strategies::Evolutionary>("evolutionary"))
