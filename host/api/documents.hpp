// The JSON documents that embed.h describes.
#pragma once

#include "context/pass_context.hpp"

namespace graft::host {

std::string plugins_json(const Registry& registry);
// Throws GRAFT_INVALID_USAGE if nothing has that name or path.
std::string plugin_json(const Registry& registry, std::string_view name);
std::string targets_json(const Registry& registry);
std::string devices_json(const PassContext& context);
std::string config_json(const Registry& registry);
std::string settings_json(const Settings& settings);

}  // namespace graft::host
