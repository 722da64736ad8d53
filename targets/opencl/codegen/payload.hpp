// Lays a module out for the opencl runtime: its source, and each program's weights and launches.
#pragma once

#include "graft/codegen.hpp"
#include "kernelgen/module.hpp"
#include "opencl/codegen/hardware.hpp"

namespace graft::opencl {

// Numbers have one length, since Oclgrind counts a kernel's local memory for all whose names are
// a prefix of its own.
inline int64_t number_in_source(int64_t kernel) { return 1'000'000 + kernel; }

std::string print_source(const kernelgen::Module& module, const Hardware& hardware);

// All sections but the source.
void write_payload(const kernelgen::Module& module, const kernelgen::Program& program,
                   const kernelgen::SizeWriter& symbols, const Hardware& hardware,
                   PayloadBuilder& payload, const Context& context);

}  // namespace graft::opencl
