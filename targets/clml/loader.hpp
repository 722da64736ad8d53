// Finds the operator library that the config names.
#pragma once

#include <dlfcn.h>

#include <string>

#include "clml/api/operators.h"
#include "graft/cxx/context.hpp"

namespace graft::clml {

// The bundled library lies in graft/clml, beside the folder of this plugin.
inline std::string library_path(const Context& context) {
  if (std::string path = context.get_string("clml.library"); !path.empty()) return path;
  Dl_info plugin{};
  dladdr(reinterpret_cast<void*>(&library_path), &plugin);
  const std::string_view file = plugin.dli_fname ? plugin.dli_fname : "";
  return concat(file.substr(0, file.rfind('/') + 1), "../clml/operators.so");
}

// Needs no device. Throws `device_error` unless there is a library of a version that fits.
inline const graft_clml_library& load_library(const Context& context) {
  const std::string path = library_path(context);
  const auto refusal = [&](const auto&... fault) {
    return Error(GRAFT_DEVICE_ERROR, concat("the operator library '", path, "' ", fault...,
                                            "; the config key clml.library names another"));
  };
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) throw refusal("cannot be loaded (", dlerror(), ')');
  const auto entry =
      reinterpret_cast<decltype(&graft_clml_entry)>(dlsym(handle, GRAFT_CLML_ENTRY_SYMBOL));
  const graft_clml_library* library = entry ? entry() : nullptr;
  if (!library) throw refusal("gives no table through " GRAFT_CLML_ENTRY_SYMBOL);

  const std::pair<uint32_t, uint32_t> needed(GRAFT_CLML_MAJOR_VERSION, GRAFT_CLML_MINOR_VERSION);
  const std::pair found(library->major_version, library->minor_version);
  if (found < needed || found.first != needed.first) {
    throw refusal("is too ", found < needed ? "old" : "new", ": it has version ", found.first, '.',
                  found.second, " of the interface, and ", needed.first, '.', needed.second,
                  " is needed");
  }
  if (!library->operator_types || !library->open || !library->close || !library->create_operator ||
      !library->destroy_operator || !library->enqueue)
    throw refusal("has an incomplete table");
  return *library;
}

inline bool lists_type(std::string_view operator_types, std::string_view type) {
  return concat(' ', operator_types, ' ').find(concat(' ', type, ' ')) != std::string::npos;
}

}  // namespace graft::clml
