// Reading files, and writing them whole or not at all.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "support/constant.hpp"
#include "support/descriptor.hpp"

namespace graft::host {

namespace fs = std::filesystem;
using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

constexpr uint64_t align_up(uint64_t offset) {
  return (offset + GRAFT_ALIGNMENT - 1) / GRAFT_ALIGNMENT * GRAFT_ALIGNMENT;
}

struct FileRange {
  std::string path;
  uint64_t offset = 0;
  uint64_t length = 0;

  static auto members(auto& it) { return std::tie(it.path, it.offset, it.length); }
  auto operator<=>(const FileRange&) const = default;
};

// How a file's bytes come into memory.
enum class Access {
  read,  // A copy, which later changes to the file do not reach.
  map,   // In place. Only for files that nobody writes into.
};

// A file that is open for reading. Failures are `invalid_input` with the cause, and without the
// path.
class InputFile {
 public:
  enum class Kind {
    regular,
    regular_or_pipe,
    own,  // A regular file, and no link, that no other user can write.
  };

  explicit InputFile(const fs::path& path, Kind kind = Kind::regular);

  uint64_t size() const { return status_.st_size; }
  // False for a pipe, and for a file that is only in memory or deleted.
  bool has_name() const { return S_ISREG(status_.st_mode) && status_.st_nlink > 0; }
  // Differs once the file is written or replaced.
  std::string version() const;

  // Both are aligned to GRAFT_ALIGNMENT, and outlive the file.
  Constant content(Access access) const;
  Constant read(uint64_t offset, uint64_t length) const;

 private:
  Descriptor file_;
  struct stat status_{};
};

enum class Purpose {
  output,       // Survives a loss of power, and keeps the mode of the file that it replaces.
  cache_entry,  // Survives a kill, and is for its owner alone.
};

// Replaces the file by the pieces in one step. An output may be a device or a pipe too.
void write_atomically(const fs::path& path, std::span<const Bytes> pieces, Purpose purpose);

// A base folder of the XDG specification: the variable's value, or `fallback` under the home.
std::optional<fs::path> xdg_folder(const char* variable, std::string_view fallback);

}  // namespace graft::host
