#include "loader/registry.hpp"

#include <algorithm>

namespace graft::host {
namespace {

std::string shadowed_by(const std::string& path) {
  return concat("shadowed by ", path.empty() ? "a plugin that is part of the program" : path);
}

}  // namespace

Registry::Registry(const std::vector<std::shared_ptr<const Plugin>>& plugins,
                   const std::vector<fs::path>& folders) {
  for (const ConfigKey& key : host_config_keys()) keys_.emplace(key.key, key);
  for (const auto& plugin : plugins) {
    if (plugin->path().empty() || is_new_file(plugin->path())) add(plugin);
  }
  for (const fs::path& folder : folders) search(folder);
}

void Registry::search(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; entry != end; entry.increment(failure))
    paths.push_back(entry->path());
  if (failure && failure != std::errc::no_such_file_or_directory)
    rejections_.push_back(
        {folder, Error::of_system(GRAFT_INVALID_INPUT, "cannot read the folder", failure.value())});

  std::ranges::sort(paths);
  for (const fs::path& path : paths) {
    const std::string name = path.filename();
    const bool is_target = name.ends_with(".target.json");
    if (name.starts_with('.') || !(is_target || name.ends_with(".so")) || !is_new_file(path))
      continue;
    try {
      if (is_target) {
        add(parse_target(as_text(InputFile(path).content(Access::read).bytes())), path);
      } else {
        add(std::make_shared<const Plugin>(path));
      }
    } catch (const Error& error) {
      rejections_.push_back({path, error});
    }
  }
}

bool Registry::is_new_file(const fs::path& path) {
  std::error_code failure;
  const fs::path real = fs::canonical(path, failure);
  return files_.insert(failure ? path : real).second;
}

void Registry::add(const std::shared_ptr<const Plugin>& plugin) {
  const Manifest& manifest = plugin->manifest();
  const auto first = std::ranges::find(findings_, manifest.name, [](const Finding& finding) {
    return std::string_view(finding.plugin->manifest().name);
  });
  if (first != findings_.end()) {
    const std::string status = shadowed_by(first->plugin->path());
    findings_.push_back({plugin, status, Names(manifest.provides.size(), status)});
    return;
  }
  check_keys(manifest);
  Finding& finding = findings_.emplace_back(Finding{plugin, "ok"});
  for (const Provision& provision : manifest.provides)
    finding.provision_statuses.push_back(add(plugin, provision));
  for (const ConfigKey& key : manifest.config) keys_.emplace(key.key, key);
  for (const Target& target : manifest.targets) add(target, plugin->path());
}

std::string Registry::add(const std::shared_ptr<const Plugin>& plugin, const Provision& provision) {
  if (!provision.kind) {
    return "rejected: " +
           unknown_name("kind", provision.kind_name, {kKindNames.begin(), kKindNames.end()});
  }
  const auto [entry, is_new] = extensions_[static_cast<size_t>(*provision.kind)].try_emplace(
      provision.name, plugin, provision);
  return is_new ? "ok" : shadowed_by(entry->second.plugin().path());
}

void Registry::add(Target target, std::string path) {
  target.path = std::move(path);
  const auto [entry, is_new] = targets_.try_emplace(target.name, target);
  if (!is_new) shadowed_targets_.push_back({std::move(target), shadowed_by(entry->second.path)});
}

// A codegen and its runtime may both declare a key, but have to agree on its type.
void Registry::check_keys(const Manifest& manifest) const {
  for (const ConfigKey& key : manifest.config) {
    const ConfigKey* first = find_key(key.key);
    if (first && first->default_value.index() != key.default_value.index()) {
      throw invalid_input("the plugin '", manifest.name, "' declares the config key '", key.key,
                          "' as ", type_name(key.default_value), ", and ",
                          first->plugin.empty() ? "the host" : first->plugin, " as ",
                          type_name(first->default_value));
    }
  }
}

const Extension* Registry::find(Kind kind, std::string_view name) const {
  const auto found = all(kind).find(name);
  return found == all(kind).end() ? nullptr : &found->second;
}

const ConfigKey* Registry::find_key(std::string_view key) const {
  const auto found = keys_.find(key);
  return found == keys_.end() ? nullptr : &found->second;
}

const Extension& Registry::get(Kind kind, std::string_view name) const {
  if (const Extension* found = find(kind, name)) return *found;
  throw usage_error(unknown_name(to_string(kind), name, keys_of(all(kind))), explain_rejections());
}

std::string Registry::explain_rejections() const {
  std::string text;
  for (const auto& [path, error] : rejections_)
    text += concat("\n  ", path, " was rejected: ", error.what());
  return text;
}

const ConfigKey& Registry::get_key(std::string_view key) const {
  if (const ConfigKey* found = find_key(key)) return *found;
  throw usage_error(unknown_name("config key", key, keys_of(keys_)));
}

}  // namespace graft::host
