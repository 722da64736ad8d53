// Random valid graphs.
#pragma once

#include <cstdint>

#include "property/sample.hpp"

namespace graft::test {

// The same seed gives the same sample.
Sample generate(uint64_t seed);

}  // namespace graft::test
