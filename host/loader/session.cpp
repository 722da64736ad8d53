#include "loader/session.hpp"

#include <cstdlib>

#include "loader/library.hpp"

namespace graft::host {

Session::Session(uint32_t search) {
  const char* path = std::getenv("GRAFT_PLUGIN_PATH");
  if (path && (search & GRAFT_SEARCH_ENVIRONMENT)) {
    // An empty entry is dropped, where PATH would read it as the working folder.
    for (const std::string& folder : split(path, ':'))
      standard_folders_.push_back(fs::absolute(folder));
  }
  const std::optional<fs::path> data = xdg_folder("XDG_DATA_HOME", ".local/share");
  if (data && (search & GRAFT_SEARCH_USER)) standard_folders_.push_back(*data / "graft/plugins");
  if (host_library_path().is_absolute() && (search & GRAFT_SEARCH_BUNDLED)) {
    for (const char* folder : {"graft/plugins", "graft/targets"})
      standard_folders_.push_back(host_library_path().parent_path() / folder);
  }
}

void Session::add_plugin(std::shared_ptr<const Plugin> plugin) {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<const Plugin>> plugins = plugins_;
  plugins.push_back(std::move(plugin));
  const Registry trial(plugins, {});  // Throws if their config keys conflict.
  plugins_ = std::move(plugins);
  registry_.reset();
}

void Session::add_folder(const fs::path& folder) {
  std::error_code failure;
  if (!fs::is_directory(folder, failure))
    throw usage_error(folder.string(), ": there is no such folder of plugins");
  const std::lock_guard lock(mutex_);
  folders_.push_back(fs::absolute(folder));
  registry_.reset();
}

std::shared_ptr<const Registry> Session::registry() {
  const std::lock_guard lock(mutex_);
  if (!registry_) {
    std::vector<fs::path> folders = folders_;
    folders.insert(folders.end(), standard_folders_.begin(), standard_folders_.end());
    registry_ = std::make_shared<const Registry>(plugins_, folders);
  }
  return registry_;
}

}  // namespace graft::host
