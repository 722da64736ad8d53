#include "import/external_data.hpp"

#include <algorithm>

namespace graft::host {
namespace {

bool lies_in(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

const FileContent& ExternalData::file(std::string_view relative_path) {
  const auto found = files_.find(relative_path);
  if (found != files_.end()) return found->second;
  return files_
      .emplace(relative_path, concerning(concat("external data '", relative_path, "'"),
                                         [&] { return FileContent(resolve(relative_path)); }))
      .first->second;
}

Constant ExternalData::read(std::string_view relative_path, uint64_t offset, uint64_t length) {
  const Constant& whole = file(relative_path).shared();
  const size_t size = whole.bytes().size();
  if (offset > size || length > size - offset) {
    throw invalid_input("external data '", relative_path, "': the file has ", size,
                        " bytes, too few for ", length, " at offset ", offset);
  }
  return {whole.owner(), whole.bytes().subspan(offset, length)};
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
  fs::path real = fs::canonical(model_->parent_path() / path, failure);
  if (failure) throw invalid_input("cannot open it in the model's folder: ", failure.message());
  // Download caches link both the model and its data into one other folder.
  if (lies_in(real, fs::canonical(model_->parent_path(), failure)) ||
      real.parent_path() == fs::canonical(*model_, failure).parent_path()) {
    return real;
  }
  throw outside();
}

}  // namespace graft::host
