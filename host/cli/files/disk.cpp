#include "files/disk.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "files/array.hpp"

namespace graft::cli {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};
using Stream = std::unique_ptr<std::FILE, Close>;

std::system_error cannot_write(const fs::path& path, int error = errno) {
  return {error, std::generic_category(), "cannot write " + path.string()};
}

// `path` is the name that the user knows the file by.
void write_and_close(Stream stream, std::initializer_list<std::string_view> pieces,
                     const fs::path& path) {
  for (const std::string_view piece : pieces) {
    if (!piece.empty() && std::fwrite(piece.data(), piece.size(), 1, stream.get()) != 1) {
      throw cannot_write(path);
    }
  }
  if (std::fclose(stream.release()) != 0) throw cannot_write(path);
}

}  // namespace

std::string read_file(const fs::path& path) {
  const Stream stream(std::fopen(path.c_str(), "rb"));
  if (!stream) throw invalid_input(std::generic_category().message(errno));

  const auto check_size = [](uintmax_t size) {
    if (size <= kMaxFileBytes) return;
    throw invalid_input("it is beyond the limit of ", kMaxFileBytes >> 30, " GiB");
  };
  std::string contents;
  std::error_code no_size;
  if (const uintmax_t size = fs::file_size(path, no_size); !no_size) {
    check_size(size);
    contents.reserve(size);
  }
  std::array<char, 1 << 16> chunk;
  while (const size_t length = std::fread(chunk.data(), 1, chunk.size(), stream.get())) {
    check_size(contents.size() + length);
    contents.append(chunk.data(), length);
  }
  if (std::ferror(stream.get())) throw invalid_input(std::generic_category().message(errno));
  return contents;
}

StagedFiles::~StagedFiles() {
  std::error_code ignored;
  for (const File& file : files_) fs::remove(file.temporary, ignored);
  for (; !new_folders_.empty(); new_folders_.pop_back()) fs::remove(new_folders_.back(), ignored);
}

void StagedFiles::add_folder(const fs::path& path) {
  fs::path folder;
  for (const fs::path& name : path) {
    folder /= name;
    std::error_code error;
    if (fs::create_directory(folder, error)) new_folders_.push_back(folder);
    if (error) throw cannot_write(path, error == std::errc::file_exists ? ENOTDIR : error.value());
  }
}

void StagedFiles::add_file(const fs::path& path, std::initializer_list<std::string_view> pieces) {
  std::error_code missing;
  const fs::file_status old = fs::status(path, missing);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    Stream stream(std::fopen(path.c_str(), "wb"));
    if (!stream) throw cannot_write(path);
    return write_and_close(std::move(stream), pieces, path);
  }
  if (fs::exists(old) && access(path.c_str(), W_OK) != 0) throw cannot_write(path);

  // A link stays, and the file that it names is replaced.
  const fs::path destination = fs::exists(old) ? fs::canonical(path) : path;
  const fs::path temporary =
      destination.parent_path() / concat(".graft-", getpid(), '-', std::random_device{}());
  Stream stream(std::fopen(temporary.c_str(), "wbx"));
  if (!stream) throw cannot_write(path);
  files_.push_back({temporary, destination});
  std::error_code unsupported;
  if (fs::exists(old)) fs::permissions(temporary, old.permissions(), unsupported);
  write_and_close(std::move(stream), pieces, path);
}

void StagedFiles::commit() {
  for (const File& file : files_) {
    if (std::rename(file.temporary.c_str(), file.destination.c_str()) != 0) {
      throw cannot_write(file.destination);
    }
  }
  files_.clear();
  new_folders_.clear();
}

}  // namespace graft::cli
