#include "files/disk.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "files/array.hpp"

namespace graft::cli {
namespace {

void check_file_size(size_t size) {
  if (size > kMaxFileBytes)
    throw invalid_input("it is beyond the limit of ", kMaxFileBytes >> 30, " GiB");
}

}  // namespace

Reader reader_of(std::function<size_t(char* buffer, size_t size)> pull, size_t likely_size) {
  return [pull = std::move(pull), likely_size, bytes = std::string()](size_t most) mutable {
    check_file_size(std::min(most, likely_size));
    bytes.reserve(std::min(most, likely_size));
    std::array<char, 1 << 16> chunk;
    while (pull && bytes.size() < most) {
      const size_t length = pull(chunk.data(), std::min(chunk.size(), most - bytes.size()));
      if (length == 0) pull = nullptr;  // Closes what it reads from.
      check_file_size(bytes.size() + length);
      bytes.append(chunk.data(), length);
    }
    return std::string_view(bytes).substr(0, most);
  };
}

Reader open_file(const std::filesystem::path& path) {
  std::FILE* opened = std::fopen(path.c_str(), "rbe");
  if (!opened) throw invalid_input(std::generic_category().message(errno));
  const std::shared_ptr<std::FILE> stream(opened, [](std::FILE* file) { std::fclose(file); });
  const auto pull = [stream](char* buffer, size_t size) {
    const size_t length = std::feof(stream.get()) ? 0 : std::fread(buffer, 1, size, stream.get());
    if (std::ferror(stream.get())) throw invalid_input(std::generic_category().message(errno));
    return length;
  };
  std::error_code no_size;
  const uintmax_t size = std::filesystem::file_size(path, no_size);
  return reader_of(pull, no_size ? 0 : size);
}

std::string read_file(const std::filesystem::path& path) {
  return std::string(open_file(path)(kAllBytes));
}

}  // namespace graft::cli
