// Lays a program out for the opencl runtime: its source, its weights and its launches.
#pragma once

#include "graft/codegen.hpp"
#include "kernelgen/program/program.hpp"
#include "opencl/codegen/hardware.hpp"

namespace graft::opencl {

std::string print_source(const kernelgen::Program& program, const Hardware& hardware);

void write_payload(const kernelgen::Program& program, const Shape& symbols,
                   const Hardware& hardware, PayloadBuilder& payload, const Context& context);

}  // namespace graft::opencl
