// Ops whose elements depend on those before them, or on nothing but their position.
#pragma once

#include <string>

#include "kernelgen/program/program.hpp"

namespace graft::kernelgen {

void emit_iota(Program& program, const Tensor& output);

// Stores a size in a tensor of rank 0.
void emit_size(Program& program, const Size& size, const Tensor& output);

void emit_scan(Program& program, const std::string& kind, const Tensor& x, int64_t axis,
               const Tensor& output);

// Updates `target` in place.
void emit_scatter(Program& program, const std::string& combine, const Tensor& indices,
                  const Tensor& updates, const Tensor& target);

void emit_top_k(Program& program, const Tensor& x, int64_t axis, bool largest, const Tensor& values,
                const Tensor& indices);

}  // namespace graft::kernelgen
