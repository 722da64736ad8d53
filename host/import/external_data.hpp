// The files beside a model that hold its weights. Any thread may use them.
#pragma once

#include <map>
#include <mutex>

#include "support/files.hpp"

namespace graft::host {

// It keeps what it has read, so that all compiles of a source see the same weights.
class ExternalData {
 public:
  // Without a path, the model came from memory and has only those that are lent.
  ExternalData(std::optional<fs::path> model, Access access)
      : model_(std::move(model)), access_(access) {}

  // The path is relative to the model's folder. Throws `invalid_input` if it leads out of that.
  Constant read(const FileRange& range, bool keeps = true);

  void lend(std::string_view name, Bytes content);

  // From here on, only those who hold a part keep it in memory.
  void forget();

 private:
  struct Seen {
    std::string version;
    Constant mapped;
  };

  Constant read_anew(const FileRange& range);
  fs::path resolve(std::string_view relative_path) const;

  std::optional<fs::path> model_;
  Access access_;
  std::mutex mutex_;
  std::map<std::string, Seen> files_;
  std::map<std::string, Bytes> lent_;
  std::map<FileRange, Constant> parts_;
};

}  // namespace graft::host
