// Typed settings, which the host and plugins' manifests declare.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/json.hpp"

namespace graft::host {

// "bool", "int", "float" or "string", and the zero of such a type.
std::string_view type_name(const ConfigValue& value);
std::optional<ConfigValue> zero_of_type(std::string_view name);

std::string to_text(const ConfigValue& value);

struct ConfigKey {
  std::string key;
  ConfigValue default_value;  // Also gives the type.
  std::string help;
  std::string plugin;  // Empty for the host's own.
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
  std::vector<std::string> choices;  // If there are any, a string is one of them.

  // Both yield a value of the key's type, or throw GRAFT_INVALID_USAGE.
  ConfigValue accept(ConfigValue value) const;
  ConfigValue parse(std::string_view text) const;
};

inline constexpr std::string_view kDefaultTarget = "cpu";

const std::vector<ConfigKey>& host_config_keys();

}  // namespace graft::host
