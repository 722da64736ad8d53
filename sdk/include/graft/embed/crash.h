/* For a program that reports its own crashes. libgraft installs no handler. */
#ifndef GRAFT_EMBED_CRASH_H
#define GRAFT_EMBED_CRASH_H

#include "graft/embed/session.h"

/* Nonzero if this thread is loading a plugin, or is in a function of one that takes a graft_call.
 * It then sets the plugin's name and path, which last as long as that goes on. The path is empty
 * for a plugin that is part of the program. Cannot fail, and is safe in a signal handler. */
GRAFT_API int32_t graft_running_plugin(graft_str* name, graft_str* path);

#endif
