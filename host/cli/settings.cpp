#include "settings.hpp"

#include <map>
#include <set>

#include "files/disk.hpp"
#include "json.hpp"

namespace graft::cli {
namespace {

// It may be a pipe, which can be read only once.
const std::string& context_text(const std::string& path) {
  static std::map<std::string, std::string> texts;
  if (!texts.contains(path)) texts.emplace(path, read_file(path));
  return texts.at(path);
}

// The config keys and the names that the files of --plugin bring. Runs none of their code.
std::set<std::string> names_in_plugins(const embed::Session& session, const Options& options) {
  std::set<std::string> names;
  for (const std::string& path : options.plugins) {
    if (std::error_code missing; !std::filesystem::is_regular_file(path, missing))
      throw invalid_input("cannot use the plugin ", path, ": there is no such file");
    for (const Json& manifest :
         Json::parse(session.plugin_json(std::filesystem::absolute(path).string()))) {
      for (const Json& key : manifest["config"]) names.insert(key.value("key", ""));
      for (const Json& provision : manifest["provides"]) names.insert(provision.value("name", ""));
    }
  }
  return names;
}

void erase_names(Json& context, const std::set<std::string>& names) {
  for (Json& field : context) {
    if (!field.is_structured()) continue;
    for (auto item = field.begin(); item != field.end();) {
      const bool is_named = field.is_object()
                                ? names.contains(item.key())
                                : item->is_string() && names.contains(item->get<std::string>());
      item = is_named ? field.erase(item) : std::next(item);
    }
  }
}

// What only the plugins declare is left out, and checked once they are there.
void check_settings(const embed::Session& session, const Options& options, Json file) {
  const std::set<std::string> pending = names_in_plugins(session, options);
  embed::PassContext check(session);
  erase_names(file, pending);
  about(options.context_file, [&] { check.load_json(file.dump()); });
  for (const auto& [key, value] : options.config) {
    if (!pending.contains(key)) check.set_from_text(key, value);
  }
}

embed::PassContext isolation_of(const embed::Session& session, const Options& options) {
  // A name that the host does not know may be a plugin's.
  bool has_doubts = false;
  const auto doubt = [&](const auto& apply) {
    try {
      embed::PassContext trial(session);
      apply(trial);
    } catch (const Error& error) {
      if (error.code() != GRAFT_INVALID_USAGE) throw;
      has_doubts = true;
    }
  };
  Json file{{"version", 1}};
  if (const std::string& path = options.context_file; !path.empty()) {
    about(path, [&] { doubt([&](auto& trial) { trial.load_json(context_text(path)); }); });
    file = Json::parse(context_text(path), nullptr, /*allow_exceptions=*/true,
                       /*ignore_comments=*/true);
  }
  for (const auto& setting : options.config)
    doubt([&](auto& trial) { trial.set_from_text(setting.first, setting.second); });
  if (has_doubts) check_settings(session, options, file);

  const auto is_wanted = [](std::string_view key) {
    return key == "isolate" || key == "isolate.seconds";
  };
  Json config = Json::object();
  for (const auto& item : file["config"].items()) {
    if (is_wanted(item.key())) config[item.key()] = item.value();
  }
  embed::PassContext isolation(session);
  isolation.load_json(Json{{"version", 1}, {"config", config}}.dump());
  for (const auto& [key, value] : options.config) {
    if (is_wanted(key)) isolation.set_from_text(key, value);
  }
  return isolation;
}

}  // namespace

void add_plugins(embed::Session& session, const Options& options) {
  for (const std::string& path : options.plugin_dirs) session.add_plugin_dir(path);
  if (options.plugins.empty()) return;
  embed::PassContext loading = isolation_of(session, options);
  const embed::Scope scope(loading);
  for (const std::string& path : options.plugins) session.add_plugin(path);
}

embed::PassContext context_of(const embed::Session& session, const Options& options) {
  embed::PassContext context(session);
  if (const std::string& path = options.context_file; !path.empty()) {
    about(path, [&] { context.load_json(context_text(path)); });
  }
  if (options.opt_level) context.set_opt_level(*options.opt_level);
  for (const std::string& pass : options.required_passes) context.require_pass(pass);
  for (const std::string& pass : options.disabled_passes) context.disable_pass(pass);
  for (const std::string& name : options.instruments) context.add_instrument(name);
  for (const auto& [key, value] : options.config) context.set_from_text(key, value);
  return context;
}

}  // namespace graft::cli
