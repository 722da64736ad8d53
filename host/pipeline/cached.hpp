// One compile's use of the cache.
#pragma once

#include "artifact/cache.hpp"
#include "import/importer.hpp"
#include "partition/backend.hpp"

namespace graft::host {

class CachedCompile {
 public:
  // Nothing if the context turns the cache off, or the compile cannot be described by a key.
  static std::optional<CachedCompile> open(const Compilation& compilation,
                                           const std::list<Backend>& backends, const Source& source,
                                           const Request& request, const SettledInputs& inputs);

  std::optional<Program> find(bool keeps_data) const;

  // Call it right after the import, while the source has its external data.
  void note_import(const ImportedModel& model);
  void store(const Program& program);

 private:
  CachedCompile(Cache cache, std::string request, const Registry& registry, const Source& source,
                const SettledInputs& inputs)
      : cache_(std::move(cache)),
        request_(std::move(request)),
        registry_(&registry),
        source_(&source),
        inputs_(&inputs) {}

  std::string describe_data(const Dependencies& dependencies, bool keeps) const;
  std::string key_of(const std::string& data, const Names& plugins) const;

  Cache cache_;
  std::string request_;
  const Registry* registry_;
  const Source* source_;
  const SettledInputs* inputs_;
  Dependencies dependencies_;
  std::string data_;
};

}  // namespace graft::host
