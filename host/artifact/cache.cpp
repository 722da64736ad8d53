#include "artifact/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "support/binary.hpp"

namespace graft::host {
namespace {

constexpr std::string_view kProgramSuffix = ".graft";
constexpr std::string_view kDependenciesSuffix = ".needs";
constexpr uint64_t kDependenciesVersion = 1;
constexpr uint64_t kBlockSize = 4096;

struct Entry {
  std::pair<int64_t, int64_t> last_use;
  uint64_t size;
  fs::path path;

  auto operator<=>(const Entry&) const = default;
};

// Includes what a killed writer may have left, but nothing that is not the cache's.
std::vector<Entry> list_entries(const fs::path& folder) {
  std::vector<Entry> entries;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const std::string name = path.filename();
    struct stat status{};
    if ((name.ends_with(kProgramSuffix) || name.ends_with(kDependenciesSuffix) ||
         name.starts_with(".graft-")) &&
        lstat(path.c_str(), &status) == 0) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         std::max<uint64_t>(status.st_size, kBlockSize),
                         path});
    }
  }
  return entries;
}

}  // namespace

template <class Read>
auto Cache::read(const fs::path& path, const Read& parse) const {
  std::optional<decltype(parse(Constant()))> result;
  try {
    result = parse(FileContent(path).shared());
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // The least recently used go first.
  } catch (const Error& error) {
    log_.write(GRAFT_LOG_DEBUG, concat("cache miss: ", path.string(), ": ", error.what()));
  }
  return result;
}

// A wrong list is harmless, since it is part of the key that it leads to.
std::optional<Dependencies> Cache::find_dependencies(const std::string& request) const {
  return read(folder_ / concat(request, kDependenciesSuffix), [](const Constant& content) {
    RecordReader reader(content.bytes());
    if (reader.number() != kDependenciesVersion) throw unsupported("it has another version");
    const auto text = [&] { return reader.text(); };
    return Dependencies{reader.list(text), reader.list(text)};
  });
}

std::optional<Program> Cache::find_program(const std::string& key) const {
  return read(folder_ / concat(key, kProgramSuffix), read_artifact);
}

void Cache::store(const std::string& request, const Dependencies& dependencies,
                  const std::string& key, const Program& program) const {
  const uint64_t size = artifact_size(program) + 2 * kBlockSize;
  if (size > byte_limit_)
    return log_.write(GRAFT_LOG_INFO,
                      "the model is larger than cache.limit_mb, so it is not cached");
  RecordWriter record;
  record.add_number(kDependenciesVersion);
  record.add_texts(dependencies.bound_inputs);
  record.add_texts(dependencies.external_files);
  try {
    // The entries are code, and hold the user's weights.
    if (fs::create_directories(folder_)) fs::permissions(folder_, fs::perms::owner_all);
    make_room(size);
    // The checksum makes up for what a power loss may leave.
    write_artifact(program, folder_ / concat(key, kProgramSuffix), Durability::survives_kill);
    write_atomically(folder_ / concat(request, kDependenciesSuffix), {{record.bytes()}},
                     Durability::survives_kill);
  } catch (const std::runtime_error& error) {
    log_.write(GRAFT_LOG_NOTICE, concat("the compiled model is not cached: ", error.what()));
  }
}

// A process that has an entry mapped keeps it after the removal.
void Cache::make_room(uint64_t bytes) const {
  std::vector<Entry> entries = list_entries(folder_);
  for (const Entry& entry : entries) bytes += entry.size;
  if (bytes <= byte_limit_) return;
  std::sort(entries.begin(), entries.end());
  for (auto entry = entries.begin(); entry != entries.end() && bytes > byte_limit_; ++entry) {
    std::error_code already_gone;
    fs::remove(entry->path, already_gone);
    bytes -= entry->size;
  }
}

}  // namespace graft::host
