// Sample files, scratch folders and small arrays for the tests of the command.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include "files/disk.hpp"
#include "files/npy.hpp"

namespace graft::cli {

namespace fs = std::filesystem;
using Numbers = std::vector<double>;

inline std::string sample_path(std::string_view name) {
  return concat(GRAFT_SOURCE_DIR "/tests/cli/data/", name);
}

inline std::string sample(std::string_view name) { return read_file(sample_path(name)); }

inline std::string to_npy(const Tensor& array) { return npy_header(array).append(array.chars()); }

// Matches a function that throws an error with this code and these words.
inline auto fails_with(const std::string& words, graft_code code = GRAFT_INVALID_INPUT) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(words))));
}

// Each test works in an empty folder of its own.
class InScratchFolder : public testing::Test {
 protected:
  InScratchFolder() {
    std::string pattern = fs::temp_directory_path() / "graft-test-XXXXXX";
    if (!mkdtemp(pattern.data())) throw std::runtime_error("cannot make " + pattern);
    folder_ = pattern;
    fs::current_path(folder_);
  }

  ~InScratchFolder() override {
    std::error_code ignored;
    fs::current_path(previous_, ignored);
    fs::remove_all(folder_, ignored);
  }

  static void write(const fs::path& path, std::string_view contents) {
    if (path.has_parent_path()) fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << contents;
  }

  static std::set<std::string> listing(const fs::path& folder) {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
    return names;
  }

 private:
  fs::path previous_ = fs::current_path();
  fs::path folder_;
};

}  // namespace graft::cli
