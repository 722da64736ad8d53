#include "api/documents.hpp"

#include <nlohmann/json.hpp>

#include "loader/elf.hpp"
#include "pipeline/target.hpp"
#include "runtime/device.hpp"
#include "support/growable.hpp"
#include "support/json.hpp"

namespace graft::host {
namespace {

Json describe(const ConfigValues& config) {
  Json values = Json::object();
  for (const auto& [key, value] : config) values[key] = to_json(value);
  return values;
}

Json describe(const ConfigKey& key) {
  return {{"key", key.key},
          {"type", type_name(key.default_value)},
          {"default", to_json(key.default_value)},
          {"help", key.help},
          {"plugin", key.plugin.empty() ? "host" : key.plugin}};
}

Json describe(const Registry& registry, const Target& target, const std::string& status) {
  Names devices;
  for (const std::string& backend : target.backends) {
    const Extension* runtime = registry.find(Kind::runtime, backend);
    const std::string device = runtime ? runtime->provision().device : "";
    if (!device.empty() && !contains(devices, device)) devices.push_back(device);
  }
  return {{"name", target.name},         {"description", target.description},
          {"backends", target.backends}, {"devices", devices},
          {"pipeline", target.pipeline}, {"config", describe(target.config)},
          {"path", target.path},         {"status", status}};
}

Json describe(const Signature& signature) {
  Json attributes = Json::array();
  for (const auto& [name, kind, preset] : signature.attributes) {
    const auto type =
        std::ranges::find(kAttributeTypes, kind, [](const auto& t) { return t.second; });
    attributes.push_back({{"name", name}, {"type", type->first}, {"required", !preset}});
  }
  return {{"inputs", signature.min_inputs},
          {"optional_inputs", signature.max_inputs - signature.min_inputs},
          {"outputs", signature.output_count},
          {"attributes", attributes}};
}

Json describe(const Provision& provision, const std::string& status) {
  Json entry{{"kind", provision.kind_name}, {"name", provision.name}};
  if (!provision.description.empty()) entry["description"] = provision.description;
  if (provision.kind == Kind::pass) {
    entry.update({{"phase", to_string(provision.phase)},
                  {"level", provision.level},
                  {"requires", provision.prerequisites},
                  {"after", provision.after},
                  {"before", provision.before},
                  {"opt_in", provision.is_opt_in},
                  {"backends", provision.backends}});
  }
  if (provision.kind == Kind::op) entry.update(describe(provision.signature));
  if (!provision.device.empty()) entry["device"] = provision.device;
  if (provision.has_own_threads) entry["own_threads"] = true;
  if (provision.tolerance > 0) entry["tolerance"] = provision.tolerance;
  if (!provision.lossy_if.empty()) entry["lossy_if"] = provision.lossy_if;
  entry["status"] = status;
  return entry;
}

std::string status_of(const Registry& registry, const Target& target) {
  try {
    checked_config(registry, target);
  } catch (const Error& error) {
    return concat("rejected: ", error.what());
  }
  Names missing;
  for (const std::string& backend : target.backends) {
    if (std::string part = missing_part(registry, backend); !part.empty())
      missing.push_back(std::move(part));
  }
  return missing.empty() ? "ok" : concat("lacks ", join(missing));
}

Json describe(const Registry& registry, const Registry::Finding& finding) {
  const Manifest& manifest = finding.plugin->manifest();
  Json entry{{"name", manifest.name},
             {"version", manifest.version},
             {"description", manifest.description},
             {"path", finding.plugin->path()},
             {"build_id", finding.plugin->build_id()},
             {"status", finding.status},
             {"abi", {manifest.min_abi, manifest.max_abi}},
             {"op_set", manifest.op_set},
             {"symbolic_extents", manifest.takes_symbolic_extents},
             {"provides", Json::array()},
             {"config", Json::array()},
             {"targets", Json::array()},
             {"unknown_fields", manifest.unknown_fields},
             {"text", manifest.text}};
  LibraryFacts linkage;
  if (const std::string& path = finding.plugin->path(); !path.empty())
    linkage = inspect_library(InputFile(path).content(Access::read).bytes());
  std::erase(linkage.exports, GRAFT_PLUGIN_ENTRY_SYMBOL);
  entry.update({{"exports", linkage.exports}, {"needs", linkage.needs}});
  for (size_t i = 0; i < manifest.provides.size(); ++i)
    entry["provides"].push_back(describe(manifest.provides[i], finding.provision_statuses[i]));
  for (const ConfigKey& key : manifest.config) entry["config"].push_back(describe(key));
  for (const Target& target : manifest.targets)
    entry["targets"].push_back(describe(registry, target, status_of(registry, target)));
  return entry;
}

Json list_hardware(const PassContext& context, const Extension& device) {
  Json found = Json::array();
  const auto table = device.table<graft_device>();
  if (!table.list_hardware) {
    const Device trial(context, device);  // Throws the reason why there is none.
    return found;
  }
  const auto add = [](void* self, const graft_hardware* given) {
    const graft_hardware hardware = read_growable(given);
    static_cast<Json*>(self)->push_back({{"name", view(hardware.name)},
                                         {"details", view(hardware.details)},
                                         {"setting", view(hardware.setting)},
                                         {"chosen", hardware.is_chosen != 0}});
  };
  Call(context, device, {}).run(table.list_hardware, table.data, add, &found);
  return found;
}

Json row(const std::string& name, std::string_view kind, std::string_view version,
         const std::string& path, const std::string& status) {
  return {{"name", name}, {"kind", kind}, {"version", version}, {"path", path}, {"status", status}};
}

}  // namespace

std::string plugins_json(const Registry& registry) {
  Json rows = Json::array();
  for (const auto& [plugin, status, provision_statuses] : registry.findings()) {
    const Manifest& manifest = plugin->manifest();
    for (size_t i = 0; i < manifest.provides.size(); ++i) {
      rows.push_back(row(manifest.provides[i].name, manifest.provides[i].kind_name,
                         manifest.version, plugin->path(), provision_statuses[i]));
    }
    for (const Target& target : manifest.targets)
      rows.push_back(row(target.name, "target", manifest.version, plugin->path(), status));
  }
  for (const auto& [path, error] : registry.rejections())
    rows.push_back(row(fs::path(path).stem(), "", "", path, concat("rejected: ", error.what())));
  return dump(rows);
}

std::string plugin_json(const Registry& registry, std::string_view name) {
  Json found = Json::array();
  Names known;
  for (const Registry::Finding& finding : registry.findings()) {
    Names names{finding.plugin->manifest().name};
    for (const Provision& provision : finding.plugin->manifest().provides)
      names.push_back(provision.name);
    std::error_code no_such_file;
    if (contains(names, name) || fs::equivalent(finding.plugin->path(), name, no_such_file))
      found.push_back(describe(registry, finding));
    if (!contains(known, names.front())) known.push_back(names.front());
  }
  if (std::error_code missing; found.empty() && fs::is_regular_file(name, missing)) {
    std::vector plugins{
        concerning(name, [&] { return std::make_shared<const Plugin>(fs::path(name)); })};
    for (const Registry::Finding& finding : registry.findings()) plugins.push_back(finding.plugin);
    const Registry with_it(plugins, {});
    found.push_back(describe(with_it, with_it.findings().front()));
  }
  if (found.empty())
    throw usage_error(unknown_name("plugin", name, known), registry.explain_rejections());
  return dump(found);
}

std::string targets_json(const Registry& registry) {
  Json targets = Json::array();
  for (const auto& [name, target] : registry.targets())
    targets.push_back(describe(registry, target, status_of(registry, target)));
  for (const auto& [target, status] : registry.shadowed_targets())
    targets.push_back(describe(registry, target, status));
  return dump(targets);
}

std::string devices_json(const PassContext& context) {
  Json devices = Json::array();
  for (const auto& [name, device] : context.registry->all(Kind::device)) {
    Json entry{{"name", name}, {"status", "ok"}, {"hardware", Json::array()}};
    try {
      entry["hardware"] = list_hardware(context, device);
    } catch (const Error& error) {
      entry["status"] = concat("unavailable: ", error.what());
    }
    devices.push_back(std::move(entry));
  }
  return dump(devices);
}

std::string config_json(const Registry& registry) {
  Json keys = Json::array();
  for (const auto& [name, key] : registry.keys()) keys.push_back(describe(key));
  return dump(keys);
}

std::string settings_json(const Settings& settings) {
  return dump({{"version", kContextFormatVersion},
               {"opt_level", settings.level()},
               {"required_passes", settings.chosen(PassChoice::required)},
               {"disabled_passes", settings.chosen(PassChoice::disabled)},
               {"instruments", settings.instruments},
               {"config", describe(settings.config)}});
}

}  // namespace graft::host
