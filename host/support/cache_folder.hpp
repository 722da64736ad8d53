// The user's cache on disk, which any number of processes may share.
//
// Entries are code and hold weights, so they are the user's alone. They appear in one step and
// never change, so there are no locks, and they can be mapped.
#pragma once

#include "support/files.hpp"

namespace graft::host {

class CacheFolder {
 public:
  // The cache itself, or with `shelf` a folder in it. Makes it if need be, and throws if it cannot
  // or if another user owns it.
  CacheFolder(std::string_view shelf, uint64_t byte_limit);

  fs::path path_of(std::string_view name) const { return folder_ / name; }
  uint64_t byte_limit() const { return byte_limit_; }

  // Counts as a use. Throws if the entry is missing, or another user could have written it.
  Constant map(std::string_view name) const;

  // Removes the least recently used entries until that many bytes more fit.
  void make_room(uint64_t bytes) const;

  // An entry with a checksum. A damaged one throws.
  Constant find_checked(std::string_view key) const;
  void store_checked(std::string_view key, Bytes content) const;

 private:
  fs::path folder_;
  uint64_t byte_limit_;
};

// What the smallest entry takes on disk.
inline constexpr uint64_t kCacheBlock = 4096;

}  // namespace graft::host
