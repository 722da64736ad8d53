// What may be tuned in each schedule. Each function takes the cost model's knobs, and returns them
// unless the tuner or a database has others.
#pragma once

#include <string>

#include "kernelgen/plan/plan.hpp"
#include "kernelgen/plan/winograd_cost.hpp"

namespace graft::kernelgen {

ContractionKnobs tuned(Plan& plan, const std::string& name, const ProductSize& size,
                       const ContractionKnobs& modelled);

WinogradKnobs tuned(Plan& plan, const WinogradSize& size, const WinogradKnobs& modelled);

AttentionKnobs tuned(Plan& plan, const AttentionSize& size, const AttentionKnobs& modelled);

BlockProduct tuned(Plan& plan, BlockProduct modelled);

struct WindowSize {
  int64_t height;  // Of the output.
  int64_t width;
  int64_t taps;  // That are unrolled.
  std::optional<ProductSize> producer;
  bool has_fixed_strips;
};

struct WindowKnobs {
  int64_t run;
  // With a producer.
  int64_t strips = 1;
  TileShape tile{};
};

WindowKnobs tuned(Plan& plan, const std::string& name, const WindowSize& size,
                  const WindowKnobs& modelled);

}  // namespace graft::kernelgen
