// For runtimes: the values that a plan's sizes have in a run.
#pragma once

#include <algorithm>

#include "graft/cxx/formulas.hpp"

namespace graft::launch {

class SizeValues {
 public:
  // Calls `apply`, unless it last succeeded for the same symbols.
  template <class Apply>
  void update(std::span<const Formula> formulas, std::span<const int64_t> symbols,
              const Apply& apply) {
    if (is_applied_ && std::ranges::equal(symbols, std::span(values_).first(symbols.size())))
      return;
    is_applied_ = false;
    evaluate_formulas(formulas, symbols, values_);
    apply();
    is_applied_ = true;
  }

  int64_t operator()(int64_t reference) const { return value_of(reference, values_); }

 private:
  std::vector<int64_t> values_;
  bool is_applied_ = false;
};

}  // namespace graft::launch
