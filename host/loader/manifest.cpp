#include "loader/manifest.hpp"

#include <algorithm>
#include <set>

#include "context/settings.hpp"
#include "graph/syntax.hpp"
#include "support/json.hpp"

namespace graft::host {
namespace {

constexpr int64_t kTargetFormatVersion = 1;

// Names stand in lists with commas, and in messages.
std::string read_name(const JsonObject& fields, std::string_view key,
                      std::optional<std::string> fallback = {}) {
  std::string name = fields.text(key, std::move(fallback));
  if (!is_plain_name(name))
    throw invalid_input("'", name, "' is no valid ", key,
                        ": use letters, digits, '-', '_' and '.'");
  return name;
}

template <class Enum, size_t Count>
std::optional<Enum> find_enum(const std::array<std::string_view, Count>& names,
                              std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

void read_pass(const JsonObject& fields, Provision& pass) {
  const std::string phase = fields.text("phase", std::string(to_string(pass.phase)));
  const std::optional<Phase> known = find_enum<Phase>(kPhaseNames, phase);
  if (!known)
    throw invalid_input(unknown_name("phase", phase, {kPhaseNames.begin(), kPhaseNames.end()}));
  pass.phase = *known;
  const int64_t level = fields.integer("level", pass.level);
  if (level < 0 || level > kMaxOptLevel)
    throw invalid_input("a pass's level is from 0 to ", kMaxOptLevel, ", not ", level);
  pass.level = static_cast<int>(level);
  pass.prerequisites = fields.texts("requires");
  pass.after = fields.texts("after");
  pass.before = fields.texts("before");
  pass.is_opt_in = fields.flag("opt_in", false);
  pass.backends = fields.texts("backends");
}

Attribute read_preset(const JsonObject& fields, const Signature::Parameter& parameter) {
  const std::string& name = parameter.name;
  switch (parameter.kind) {
    case GRAFT_ATTRIBUTE_INT: return {name, fields.integer("default")};
    case GRAFT_ATTRIBUTE_FLOAT: return {name, fields.number("default", 0)};
    case GRAFT_ATTRIBUTE_STRING: return {name, fields.text("default")};
    case GRAFT_ATTRIBUTE_FLOATS: return {name, fields.numbers("default")};
    default: return {name, fields.integers("default")};
  }
}

Signature::Parameter read_parameter(const JsonObject& fields) {
  const std::string name = fields.text("name");
  if (word_or_quoted(name) != name)
    throw invalid_input("'", name,
                        "' is no valid name of an attribute: use letters, digits and '_'");
  const std::string type = fields.text("type");
  Names types;
  for (const auto& [known, kind] : kAttributeTypes) {
    if (types.emplace_back(known) != type) continue;
    Signature::Parameter parameter{name, kind};
    if (fields.has("default")) parameter.preset = read_preset(fields, parameter);
    return parameter;
  }
  throw invalid_input(unknown_name("type", type, types));
}

void read_op(const JsonObject& fields, Provision& op) {
  if (op.name.find('.') == std::string::npos)
    throw invalid_input("the name of the op '", op.name, "' needs a '.', as in 'com.example.Op'");
  const auto count = [&](std::string_view key, int64_t fallback, int64_t least) {
    constexpr int64_t kMost = 1024;
    const int64_t number = fields.integer(key, fallback);
    if (number < least || number > kMost)
      throw invalid_input("'", key, "' is from ", least, " to ", kMost, ", not ", number);
    return static_cast<size_t>(number);
  };
  Signature& signature = op.signature;
  signature.min_inputs = count("inputs", 1, 0);
  signature.max_inputs = signature.min_inputs + count("optional_inputs", 0, 0);
  signature.output_count = count("outputs", 1, 1);
  for (const JsonObject& entry : fields.objects("attributes")) {
    const auto& added = signature.attributes.emplace_back(read_parameter(entry));
    if (std::ranges::count(signature.attributes, added.name, &Signature::Parameter::name) > 1)
      throw invalid_input("it lists the attribute '", added.name, "' twice");
  }
}

void note_unknown_fields(const JsonObject& fields, const Names& known, Manifest& manifest) {
  for (const std::string& key : fields.keys()) {
    if (!contains(known, key)) manifest.unknown_fields.push_back(unknown_name("field", key, known));
  }
}

Names fields_of(std::optional<Kind> kind) {
  Names known{"kind", "name", "description", "tolerance", "lossy_if"};
  const auto add = [&](std::initializer_list<std::string> more) {
    known.insert(known.end(), more);
  };
  if (kind == Kind::pass)
    add({"phase", "level", "requires", "after", "before", "opt_in", "backends"});
  if (kind == Kind::runtime) add({"device", "own_threads"});
  if (kind == Kind::op) add({"inputs", "optional_inputs", "outputs", "attributes"});
  return known;
}

void check_tolerance(const Provision& provision, const std::vector<ConfigKey>& keys) {
  if (provision.tolerance < 0) throw invalid_input("a tolerance cannot be negative");
  const auto flag = std::ranges::find(keys, provision.lossy_if, &ConfigKey::key);
  if (!provision.lossy_if.empty() &&
      (flag == keys.end() || !std::holds_alternative<bool>(flag->default_value))) {
    throw invalid_input("'lossy_if' names '", provision.lossy_if,
                        "', which its config does not declare as a bool");
  }
}

Provision read_provision(const JsonObject& fields, const std::string& plugin) {
  Provision provision{.kind_name = read_name(fields, "kind"),
                      .name = read_name(fields, "name", plugin),
                      .description = fields.text("description", ""),
                      .tolerance = fields.number("tolerance", 0),
                      .lossy_if = fields.text("lossy_if", ""),
                      .device = fields.text("device", ""),
                      .has_own_threads = fields.flag("own_threads", false)};
  provision.kind = find_enum<Kind>(kKindNames, provision.kind_name);
  if (provision.kind == Kind::pass) read_pass(fields, provision);
  if (provision.kind == Kind::op) read_op(fields, provision);
  return provision;
}

ConfigKey read_config_key(const JsonObject& fields, const std::string& plugin) {
  ConfigKey key{.key = read_name(fields, "key"), .help = fields.text("help", ""), .plugin = plugin};
  if (fields.has("default") && !fields.has("type")) {
    key.default_value = fields.scalar("default");
    return key;
  }
  const std::string type = fields.text("type");
  const std::optional<ConfigValue> zero = zero_of_type(type);
  if (!zero) throw invalid_input(unknown_name("type", type, {"bool", "int", "float", "string"}));
  key.default_value = *zero;
  try {
    if (fields.has("default")) key.default_value = key.accept(fields.scalar("default"));
  } catch (const Error& error) {
    throw invalid_input(error.what());
  }
  return key;
}

Target read_target(const JsonObject& fields) {
  fields.refuse_fields_but(
      {"version", "name", "description", "backends", "pipeline", "arch", "config"});
  Target target{.name = read_name(fields, "name"),
                .description = fields.text("description", ""),
                .backends = complete_backends(fields.texts("backends")),
                .pipeline = fields.texts("pipeline"),
                .config = fields.scalars("config")};
  if (fields.texts("backends").empty())
    throw invalid_input("the target '", target.name, "' lists no backends");
  const JsonObject arch = fields.object("arch");
  arch.refuse_fields_but({"triple", "cpu"});
  for (const std::string& key : arch.keys()) target.config["arch." + key] = arch.text(key, "");
  return target;
}

// Comes first, since the rest may mean something else under another version.
void read_versions(const JsonObject& fields, Manifest& manifest) {
  const std::vector<int64_t> abi =
      fields.has("abi") ? fields.integers("abi") : std::vector<int64_t>{1, 1};
  if (abi.size() != 2 || abi[0] > abi[1]) throw invalid_input("'abi' must be [lowest, highest]");
  if (GRAFT_ABI_VERSION < abi[0] || GRAFT_ABI_VERSION > abi[1]) {
    throw unsupported("it needs ABI version ", abi[0],
                      abi[0] < abi[1] ? concat(" to ", abi[1]) : "", ", and this Graft has ",
                      GRAFT_ABI_VERSION);
  }
  manifest.min_abi = abi[0];
  manifest.max_abi = abi[1];
  manifest.op_set = fields.integer("op_set", 1);
  if (manifest.op_set < 1 || manifest.op_set > GRAFT_OP_SET_REVISION) {
    throw unsupported("it knows revision ", manifest.op_set, " of the op set, and this Graft has ",
                      GRAFT_OP_SET_REVISION);
  }
}

}  // namespace

Names complete_backends(const Names& backends) {
  Names complete;
  for (const std::string& backend : backends) {
    if (!contains(complete, backend)) complete.push_back(backend);
  }
  if (!contains(complete, kReferenceBackend)) complete.emplace_back(kReferenceBackend);
  return complete;
}

// Fields that it does not know are passed over: they are for newer hosts.
Manifest parse_manifest(std::string_view json) {
  const JsonObject fields = JsonObject::parse(json);
  Manifest manifest{std::string(json)};
  read_versions(fields, manifest);
  manifest.name = read_name(fields, "name");
  manifest.version = fields.text("version", "0");
  manifest.description = fields.text("description", "");
  manifest.takes_symbolic_extents = fields.flag("symbolic_extents", false);

  note_unknown_fields(fields,
                      {"name", "version", "description", "abi", "op_set", "symbolic_extents",
                       "provides", "config", "targets"},
                      manifest);

  for (const JsonObject& entry : fields.objects("config")) {
    manifest.config.push_back(read_config_key(entry, manifest.name));
    note_unknown_fields(entry, {"key", "type", "default", "help"}, manifest);
  }
  std::set<std::pair<std::string, std::string>> seen;
  for (const JsonObject& entry : fields.objects("provides")) {
    const Provision& added = manifest.provides.emplace_back(read_provision(entry, manifest.name));
    if (!seen.emplace(added.kind_name, added.name).second)
      throw invalid_input("it lists the ", added.kind_name, " '", added.name, "' twice");
    check_tolerance(added, manifest.config);
    note_unknown_fields(entry, fields_of(added.kind), manifest);
  }
  for (const JsonObject& entry : fields.objects("targets"))
    manifest.targets.push_back(read_target(entry));
  if (manifest.provides.empty() && manifest.targets.empty())
    throw invalid_input("it provides nothing");
  return manifest;
}

Target parse_target(std::string_view json) {
  const JsonObject fields = JsonObject::parse(json);
  fields.expect_version(kTargetFormatVersion);
  return read_target(fields);
}

}  // namespace graft::host
