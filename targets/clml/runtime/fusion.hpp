// Joins a network's operators into the larger ones that the library at hand has. That happens at
// load, so that an artifact runs with any library that has its plain operators.
#pragma once

#include "clml/network.hpp"

namespace graft::clml {

// `operator_types` are the library's, and `largest_buffer` is the device's.
Network fuse_operators(Network network, std::string_view operator_types, uint64_t largest_buffer);

}  // namespace graft::clml
