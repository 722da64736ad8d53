// Gradient-boosted trees that predict a time from features.
#pragma once

#include <xgboost/c_api.h>

#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "graft/cxx/error.hpp"

namespace graft::strategies {

// Row-major, with `width` numbers in each row.
struct Rows {
  std::vector<float> numbers;
  size_t width = 0;
};

class Predictor {
 public:
  Predictor(const Rows& rows, const std::vector<float>& labels, const std::vector<float>& weights) {
    const Handle data = matrix_of(rows);
    check(XGDMatrixSetFloatInfo(data.get(), "label", labels.data(), labels.size()));
    check(XGDMatrixSetFloatInfo(data.get(), "weight", weights.data(), weights.size()));
    DMatrixHandle training = data.get();
    BoosterHandle booster = nullptr;
    check(XGBoosterCreate(&training, 1, &booster));
    booster_.reset(booster);
    // One thread: there are few rows, and idle threads would spin while candidates are timed.
    for (const auto& [name, value] : {std::pair{"nthread", "1"},
                                      {"verbosity", "0"},
                                      {"objective", "reg:squarederror"},
                                      {"tree_method", "exact"},
                                      {"base_score", "0"},
                                      {"max_depth", "4"},
                                      {"min_child_weight", "0"},
                                      {"lambda", "0.3"},
                                      {"eta", "0.25"}})
      check(XGBoosterSetParam(booster, name, value));
    for (int round = 0; round < kRounds; ++round)
      check(XGBoosterUpdateOneIter(booster, round, training));
  }

  std::vector<float> predict(const Rows& rows) const {
    const Handle data = matrix_of(rows);
    bst_ulong count = 0;
    const float* first = nullptr;
    check(XGBoosterPredict(booster_.get(), data.get(), 0, 0, 0, &count, &first));
    return {first, first + count};
  }

 private:
  using Handle = std::unique_ptr<void, int (*)(void*)>;
  static constexpr int kRounds = 30;

  static void check(int status) {
    if (status != 0) throw internal_error("XGBoost: ", XGBGetLastError());
  }

  static Handle matrix_of(const Rows& rows) {
    DMatrixHandle matrix = nullptr;
    check(XGDMatrixCreateFromMat_omp(rows.numbers.data(), rows.numbers.size() / rows.width,
                                     rows.width, NAN, &matrix, 1));
    return {matrix, XGDMatrixFree};
  }

  Handle booster_{nullptr, XGBoosterFree};
};

}  // namespace graft::strategies
