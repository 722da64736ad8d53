// A cache file is a header and the driver's binary. Drivers trust what they are given, so the
// header has a checksum.
#include "opencl/device/programs.hpp"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "opencl/selection.hpp"

namespace graft::opencl {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestLog = 8000;
// Of `cache.limit_mb`.
constexpr int64_t kShareOfCache = 8;

struct Header {
  std::array<char, 8> magic{'G', 'R', 'A', 'F', 'T', 'C', 'L', 1};  // It ends in the version.
  uint64_t checksum = 0;
  bool operator==(const Header&) const = default;
};

Header header_of(std::string_view binary) {
  return {.checksum = XXH3_64bits(binary.data(), binary.size())};
}

// Empty if there is none.
fs::path cache_folder() {
  if (const char* folder = std::getenv("XDG_CACHE_HOME"); folder && folder[0] == '/')
    return fs::path(folder) / "graft/opencl";
  if (const char* home = std::getenv("HOME"); home && home[0] == '/')
    return fs::path(home) / ".cache/graft/opencl";
  return {};
}

std::string file_name(std::string_view key) {
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  return concat(hash.high64, "-", hash.low64, ".bin");
}

std::string binary_of(cl_program program) {
  std::string binary(query<size_t>(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* target = binary.data();
  check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof target, static_cast<void*>(&target),
                         nullptr),
        "reading a program's binary");
  return binary;
}

void write_whole(const fs::path& file, const std::string& binary) {
  fs::create_directories(file.parent_path());
  const fs::path partial = concat(file.string(), ".", gettid());
  const Header header = header_of(binary);
  std::ofstream stream(partial, std::ios::binary);
  stream.write(reinterpret_cast<const char*>(&header), sizeof header) << binary;
  stream.close();
  if (!stream) {
    fs::remove(partial);
    throw Error(GRAFT_INTERNAL, concat("cannot write ", partial.string()));
  }
  fs::rename(partial, file);
}

// The least recently used go first.
void shrink(const fs::path& folder, uintmax_t limit) {
  std::vector<std::pair<fs::file_time_type, fs::directory_entry>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().find(".bin") != std::string::npos)
      files.emplace_back(entry.last_write_time(), entry);
  }
  std::ranges::sort(files, std::greater());
  uintmax_t total = 0;
  for (const auto& [time, entry] : files) {
    total += entry.file_size();
    if (total > limit) fs::remove(entry);
  }
}

}  // namespace

OwnedProgram Programs::build(std::string_view source, const std::string& options,
                             const Context& context) {
  const fs::path folder = context.get_bool("cache") ? cache_folder() : fs::path();
  if (folder.empty()) return from_source(source, options);

  const fs::path file = folder / file_name(concat(identity(device_), '\0', options, '\0', source));
  if (OwnedProgram cached = from_cache(file, options)) {
    context.log(GRAFT_LOG_DEBUG, "the program's binary comes from ", file.string());
    return cached;
  }
  OwnedProgram program = from_source(source, options);
  check(clRetainProgram(program.get()), "keeping a program");
  Unsaved unsaved{OwnedProgram(program.get()), file};
  const std::lock_guard lock(mutex_);
  unsaved_.push_back(std::move(unsaved));
  return program;
}

void Programs::store_binaries(const Context& context) {
  std::vector<Unsaved> taken;
  {
    const std::lock_guard lock(mutex_);
    taken.swap(unsaved_);
  }
  for (const auto& [program, file] : taken) {
    try {
      if (const std::string binary = binary_of(program.get()); !binary.empty()) {
        write_whole(file, binary);
        shrink(file.parent_path(), (context.get_int("cache.limit_mb") << 20) / kShareOfCache);
      }
    } catch (const std::exception& error) {
      context.log(GRAFT_LOG_INFO, "the program's binary is not cached: ", error.what());
    }
  }
}

OwnedProgram Programs::from_source(std::string_view source, const std::string& options) const {
  const char* text = source.data();
  const size_t length = source.size();
  cl_int status = CL_SUCCESS;
  OwnedProgram program(clCreateProgramWithSource(context_, 1, &text, &length, &status));
  check(status, "creating an OpenCL program");
  status = clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const auto log =
        query<std::string>(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG);
    throw Error(GRAFT_BUILD_ERROR,
                concat("the driver of ", display_name(device_), " cannot build the kernels:\n",
                       log.substr(0, kLongestLog), log.size() > kLongestLog ? "..." : ""));
  }
  check(status, "building an OpenCL program");
  return program;
}

OwnedProgram Programs::from_cache(const fs::path& file, const std::string& options) const {
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  if (error || size <= sizeof(Header)) return nullptr;
  Header header;
  std::string binary(size - sizeof header, '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.read(reinterpret_cast<char*>(&header), sizeof header)
      .read(binary.data(), std::ssize(binary));
  if (!stream || header != header_of(binary)) return nullptr;

  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t length = binary.size();
  cl_int status = CL_SUCCESS;
  OwnedProgram program(
      clCreateProgramWithBinary(context_, 1, &device_, &length, &bytes, nullptr, &status));
  if (status != CL_SUCCESS ||
      clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr, nullptr) != CL_SUCCESS)
    return nullptr;
  fs::last_write_time(file, fs::file_time_type::clock::now(), error);
  return program;
}

}  // namespace graft::opencl
