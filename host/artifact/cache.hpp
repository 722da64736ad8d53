// Compiled programs in the user's cache. One that cannot be read or written only costs time.
#pragma once

#include "artifact/format.hpp"
#include "graft/cxx/text.hpp"
#include "support/cache_folder.hpp"

namespace graft::host {

// What a compile used that only the compile itself revealed.
struct Dependencies {
  Names bound_inputs;
  std::vector<FileRange> external_data;
  Names plugins;
};

class Cache {
 public:
  // Throws if the folder cannot be used.
  Cache(uint64_t byte_limit, Log log) : folder_("", byte_limit), log_(std::move(log)) {}

  // `request` covers all that is known before the import, and `key` the dependencies as well.
  std::optional<Dependencies> find_dependencies(const std::string& request) const;
  std::optional<Program> find_program(const std::string& key) const;
  void store(const std::string& request, const Dependencies& dependencies, const std::string& key,
             const Program& program) const;

 private:
  template <class Read>
  auto read(const std::string& name, const Read& parse) const;

  CacheFolder folder_;
  Log log_;
};

}  // namespace graft::host
