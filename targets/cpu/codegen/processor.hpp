// The processor that code is generated for.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "graft/cxx/context.hpp"
#include "kernelgen/ir/kernel.hpp"
#include "kernelgen/machine.hpp"

namespace graft::cpu {

struct Processor {
  std::string triple;
  std::string architecture;
  std::string name;                   // LLVM's. It tunes the code, but enables nothing.
  std::vector<std::string> features;  // From features.hpp.
  kernelgen::Machine machine;
  bool is_host = false;

  bool is_x86() const { return architecture == "x86_64"; }
  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }
};

// Those that the context names, or this machine's. The most capable comes first.
std::vector<Processor> select_processors(const Context& context);

// Without the extensions for dot products that these kernels do not use, so that a model of floats
// runs on more processors.
Processor needed_by(std::span<const kernelgen::Kernel> kernels, Processor processor);

}  // namespace graft::cpu
