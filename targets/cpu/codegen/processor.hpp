// The processor that code is generated for.
#pragma once

#include <string>
#include <vector>

#include "graft/cxx/context.hpp"
#include "kernelgen/machine.hpp"

namespace graft::cpu {

struct Processor {
  std::string triple;
  std::string architecture;
  std::string name;                   // LLVM's. It tunes the code, but enables nothing.
  std::vector<std::string> features;  // From features.hpp.
  kernelgen::Machine machine;

  bool is_x86() const { return architecture == "x86_64"; }
};

// The one that the context names, or this machine's.
Processor select_processor(const Context& context);

}  // namespace graft::cpu
