// JSON whose members stay in order.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace graft::inspect {

using Json = nlohmann::ordered_json;

// Names and paths need not be UTF-8, and should not fail a command for it.
inline std::string to_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace graft::inspect
