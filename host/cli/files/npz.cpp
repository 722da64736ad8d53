#include <zip.h>

#include <memory>

#include "files/npy.hpp"

namespace graft::cli {
namespace {

using Archive = std::shared_ptr<zip_t>;

// `make_source` takes a place for its error.
zip_t* open_archive(const auto& make_source) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> cleanup(&error, zip_error_fini);
  zip_source_t* source = make_source(&error);
  zip_t* archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (!archive) {
    zip_source_free(source);
    throw invalid_input("the archive is truncated or damaged: ", zip_error_strerror(&error));
  }
  return archive;
}

// Memory grows with what really comes out, since the sizes that an archive states may be false.
Reader reader_of_entry(const Archive& archive, const zip_stat_t& entry) {
  return reader_of(
      [archive, entry, stream = std::shared_ptr<zip_file_t>()](char* buffer, size_t size) mutable {
        if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE) {
          throw invalid_input("'", entry.name, "' is compressed in a way that NumPy does not use");
        }
        if (!stream) {
          zip_file_t* opened = zip_fopen_index(archive.get(), entry.index, 0);
          if (!opened)
            throw invalid_input("cannot unpack '", entry.name, "': ", zip_strerror(archive.get()));
          stream.reset(opened, [archive](zip_file_t* file) { zip_fclose(file); });
        }
        const zip_int64_t length = zip_fread(stream.get(), buffer, size);
        if (length < 0) {
          throw invalid_input("'", entry.name, "' is damaged: ", zip_file_strerror(stream.get()));
        }
        return static_cast<size_t>(length);
      });
}

std::vector<NpzEntry> entries_of(const Archive& archive) {
  constexpr std::string_view kSuffix = ".npy";
  std::vector<NpzEntry> entries;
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
    entries.push_back({std::string(name), reader_of_entry(archive, entry)});
  }
  if (entries.empty()) throw invalid_input("the archive holds no .npy file");
  return entries;
}

}  // namespace

bool is_npz(std::string_view file) {
  return file.starts_with("PK\3\4") || file.starts_with("PK\5\6");
}

std::vector<NpzEntry> unpack_npz(std::string file) {
  const auto bytes = std::make_shared<const std::string>(std::move(file));
  zip_t* archive = open_archive([&](zip_error_t* error) {
    return zip_source_buffer_create(bytes->data(), bytes->size(), 0, error);
  });
  return entries_of({archive, [bytes](zip_t* opened) { zip_discard(opened); }});
}

std::vector<NpzEntry> open_npz(const std::filesystem::path& path) {
  zip_t* archive = open_archive(
      [&](zip_error_t* error) { return zip_source_file_create(path.c_str(), 0, -1, error); });
  return entries_of({archive, zip_discard});
}

}  // namespace graft::cli
