// From the flags and the file of --context to a session's plugins and a PassContext.
#pragma once

#include "graft/embed.hpp"
#include "options.hpp"

namespace graft::cli {

// Gives the session the plugins and folders that the flags name. Settings that are at fault fail
// before any plugin is loaded, since they may have been meant to isolate it.
void add_plugins(embed::Session& session, const Options& options);

embed::PassContext context_of(const embed::Session& session, const Options& options);

}  // namespace graft::cli
