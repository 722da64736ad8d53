// All that a search found. The first of a name wins.
#pragma once

#include <set>

#include "loader/plugin.hpp"

namespace graft::host {

class Registry {
 public:
  using Extensions = std::map<std::string, Extension, std::less<>>;
  using Targets = std::map<std::string, Target, std::less<>>;
  using ConfigKeys = std::map<std::string, ConfigKey, std::less<>>;

  // A plugin, or one thing that it provides, with "ok" or the reason why it is not in use.
  struct Finding {
    std::shared_ptr<const Plugin> plugin;
    std::string status;
    std::vector<std::string> provision_statuses;
  };
  struct Rejection {
    std::string path;
    Error error;
  };
  struct ShadowedTarget {
    Target target;
    std::string status;
  };

  Registry(const std::vector<std::shared_ptr<const Plugin>>& plugins,
           const std::vector<fs::path>& folders);

  const Extensions& all(Kind kind) const { return extensions_[static_cast<size_t>(kind)]; }
  const Extension* find(Kind kind, std::string_view name) const;
  const ConfigKey* find_key(std::string_view key) const;
  // Both throw GRAFT_INVALID_USAGE with the nearest name.
  const Extension& get(Kind kind, std::string_view name) const;
  const ConfigKey& get_key(std::string_view key) const;

  // A line for each rejected file, to follow a message about something that may be in one of them.
  std::string explain_rejections() const;

  const Targets& targets() const { return targets_; }
  const ConfigKeys& keys() const { return keys_; }

  // In the order of the search.
  const std::vector<Finding>& findings() const { return findings_; }
  const std::vector<Rejection>& rejections() const { return rejections_; }
  const std::vector<ShadowedTarget>& shadowed_targets() const { return shadowed_targets_; }

 private:
  void search(const fs::path& folder);
  bool is_new_file(const fs::path& path);
  void add(const std::shared_ptr<const Plugin>& plugin);
  std::string add(const std::shared_ptr<const Plugin>& plugin, const Provision& provision);
  void add(Target target, std::string path);
  void check_keys(const Manifest& manifest) const;

  std::array<Extensions, kKindNames.size()> extensions_;
  Targets targets_;
  ConfigKeys keys_;
  std::vector<Finding> findings_;
  std::vector<Rejection> rejections_;
  std::vector<ShadowedTarget> shadowed_targets_;
  std::set<fs::path> files_;
};

}  // namespace graft::host
