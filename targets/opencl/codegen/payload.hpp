// Lays a module of one program out for the opencl runtime: its source, its weights and its
// launches.
#pragma once

#include "graft/codegen.hpp"
#include "kernelgen/module.hpp"
#include "opencl/codegen/hardware.hpp"

namespace graft::opencl {

std::string print_source(const kernelgen::Module& module, const Hardware& hardware);

void write_payload(const kernelgen::Module& module, const Shape& symbols, const Hardware& hardware,
                   PayloadBuilder& payload, const Context& context);

}  // namespace graft::opencl
