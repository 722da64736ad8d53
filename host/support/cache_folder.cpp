#include "support/cache_folder.hpp"

#include <fcntl.h>

#include <algorithm>

#include "graft/cxx/text.hpp"
#include "support/binary.hpp"

namespace graft::host {
namespace {

struct CacheEntry {
  std::pair<int64_t, int64_t> last_use;
  uint64_t size;
  fs::path path;

  auto operator<=>(const CacheEntry&) const = default;
};

// Includes what a killed writer may have left, but nothing that is not the cache's.
std::vector<CacheEntry> list_entries(const fs::path& folder) {
  std::vector<CacheEntry> entries;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    struct stat status{};
    if ((contains({".graft", ".needs", ".bin"}, path.extension().string()) ||
         path.filename().string().starts_with(".graft-")) &&
        lstat(path.c_str(), &status) == 0) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         std::max<uint64_t>(status.st_size, kCacheBlock),
                         path});
    }
  }
  return entries;
}

void make_private_folder(const fs::path& folder) {
  struct stat status{};
  if ((mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      stat(folder.c_str(), &status) != 0)
    throw Error::of_system(GRAFT_INTERNAL, concat("cannot make ", folder.string()));
  if (!S_ISDIR(status.st_mode)) throw internal_error(folder.string(), " is not a folder");
  if (status.st_uid != geteuid()) throw internal_error(folder.string(), " belongs to another user");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) &&
      chmod(folder.c_str(), status.st_mode & S_IRWXU) != 0)
    throw Error::of_system(GRAFT_INTERNAL, concat("cannot make ", folder.string(), " private"));
}

std::string entry_name(std::string_view key) { return digest(bytes_of(key)) + ".bin"; }

}  // namespace

CacheFolder::CacheFolder(std::string_view shelf, uint64_t byte_limit) : byte_limit_(byte_limit) {
  const std::optional<fs::path> home = xdg_folder("XDG_CACHE_HOME", ".cache");
  if (!home) throw internal_error("neither XDG_CACHE_HOME nor HOME is set");
  std::error_code told_below;
  fs::create_directories(*home, told_below);
  make_private_folder(folder_ = *home / "graft");
  if (shelf.empty()) return;
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_'; };
  if (!std::ranges::all_of(shelf, is_plain))
    throw usage_error("'", shelf, "' is no name for a shelf");
  make_private_folder(folder_ /= shelf);
}

Constant CacheFolder::map(std::string_view name) const {
  const fs::path path = path_of(name);
  Constant content = InputFile(path, InputFile::Kind::own).content(Access::map);
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return content;
}

// A process that has an entry mapped keeps it after the removal.
void CacheFolder::make_room(uint64_t bytes) const {
  std::vector<CacheEntry> entries = list_entries(folder_);
  for (const CacheEntry& entry : entries) bytes += entry.size;
  if (bytes <= byte_limit_) return;
  std::sort(entries.begin(), entries.end());
  for (auto entry = entries.begin(); entry != entries.end() && bytes > byte_limit_; ++entry) {
    std::error_code already_gone;
    fs::remove(entry->path, already_gone);
    bytes -= entry->size;
  }
}

Constant CacheFolder::find_checked(std::string_view key) const {
  const Constant entry = map(entry_name(key));
  const size_t sum_size = std::min(digest({}).size(), entry.bytes().size());
  const Bytes content = entry.bytes().subspan(sum_size);
  if (as_text(entry.bytes().first(sum_size)) != digest(content))
    throw invalid_input("it is damaged");
  return {entry.owner(), content};
}

void CacheFolder::store_checked(std::string_view key, Bytes content) const {
  if (content.size() > byte_limit_) throw unsupported("it is too large for cache.limit_mb");
  make_room(content.size());
  write_atomically(path_of(entry_name(key)), {{bytes_of(digest(content)), content}},
                   Purpose::cache_entry);
}

}  // namespace graft::host
