// Reading files.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "graft/cxx/error.hpp"

namespace graft::cli {

// Yields the first `most` bytes of something, or all if it has fewer, and reads no more than that.
// The view lasts until the next call.
using Reader = std::function<std::string_view(size_t most)>;
inline constexpr size_t kAllBytes = SIZE_MAX;

// Both also read pipes, and throw `invalid_input`, whose message leaves the path to `about`.
Reader open_file(const std::filesystem::path& path);
std::string read_file(const std::filesystem::path& path);

// Makes a reader of `pull`, which fills a buffer with the next bytes and returns how many; 0 at the
// end. Memory for `likely_size` bytes is taken at once, when they are asked for.
Reader reader_of(std::function<size_t(char* buffer, size_t size)> pull, size_t likely_size = 0);

// Calls `action`, and puts `subject` before the message of any error.
template <class Action>
auto about(std::string_view subject, const Action& action) try {
  return action();
} catch (const Error& error) {
  throw Error(error.code(), concat(subject, ": ", error.what()));
}

}  // namespace graft::cli
