// All that a piece of work runs under: the plugins, the settings and the log.
#pragma once

#include <algorithm>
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

  // What a plugin that is lossy on purpose has declared for these settings.
  double tolerance_of(const Extension& extension) const {
    const Provision& provision = extension.provision();
    return provision.lossy_if.empty() || get<bool>(provision.lossy_if) ? provision.tolerance : 0;
  }
  double tolerance_of_backend(std::string_view name) const {
    return std::max(tolerance_of(registry->get(Kind::codegen, name)),
                    tolerance_of(registry->get(Kind::runtime, name)));
  }

  ErrorPolicy error_policy() const {
    const bool aborts = get<std::string>("error.on_limit") == "abort";
    return {log, get<int64_t>("error.limit"),
            aborts ? ErrorPolicy::OnLimit::abort : ErrorPolicy::OnLimit::go_on};
  }
};

}  // namespace graft::host
