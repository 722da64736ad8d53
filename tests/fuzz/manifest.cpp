// What the search reads from a plugin folder: shared objects, their manifests, and target files.
#include "loader/manifest.hpp"

#include "fuzz.hpp"
#include "loader/elf.hpp"

void fuzz(std::string_view input) {
  using namespace graft::host;
  if (input.starts_with("\177ELF")) {
    parse_manifest(inspect_library(bytes_of(input)).manifest.value_or(""));
    return;
  }
  try {
    require(!parse_target(input).backends.empty(), "a target has no backends");
  } catch (const graft::Error&) {
    require(!parse_manifest(input).name.empty(), "a plugin has no name");
  }
}
