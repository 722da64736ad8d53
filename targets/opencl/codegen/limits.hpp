// Holds nodes and kernels against what the device can take, so that a compile finds out and no run.
#pragma once

#include <optional>
#include <string>

#include "graft/codegen.hpp"
#include "kernelgen/module.hpp"
#include "opencl/codegen/hardware.hpp"

namespace graft::opencl {

// Why the node's tensors do not fit the device's buffers, if they do not.
std::optional<std::string> find_oversized_tensor(Node node, const Hardware& hardware);

// Throws `unsupported` if what the schedules have added, such as a padded copy, does not fit.
void require_fit(const kernelgen::Module& module, const Shape& symbols, const Hardware& hardware);

}  // namespace graft::opencl
