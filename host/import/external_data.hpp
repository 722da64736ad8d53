// The files beside a model that hold its weights.
#pragma once

#include <map>

#include "support/files.hpp"
#include "support/text.hpp"

namespace graft::host {

class ExternalData {
 public:
  // Without a path, the model came from memory and has no such files.
  explicit ExternalData(std::optional<fs::path> model) : model_(std::move(model)) {}

  // Both throw `invalid_input` if the path leads out of the model's folder.
  const FileContent& file(std::string_view relative_path);
  Constant read(std::string_view relative_path, uint64_t offset, uint64_t length);

  Names paths() const { return keys_of(files_); }

 private:
  fs::path resolve(std::string_view relative_path) const;

  std::optional<fs::path> model_;
  std::map<std::string, FileContent, std::less<>> files_;
};

}  // namespace graft::host
