// Checks a kernel against the rules of kernel.hpp, so that a schedule's mistake is found where it
// is made and not in a backend.
#pragma once

#include "kernelgen/ir/kernel.hpp"

namespace graft::kernelgen {

// Throws an internal error that quotes the first instruction at fault.
void verify(const Kernel& kernel);

}  // namespace graft::kernelgen
