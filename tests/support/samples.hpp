// The tensors and random numbers of the plugin checker serve the tests too.
#pragma once

#include "samples/compare.hpp"
#include "samples/random.hpp"
#include "samples/run.hpp"

namespace graft::test {
using namespace samples;
}  // namespace graft::test
