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

  std::optional<Program> find(const Source& source) const;

  // Call it right after the import, while the external files are those that it read.
  void note_dependencies(const ImportedModel& model, ExternalData& external_data);
  void store(const Program& program) const;

 private:
  CachedCompile(Cache cache, std::string request, const SettledInputs& inputs)
      : cache_(std::move(cache)), request_(std::move(request)), inputs_(&inputs) {}

  std::string key_of(const Dependencies& dependencies, ExternalData& external_data) const;

  Cache cache_;
  std::string request_;
  const SettledInputs* inputs_;
  Dependencies dependencies_;
  std::string key_;
};

}  // namespace graft::host
