// A model or an artifact, as the host has it and as it is stored.
#pragma once

#include "graft/embed.hpp"
#include "inspect/outline.hpp"

namespace graft::inspect {

class ModelFile {
 public:
  // `path` is empty unless the content is that of a regular file. Since nothing here runs an
  // artifact, one is taken under any name.
  ModelFile(const embed::Session& owner, std::string bytes, std::string label,
            std::filesystem::path path);
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;

  // Of a model that is no artifact. For a format that only its importer knows, it is that of the
  // graph which `options` import.
  const Outline& outline(const embed::CompileOptions& options = {});
  // Null for such a format.
  const Outline* own_outline();

  // The graph's text before any pass.
  std::string import(const embed::CompileOptions& options, uint64_t element_limit) const {
    return source.optimize(options, Names(), element_limit);
  }

  const embed::Session& session;
  const std::string content;
  const std::string name;
  const std::filesystem::path location;
  const embed::Source source;

 private:
  std::string imported_;
  std::unique_ptr<Outline> outline_;
};

}  // namespace graft::inspect
