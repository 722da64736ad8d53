// Random valid graphs.
#pragma once

#include <cstdint>

#include "samples/sample.hpp"

namespace graft::samples {

// The same seed gives the same sample.
Sample generate(uint64_t seed);

}  // namespace graft::samples
