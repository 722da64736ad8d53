// Turns a sample with fixed shapes into one with symbols, which then runs at other sizes too.
#pragma once

#include "samples/sample.hpp"
#include "support/samples.hpp"

namespace graft::test {

// Some axes of the first input become symbols, and the other shapes follow. A node that cannot take
// that becomes an input.
Sample opened(const Sample& sample, Random& random);

// The inputs for other values of the symbols: their elements are cut off, or repeated.
Tensors resized_inputs(const Sample& sample, const Dims& symbol_values);

}  // namespace graft::test
