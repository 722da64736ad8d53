#include "pipeline/cached.hpp"

#include "choices/task.hpp"
#include "loader/identity.hpp"
#include "support/binary.hpp"
#include "support/machine.hpp"

namespace graft::host {
namespace {

bool shapes_programs(const Provision& provision) {
  return provision.kind == Kind::importer || provision.kind == Kind::op ||
         provision.kind == Kind::pass || provision.kind == Kind::codegen;
}

// The files as they are now. `key_of` adds the code that has been loaded from them.
void add_software(RecordWriter& key, const Registry& registry) {
  static const std::string kHost = identity_of_code(reinterpret_cast<const void*>(&add_software));
  key.add(kHost);
  Names build_ids;
  for (const Registry::Finding& finding : registry.findings()) {
    const Manifest& manifest = finding.plugin->manifest();
    // An instrument is either not in use, or bypasses the cache.
    if (std::ranges::all_of(manifest.provides,
                            [](const Provision& one) { return one.kind == Kind::instrument; }))
      continue;
    if (build_ids.emplace_back(finding.plugin->build_id()).empty())
      throw unsupported("the plugin '", manifest.name, "' has no file to identify it");
  }
  key.add(build_ids);
}

void add_settings(RecordWriter& key, const Compilation& compilation) {
  const PassContext& context = compilation.context;
  key.add(context.settings.level(), context.settings.passes);
  // The values in force, so that spelling out a default makes no other key.
  for (const auto& [name, declaration] : context.registry->keys()) {
    if (!name.starts_with("cache.") && name != "map_files") key.add(*context.find(name));
  }
  key.add(usable_cpu_count(), compilation.target.backends, compilation.target.pipeline);
}

std::string describe_request(const Compilation& compilation, const std::list<Backend>& backends,
                             const Source& source, const Request& request,
                             const SettledInputs& inputs) {
  RecordWriter key;
  add_software(key, *compilation.context.registry);
  add_settings(key, compilation);
  for (const Backend& backend : backends) key.add(backend.name(), backend->fingerprint());
  key.add(compilation.chooser ? compilation.chooser->digest() : "", digest(source.content()));
  key.add(request.output_names, request.opens_all_dimensions, inputs.by_name.size());
  for (const auto& [name, input] : inputs.by_name) key.add(name, input.type.shape);
  for (const auto& [name, bounds] : inputs.open) key.add(name, bounds.min, bounds.max);
  return digest(key.bytes());
}

}  // namespace

std::optional<CachedCompile> CachedCompile::open(const Compilation& compilation,
                                                 const std::list<Backend>& backends,
                                                 const Source& source, const Request& request,
                                                 const SettledInputs& inputs) {
  const PassContext& context = compilation.context;
  // With `isolate`, the plugins' code is not in this process to be identified.
  if (!context.get<bool>("cache") || compilation.verifies || compilation.isolates ||
      !context.settings.instruments.empty() ||
      !(source.is_on_disk() || context.get<bool>("cache.from_memory")))
    return std::nullopt;
  try {
    const auto byte_limit = static_cast<uint64_t>(context.get<int64_t>("cache.limit_mb")) << 20;
    return CachedCompile({byte_limit, context.log},
                         describe_request(compilation, backends, source, request, inputs),
                         *context.registry, source, inputs);
  } catch (const Error& error) {
    if (error.code() == GRAFT_CANCELLED) throw;
    context.log.write(GRAFT_LOG_INFO, concat("the cache is not used: ", error.what()));
    return std::nullopt;
  }
}

std::optional<Program> CachedCompile::find(bool keeps_data) const {
  const std::optional<Dependencies> dependencies = cache_.find_dependencies(request_);
  if (!dependencies) return std::nullopt;
  try {
    return cache_.find_program(
        key_of(describe_data(*dependencies, keeps_data), dependencies->plugins));
  } catch (const Error&) {
    return std::nullopt;  // The compile will say what is missing.
  }
}

void CachedCompile::note_import(const ImportedModel& model) {
  for (const ImportedInput& input : model.inputs) {
    if (input.bound_value) dependencies_.bound_inputs.push_back(input.name);
  }
  dependencies_.external_data = model.external_data;
  data_ = describe_data(dependencies_, true);
}

void CachedCompile::store(const Program& program) {
  for (const Registry::Finding& finding : registry_->findings()) {
    const Manifest& manifest = finding.plugin->manifest();
    if (finding.plugin->is_loaded() && std::ranges::any_of(manifest.provides, shapes_programs))
      dependencies_.plugins.push_back(manifest.name);
  }
  cache_.store(request_, dependencies_, key_of(data_, dependencies_.plugins), program);
}

std::string CachedCompile::describe_data(const Dependencies& dependencies, bool keeps) const {
  RecordWriter key;
  for (const std::string& name : dependencies.bound_inputs) {
    const auto input = inputs_->by_name.find(name);
    if (input == inputs_->by_name.end()) throw invalid_input("there is no input '", name, "'");
    const auto& [type, example, given] = input->second;
    key.add(name, as_text({example, example ? type.byte_size() : 0}));
  }
  for (const FileRange& range : dependencies.external_data)
    key.add(range, digest(source_->external_data().read(range, keeps).bytes()));
  return digest(key.bytes());
}

// A file may have been rebuilt since it was loaded, and says nothing of the libraries that it
// links.
std::string CachedCompile::key_of(const std::string& data, const Names& plugins) const {
  RecordWriter key;
  key.add(request_, data);
  for (const std::string& name : plugins) {
    const auto& findings = registry_->findings();
    const auto found = std::ranges::find_if(
        findings, [&](const auto& finding) { return finding.plugin->manifest().name == name; });
    if (found == findings.end()) throw invalid_input("there is no plugin '", name, "'");
    key.add(found->plugin->loaded_identity());
  }
  return digest(key.bytes());
}

}  // namespace graft::host
