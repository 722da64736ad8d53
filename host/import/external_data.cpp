#include "import/external_data.hpp"

#include <algorithm>

#include "graft/cxx/text.hpp"

namespace graft::host {
namespace {

bool lies_in(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

// Hugging Face's cache has the files of a revision in CACHE/REPOSITORY/snapshots/REVISION. Each is
// a link to a file in CACHE/REPOSITORY/blobs, which may be a link on into CACHE/blobs.
bool is_blob_of_snapshot(const fs::path& link, const fs::path& real, const fs::path& model_folder) {
  std::error_code failure;
  const fs::path folder = fs::canonical(link.parent_path(), failure);
  const fs::path blob = folder / fs::read_symlink(link, failure);
  if (failure || !lies_in(folder, model_folder)) return false;
  const fs::path blobs = fs::canonical(blob.parent_path(), failure);
  const fs::path repository = blobs.parent_path();
  return blobs.filename() == "blobs" && lies_in(model_folder, repository / "snapshots") &&
         (real.parent_path() == blobs || lies_in(real, repository.parent_path() / "blobs"));
}

}  // namespace

Constant ExternalData::read(const FileRange& range, bool keeps) {
  const std::lock_guard lock(mutex_);
  if (const auto found = parts_.find(range); found != parts_.end()) return found->second;
  const Constant part =
      concerning(concat("external data '", range.path, "'"), [&] { return read_anew(range); });
  return keeps ? parts_[range] = part : part;
}

void ExternalData::lend(std::string_view name, Bytes content) {
  const std::lock_guard lock(mutex_);
  lent_[std::string(name)] = content;
}

void ExternalData::forget() {
  const std::lock_guard lock(mutex_);
  files_.clear();
  parts_.clear();
}

Constant ExternalData::read_anew(const FileRange& range) {
  const auto& [path, offset, length] = range;
  const auto check = [&range](uint64_t size) {
    if (range.offset > size || range.length > size - range.offset)
      throw invalid_input("the file has ", size, " bytes, too few for ", range.length,
                          " at offset ", range.offset);
  };
  if (const auto lent = lent_.find(path); lent != lent_.end()) {
    check(lent->second.size());
    return Constant::copy_of(lent->second.subspan(offset, length));
  }
  const InputFile file(resolve(path));
  check(file.size());
  Seen& seen = files_.try_emplace(path, Seen{file.version()}).first->second;
  if (seen.version != file.version())
    throw invalid_input(
        "the file has changed since other weights were read from it; open the model again");
  if (access_ == Access::read) return file.read(offset, length);
  if (!seen.mapped.owner()) seen.mapped = file.content(Access::map);
  return {seen.mapped.owner(), seen.mapped.bytes().subspan(offset, length)};
}

fs::path ExternalData::resolve(std::string_view relative_path) const {
  if (!model_)
    throw invalid_input("the model came from memory, so it has no folder; open its file");
  if (relative_path.find('\0') != std::string_view::npos)
    throw invalid_input("it is no valid path");
  const auto outside = [] { return invalid_input("the path leads out of the model's folder"); };
  const fs::path path = fs::path(relative_path).lexically_normal();
  if (path.is_absolute() || lies_in(path, "..")) throw outside();

  std::error_code failure;
  const fs::path folder = fs::canonical(model_->parent_path(), failure);
  fs::path real = fs::canonical(model_->parent_path() / path, failure);
  if (failure)
    throw Error::of_system(GRAFT_INVALID_INPUT, "cannot open it in the model's folder",
                           failure.value());
  // Other download caches link both the model and its data into one other folder.
  if (lies_in(real, folder) ||
      real.parent_path() == fs::canonical(*model_, failure).parent_path() ||
      is_blob_of_snapshot(folder / path, real, folder)) {
    return real;
  }
  throw outside();
}

}  // namespace graft::host
