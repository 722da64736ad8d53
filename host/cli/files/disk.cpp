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

// `name` is what the user knows the file as.
void append(const fs::path& path, std::initializer_list<std::string_view> pieces,
            const fs::path& name) {
  Stream stream(std::fopen(path.c_str(), "ab"));
  if (!stream) throw cannot_write(name);
  for (const std::string_view piece : pieces) {
    if (!piece.empty() && std::fwrite(piece.data(), piece.size(), 1, stream.get()) != 1) {
      throw cannot_write(name);
    }
  }
  if (std::fclose(stream.release()) != 0) throw cannot_write(name);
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
  append(reserve_file(path), pieces, path);
}

fs::path StagedFiles::reserve_file(const fs::path& path) {
  std::error_code missing;
  const fs::file_status old = fs::status(path, missing);
  if (fs::is_directory(old)) throw cannot_write(path, EISDIR);
  if (fs::exists(old) && access(path.c_str(), W_OK) != 0) throw cannot_write(path);

  // /dev/stdout may lead to a regular file, which the shell has open and must not lose.
  File file{.destination = path,
            .is_stream = fs::is_other(old) || path == "/dev/stdout" || path == "/dev/stderr"};
  // A link stays, and the file that it names is replaced.
  if (fs::exists(old) && !file.is_stream) file.destination = fs::canonical(path);
  file.temporary = (file.is_stream ? fs::temp_directory_path() : file.destination.parent_path()) /
                   concat(".graft-", getpid(), '-', std::random_device{}());
  if (!Stream(std::fopen(file.temporary.c_str(), "wbx"))) throw cannot_write(path);
  return files_.emplace_back(std::move(file)).temporary;
}

void StagedFiles::commit() {
  // Streams go first, since writing one can still fail.
  for (const File& file : files_) {
    if (file.is_stream) append(file.destination, {read_file(file.temporary)}, file.destination);
  }
  for (const File& file : files_) {
    if (file.is_stream) continue;
    std::error_code missing;
    const fs::file_status old = fs::status(file.destination, missing);
    if (fs::exists(old)) fs::permissions(file.temporary, old.permissions(), missing);
    if (std::rename(file.temporary.c_str(), file.destination.c_str()) != 0) {
      throw cannot_write(file.destination);
    }
  }
  new_folders_.clear();
}

}  // namespace graft::cli
