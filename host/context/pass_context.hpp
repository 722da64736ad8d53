// All that a piece of work runs under: the plugins, the settings and the log.
#pragma once

#include <memory>

#include "context/settings.hpp"
#include "errors/policy.hpp"
#include "loader/registry.hpp"

namespace graft::host {

struct PassContext {
  std::shared_ptr<const Registry> registry;
  Log log;
  Settings settings;
  bool is_default = true;

  // The value that is set, or else the declared default; null if nobody declares the key.
  const ConfigValue* find(std::string_view key) const {
    const auto found = settings.config.find(key);
    if (found != settings.config.end()) return &found->second;
    const ConfigKey* declared = registry->find_key(key);
    return declared ? &declared->default_value : nullptr;
  }

  // For the host's own keys.
  template <class T>
  const T& get(std::string_view key) const {
    return std::get<T>(*find(key));
  }

  ErrorPolicy error_policy() const {
    const bool aborts = get<std::string>("error.on_limit") == "abort";
    return {log, get<int64_t>("error.limit"),
            aborts ? ErrorPolicy::OnLimit::abort : ErrorPolicy::OnLimit::go_on};
  }
};

}  // namespace graft::host
