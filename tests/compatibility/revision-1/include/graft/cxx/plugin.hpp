// Declares a plugin: its manifest and what it provides.
//
//   GRAFT_PLUGIN(R"({ ...manifest... })", graft::pass<drop_repeated_relu>("drop-repeated-relu"))
#pragma once

#include <initializer_list>
#include <string_view>

#include "graft/cxx/context.hpp"
#include "graft/plugin.h"

namespace graft {

// One table under one name. `pass`, `codegen` and their like make these.
struct Provided {
  std::string_view interface_name;
  std::string_view name;
  const void* table;
};

inline const void* find_provided(std::initializer_list<Provided> all, graft_str interface_name,
                                 graft_str name) {
  for (const Provided& provided : all) {
    if (provided.interface_name == view(interface_name) && provided.name == view(name))
      return provided.table;
  }
  return nullptr;
}

namespace detail {

// Makes an instance, from the context if it has a use for one.
template <class Instance>
graft_code create_instance(void* /*data*/, const graft_call* call, void** instance) {
  return guard(call, [&] {
    if constexpr (std::is_constructible_v<Instance, const Context&>) {
      *instance = new Instance(Context(call));
    } else {
      *instance = new Instance();
    }
  });
}

template <class Instance>
void destroy_instance(void* instance) {
  delete static_cast<Instance*>(instance);
}

}  // namespace detail
}  // namespace graft

#define GRAFT_PLUGIN(manifest, ...)                                          \
  GRAFT_MANIFEST(manifest);                                                  \
  const void* graft_plugin_entry(graft_str interface_name, graft_str name) { \
    return graft::find_provided({__VA_ARGS__}, interface_name, name);        \
  }
