// Where to look for plugins, and the registry that follows from it. Any thread may use it.
#pragma once

#include "errors/log.hpp"
#include "loader/registry.hpp"

namespace graft::host {

class Session {
 public:
  // `search` has the flags GRAFT_SEARCH_*. The environment is read now.
  explicit Session(uint32_t search);

  void add_plugin(std::shared_ptr<const Plugin> plugin);
  void add_folder(const fs::path& folder);

  // Later changes to the session do not reach it.
  std::shared_ptr<const Registry> registry();
  const Log& log() const { return log_; }

 private:
  Log log_;
  std::vector<fs::path> standard_folders_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Plugin>> plugins_;
  std::vector<fs::path> folders_;
  std::shared_ptr<const Registry> registry_;
};

}  // namespace graft::host
