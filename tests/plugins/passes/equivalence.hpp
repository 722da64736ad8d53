// Running passes on graph text, and checking that the numbers stay.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

namespace graft::test {

// None stands for the default pipeline.
using PassList = std::optional<std::vector<std::string>>;
inline PassList only(const std::string& pass) { return std::vector{pass}; }

std::string run_passes(const std::string& text, const PassList& passes, int opt_level = 3);

enum class Rounding { same, may_differ };

// Runs both graphs on `reference`, on ordinary inputs and on ones with NaN, infinities and -0.
testing::AssertionResult compute_the_same(const std::string& before, const std::string& after,
                                          Rounding rounding);

}  // namespace graft::test
