// Chooses how elementwise work goes through memory.
#pragma once

#include "kernelgen/plan/plan.hpp"

namespace graft::kernelgen {

// Of an output whose cells are computed a column at a time, and interleaved in registers.
inline constexpr int64_t kMostColumns = 8;

Epilogue copy_of(const Tensor& from, const Tensor& to);

void add_map(Plan& plan, const Epilogue& work, const std::string& name);

// Maps of one shape, each with its output one element after the one before.
void add_columns(Plan& plan, const std::vector<Epilogue>& columns, const std::string& name);

}  // namespace graft::kernelgen
