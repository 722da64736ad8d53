// The value of a setting, which is one of JSON's scalars.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

namespace graft::host {

using ConfigValue = std::variant<bool, int64_t, double, std::string>;
using ConfigValues = std::map<std::string, ConfigValue, std::less<>>;

}  // namespace graft::host
