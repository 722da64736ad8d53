#include "context/settings.hpp"

#include "loader/registry.hpp"
#include "support/json.hpp"

namespace graft::host {

void Settings::set_opt_level(int64_t level) {
  if (level < 0 || level > kMaxOptLevel)
    throw usage_error("the opt level is a number from 0 to ", kMaxOptLevel, ", not ", level);
  opt_level = static_cast<int>(level);
}

void Settings::choose_pass(const Registry& registry, std::string_view pass, PassChoice choice) {
  passes[registry.get(Kind::pass, pass).name()] = choice;
}

void Settings::add_instrument(const Registry& registry, std::string_view instrument) {
  const std::string& name = registry.get(Kind::instrument, instrument).name();
  if (!contains(instruments, name)) instruments.push_back(name);
}

void Settings::set(const Registry& registry, std::string_view key, ConfigValue value) {
  config.insert_or_assign(std::string(key), registry.get_key(key).accept(std::move(value)));
}

void Settings::apply(const Settings& inner) {
  if (inner.opt_level) opt_level = inner.opt_level;
  for (const auto& [pass, choice] : inner.passes) passes[pass] = choice;
  for (const std::string& instrument : inner.instruments) {
    if (!contains(instruments, instrument)) instruments.push_back(instrument);
  }
  for (const auto& [key, value] : inner.config) config[key] = value;
}

bool Settings::is(std::string_view pass, PassChoice choice) const {
  const auto found = passes.find(pass);
  return found != passes.end() && found->second == choice;
}

Names Settings::chosen(PassChoice choice) const {
  Names names;
  for (const auto& [pass, its_choice] : passes) {
    if (its_choice == choice) names.push_back(pass);
  }
  return names;
}

Settings parse_settings(const Registry& registry, std::string_view json) {
  const JsonObject fields = JsonObject::parse(json);
  fields.expect_version(kContextFormatVersion);
  fields.refuse_fields_but(
      {"version", "opt_level", "required_passes", "disabled_passes", "instruments", "config"});

  Settings settings;
  if (fields.has("opt_level")) settings.set_opt_level(fields.integer("opt_level"));
  for (const std::string& pass : fields.texts("required_passes"))
    settings.choose_pass(registry, pass, PassChoice::required);
  for (const std::string& pass : fields.texts("disabled_passes")) {
    if (settings.is(pass, PassChoice::required))
      throw usage_error("the pass '", pass, "' is both required and disabled");
    settings.choose_pass(registry, pass, PassChoice::disabled);
  }
  for (const std::string& instrument : fields.texts("instruments"))
    settings.add_instrument(registry, instrument);
  for (const auto& [key, value] : fields.scalars("config")) settings.set(registry, key, value);
  return settings;
}

}  // namespace graft::host
