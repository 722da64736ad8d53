// Reads a shared object as data, so that none of its code runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace graft::host {

struct LibraryFacts {
  std::optional<std::string> manifest;
  std::vector<std::string> exports;
  std::vector<std::string> needs;  // Libraries.
  std::string build_id;            // The linker's, or else a hash of the file.
};

// Throws `invalid_input` unless `file` is a shared object, `unsupported` if for another machine.
LibraryFacts inspect_library(Bytes file);

// Empty if the notes hold none.
std::string find_build_id(Bytes notes);

}  // namespace graft::host
