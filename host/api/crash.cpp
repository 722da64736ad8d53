// Implements embed/crash.h.
#include "graft/embed/crash.h"

#include "loader/plugin.hpp"
#include "loader/running.hpp"

int32_t graft_running_plugin(graft_str* name, graft_str* path) {
  const graft::host::Plugin* plugin = graft::host::RunningPlugin::on_this_thread();
  if (!plugin) return 0;
  if (name) *name = graft::borrow(plugin->manifest().name);
  if (path) *path = graft::borrow(plugin->path());
  return 1;
}
