// Builds programs for one device, and keeps their binaries on disk.
#pragma once

#include <mutex>
#include <vector>

#include "opencl/api/opencl.hpp"

namespace graft::opencl {

// Safe to use from several threads. A fault of the cache costs time, and is no error.
class Programs {
 public:
  Programs(cl_context context, cl_device_id device) : context_(context), device_(device) {}

  OwnedProgram build(std::string_view source, const std::string& options, const Context& context);

  // Call it once programs have run: some drivers finish compiling a kernel only at its first
  // launch.
  void store_binaries(const Context& context);

 private:
  struct Unsaved {
    OwnedProgram program;
    std::string key;
  };

  OwnedProgram from_source(std::string_view source, const std::string& options) const;
  OwnedProgram from_binary(const std::string& binary, const std::string& options) const;

  cl_context context_;
  cl_device_id device_;
  std::mutex mutex_;
  std::vector<Unsaved> unsaved_;
};

}  // namespace graft::opencl
