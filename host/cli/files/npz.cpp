#include <zip.h>

#include <array>
#include <memory>

#include "files/npy.hpp"

namespace graft::cli {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(std::string_view file) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> cleanup(&error, zip_error_fini);
  zip_source_t* source = zip_source_buffer_create(file.data(), file.size(), 0, &error);
  zip_t* archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (!archive) {
    zip_source_free(source);
    throw invalid_input("the archive is truncated or damaged: ", zip_error_strerror(&error));
  }
  return {archive, zip_discard};
}

// Memory grows with what really comes out, since the sizes that an archive states may be false.
std::string extract(zip_t* archive, const zip_stat_t& entry, int64_t byte_limit) {
  if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE) {
    throw invalid_input("'", entry.name, "' is compressed in a way that NumPy does not use");
  }
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> stream(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!stream) throw invalid_input("cannot unpack '", entry.name, "': ", zip_strerror(archive));

  std::string contents;
  std::array<char, 1 << 16> chunk;
  while (const zip_int64_t length = zip_fread(stream.get(), chunk.data(), chunk.size())) {
    if (length < 0) {
      throw invalid_input("'", entry.name, "' is damaged: ", zip_file_strerror(stream.get()));
    }
    if (std::ssize(contents) + length > byte_limit) {
      throw invalid_input("it unpacks to more than the limit of ", kMaxFileBytes >> 30, " GiB");
    }
    contents.append(chunk.data(), length);
  }
  return contents;
}

}  // namespace

bool is_npz(std::string_view file) {
  return file.starts_with("PK\3\4") || file.starts_with("PK\5\6");
}

std::vector<NpzEntry> unpack_npz(std::string_view file) {
  constexpr std::string_view kSuffix = ".npy";
  const Archive archive = open_archive(file);
  std::vector<NpzEntry> entries;
  int64_t bytes_left = kMaxFileBytes;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) {
      throw invalid_input("the archive is damaged: ", zip_strerror(archive.get()));
    }
    std::string_view name = entry.name;
    if (name.ends_with("/data.pkl")) {
      throw invalid_input("it was written by torch.save; use numpy.save(path, tensor.numpy())");
    }
    if (!name.ends_with(kSuffix) || name.starts_with("__MACOSX/")) continue;
    name.remove_suffix(kSuffix.size());
    entries.push_back({std::string(name), extract(archive.get(), entry, bytes_left)});
    bytes_left -= std::ssize(entries.back().file);
  }
  if (entries.empty()) throw invalid_input("the archive holds no .npy file");
  return entries;
}

}  // namespace graft::cli
