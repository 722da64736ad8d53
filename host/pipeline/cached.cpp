#include "pipeline/cached.hpp"

#include "loader/elf.hpp"
#include "loader/library.hpp"
#include "runtime/thread_pool.hpp"
#include "support/binary.hpp"
#include "tuning/task.hpp"

namespace graft::host {
namespace {

void add_software(RecordWriter& key, const Registry& registry) {
  static const std::string kHostBuildId =
      inspect_library(FileContent(host_library_path()).bytes()).build_id;
  key.add_text(kHostBuildId);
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
  key.add_texts(build_ids);
}

void add_settings(RecordWriter& key, const Compilation& compilation) {
  const PassContext& context = compilation.context;
  key.add_number(context.settings.level());
  key.add_texts(context.settings.chosen(PassChoice::required));
  key.add_texts(context.settings.chosen(PassChoice::disabled));
  // The values in force, so that spelling out a default makes no other key.
  for (const auto& [name, declaration] : context.registry->keys()) {
    if (!name.starts_with("cache.")) key.add_text(to_text(*context.find(name)));
  }
  key.add_number(usable_cpu_count());
  key.add_texts(compilation.target.backends);
  key.add_texts(compilation.target.pipeline);
}

std::string describe_request(const Compilation& compilation, const std::list<Backend>& backends,
                             const Source& source, const Request& request,
                             const SettledInputs& inputs) {
  RecordWriter key;
  add_software(key, *compilation.context.registry);
  add_settings(key, compilation);
  key.add_list(backends, [&](const Backend& backend) {
    key.add_text(backend.name());
    key.add_text(backend.fingerprint());
  });
  key.add_text(compilation.chooser ? compilation.chooser->digest() : "");
  key.add_text(digest(source.content()));
  source.release_pages();
  key.add_texts(request.output_names);
  key.add_list(inputs.by_name, [&](const auto& input) {
    key.add_text(input.first);
    key.add_numbers(input.second.type.shape);
  });
  key.add_list(inputs.open, [&](const auto& dimension) {
    key.add_text(dimension.first);
    key.add_numbers(std::array{dimension.second.min, dimension.second.max});
  });
  return digest(key.bytes());
}

}  // namespace

std::optional<CachedCompile> CachedCompile::open(const Compilation& compilation,
                                                 const std::list<Backend>& backends,
                                                 const Source& source, const Request& request,
                                                 const SettledInputs& inputs) {
  const PassContext& context = compilation.context;
  const std::optional<fs::path> home = xdg_folder("XDG_CACHE_HOME", ".cache");
  if (!home || !context.get<bool>("cache") || compilation.verifies ||
      !context.settings.instruments.empty())
    return std::nullopt;
  try {
    const auto byte_limit = static_cast<uint64_t>(context.get<int64_t>("cache.limit_mb")) << 20;
    return CachedCompile({*home / "graft", byte_limit, context.log},
                         describe_request(compilation, backends, source, request, inputs), inputs);
  } catch (const Error& error) {
    if (error.code() == GRAFT_CANCELLED) throw;
    context.log.write(GRAFT_LOG_INFO, concat("the cache is not used: ", error.what()));
    return std::nullopt;
  }
}

std::optional<Program> CachedCompile::find(const Source& source) const {
  const std::optional<Dependencies> dependencies = cache_.find_dependencies(request_);
  if (!dependencies) return std::nullopt;
  try {
    ExternalData external_data(source.path());
    return cache_.find_program(key_of(*dependencies, external_data));
  } catch (const Error&) {
    return std::nullopt;  // The compile will say what is missing.
  }
}

void CachedCompile::note_dependencies(const ImportedModel& model, ExternalData& external_data) {
  for (const ImportedInput& input : model.inputs) {
    if (input.bound_value) dependencies_.bound_inputs.push_back(input.name);
  }
  dependencies_.external_files = external_data.paths();
  key_ = key_of(dependencies_, external_data);
}

void CachedCompile::store(const Program& program) const {
  cache_.store(request_, dependencies_, key_, program);
}

std::string CachedCompile::key_of(const Dependencies& dependencies,
                                  ExternalData& external_data) const {
  RecordWriter key;
  key.add_text(request_);
  key.add_list(dependencies.bound_inputs, [&](const std::string& name) {
    const auto input = inputs_->by_name.find(name);
    if (input == inputs_->by_name.end()) throw invalid_input("there is no input '", name, "'");
    const auto& [type, example] = input->second;
    key.add_text(name);
    key.add_text(as_text({example, example ? type.byte_size() : 0}));
  });
  key.add_list(dependencies.external_files, [&](const std::string& path) {
    const FileContent& file = external_data.file(path);
    key.add_text(path);
    key.add_text(digest(file.bytes()));
    file.release_pages();
  });
  return digest(key.bytes());
}

}  // namespace graft::host
