// A plugin, and the things that it provides.
#pragma once

#include <memory>
#include <mutex>

#include "graft/codegen.h"
#include "graft/importer.h"
#include "graft/instrument.h"
#include "graft/op.h"
#include "graft/pass.h"
#include "graft/runtime.h"
#include "loader/manifest.hpp"
#include "support/files.hpp"

namespace graft::host {

class Plugin {
 public:
  // Reads the manifest and runs none of the file's code.
  explicit Plugin(const fs::path& path);
  // One that is part of the program.
  Plugin(std::string_view manifest, graft_plugin_entry_fn entry);

  const Manifest& manifest() const { return manifest_; }
  // Both are empty if it is part of the program.
  const std::string& path() const { return path_; }
  const std::string& build_id() const { return build_id_; }

  bool is_bundled() const;

  // These two load the library if need be. The identity covers the libraries that it links.
  graft_plugin_entry_fn entry() const;
  std::string loaded_identity() const;
  bool is_loaded() const;

 private:
  Manifest manifest_;
  std::string path_;
  std::string build_id_;
  mutable std::mutex mutex_;
  mutable graft_plugin_entry_fn entry_ = nullptr;
  mutable std::string loaded_identity_;
};

// One thing that a plugin provides, of a kind that this host knows.
class Extension {
 public:
  Extension(std::shared_ptr<const Plugin> plugin, const Provision& provision)
      : plugin_(std::move(plugin)), provision_(&provision) {}

  const Plugin& plugin() const { return *plugin_; }
  const Provision& provision() const { return *provision_; }
  const std::string& name() const { return provision_->name; }
  const std::string& plugin_name() const { return plugin_->manifest().name; }

  // Loads the plugin and copies the table for its kind, with zeros past the size that the plugin
  // knew. Throws if the table, or a function that is not optional, is missing.
  template <class Table>
  Table table() const;
  void check_table() const;

  // "pass 'a' of the plugin 'b' failed: ...", with the same code.
  Error blame(const Error& error) const;

 private:
  std::shared_ptr<const Plugin> plugin_;
  const Provision* provision_;
};

// Loads the plugin, and throws if anything that it provides is unusable.
void check_tables(const std::shared_ptr<const Plugin>& plugin);

}  // namespace graft::host
