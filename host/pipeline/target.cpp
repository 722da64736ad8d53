#include "pipeline/target.hpp"

#include <algorithm>

namespace graft::host {
namespace {

Target find_target(const Registry& registry, const std::string& name) {
  if (const auto found = registry.targets().find(name); found != registry.targets().end())
    return found->second;

  const Names backends = split(name, ',');
  Names known = keys_of(registry.all(Kind::codegen));
  if (backends.size() <= 1) {
    for (const auto& [target, description] : registry.targets()) {
      if (!contains(known, target)) known.push_back(target);
    }
  }
  // The default has to work whichever files are missing, since the caller did not ask for it.
  for (const std::string& backend : backends.empty() ? Names{name} : backends) {
    if (!registry.find(Kind::codegen, backend) && name != kDefaultTarget) {
      throw usage_error(unknown_name(backends.size() > 1 ? "backend" : "target", backend, known),
                        registry.explain_rejections());
    }
  }
  return {.name = name, .backends = complete_backends(backends)};
}

}  // namespace

Target apply_target(PassContext& context) {
  Target target = find_target(*context.registry, context.get<std::string>("target"));
  concerning(concat("the target '", target.name, "'"),
             [&] { context.settings.config.merge(checked_config(*context.registry, target)); });
  return target;
}

ConfigValues checked_config(const Registry& registry, const Target& target) {
  // A missing plugin takes its keys and passes with it, and is reported by itself.
  const bool is_complete = std::ranges::all_of(target.backends, [&](const std::string& backend) {
    return missing_part(registry, backend).empty();
  });
  for (const std::string& pass : target.pipeline) {
    if (is_complete) registry.get(Kind::pass, pass);
  }
  ConfigValues config;
  for (const auto& [key, value] : target.config) {
    if (is_complete || registry.find_key(key)) config[key] = registry.get_key(key).accept(value);
  }
  return config;
}

std::string missing_part(const Registry& registry, std::string_view backend) {
  for (const Kind kind : {Kind::codegen, Kind::runtime}) {
    const Extension* part = registry.find(kind, backend);
    if (!part) return concat("the ", kind, " '", backend, "'");
    const std::string& device = part->provision().device;
    if (!device.empty() && !registry.find(Kind::device, device))
      return concat("the device '", device, "'");
  }
  return {};
}

}  // namespace graft::host
