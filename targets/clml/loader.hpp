// Finds the operator library that the config names.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstring>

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
// Members that the library's version lacks are zero.
inline graft_clml_library load_library(const Context& context) {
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

  if (library->major_version != GRAFT_CLML_MAJOR_VERSION) {
    throw refusal("is too ", library->major_version < GRAFT_CLML_MAJOR_VERSION ? "old" : "new",
                  ": it has version ", library->major_version, '.', library->minor_version,
                  " of the interface, and ", GRAFT_CLML_MAJOR_VERSION, ".0 is needed");
  }
  if (!library->operator_types || !library->open || !library->close || !library->create_operator ||
      !library->destroy_operator || !library->enqueue)
    throw refusal("has an incomplete table");
  graft_clml_library table{};
  std::memcpy(
      &table, library,
      library->minor_version == 0 ? offsetof(graft_clml_library, takes_strides) : sizeof table);
  return table;
}

// With those that the runtime makes for it.
inline std::string operator_types_of(const graft_clml_library& library) {
  return concat(library.operator_types,
                library.takes_strides ? " reshape transpose slice concat" : "");
}

inline bool lists_type(std::string_view operator_types, std::string_view type) {
  return concat(' ', operator_types, ' ').find(concat(' ', type, ' ')) != std::string::npos;
}

}  // namespace graft::clml
