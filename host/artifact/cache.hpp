// A folder of compiled programs, which any number of processes may share.
//
// Files appear in one step and never change, so there are no locks. A cache that cannot be read or
// written only costs time.
#pragma once

#include "artifact/format.hpp"
#include "support/text.hpp"

namespace graft::host {

// What a compile read that only the import revealed.
struct Dependencies {
  Names bound_inputs;
  Names external_files;
};

class Cache {
 public:
  Cache(fs::path folder, uint64_t byte_limit, Log log)
      : folder_(std::move(folder)), byte_limit_(byte_limit), log_(std::move(log)) {}

  // `request` covers all that is known before the import, and `key` the dependencies as well.
  std::optional<Dependencies> find_dependencies(const std::string& request) const;
  std::optional<Program> find_program(const std::string& key) const;
  void store(const std::string& request, const Dependencies& dependencies, const std::string& key,
             const Program& program) const;

 private:
  template <class Read>
  auto read(const fs::path& path, const Read& parse) const;
  void make_room(uint64_t bytes) const;

  fs::path folder_;
  uint64_t byte_limit_;
  Log log_;
};

}  // namespace graft::host
