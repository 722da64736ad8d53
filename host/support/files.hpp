// Reading files in place, and writing them whole or not at all.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "graph/type.hpp"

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

// A file's bytes, aligned to GRAFT_ALIGNMENT.
class FileContent {
 public:
  enum class Pipes { refuse, read };

  // Maps the file. Throws `invalid_input` with the cause, and without the path.
  explicit FileContent(const fs::path& path, Pipes pipes = Pipes::refuse);

  Bytes bytes() const { return content_.bytes(); }
  std::string_view text() const { return as_text(bytes()); }
  // Keeps the bytes alive by itself.
  const Constant& shared() const { return content_; }

  // Takes the pages out of this process's memory. They come back if they are read again.
  void release_pages() const;

 private:
  Constant content_;
  bool is_mapped_ = false;
};

enum class Durability { survives_kill, survives_power_loss };

// Replaces the file by the pieces in one step. Devices and pipes are written directly.
void write_atomically(const fs::path& path, std::span<const Bytes> pieces, Durability durability);

// A base folder of the XDG specification: the variable's value, or `fallback` under the home.
std::optional<fs::path> xdg_folder(const char* variable, std::string_view fallback);

}  // namespace graft::host
