// From the config key `target` to backends.
#pragma once

#include "context/pass_context.hpp"

namespace graft::host {

// Also adds the target's config to the context, where that sets nothing. A lone name means a target
// before it means a backend.
Target apply_target(PassContext& context);

// Throws GRAFT_INVALID_USAGE on a pass or key that is unknown, or a value of the wrong type.
ConfigValues checked_config(const Registry& registry, const Target& target);

// What is missing of a backend's plugins, such as "the codegen 'cpu'"; empty if nothing is.
std::string missing_part(const Registry& registry, std::string_view backend);

}  // namespace graft::host
