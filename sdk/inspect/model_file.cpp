#include "inspect/model_file.hpp"

#include "graft/cxx/artifact.hpp"

namespace graft::inspect {

ModelFile::ModelFile(const embed::Session& owner, std::string bytes, std::string label,
                     std::filesystem::path path)
    : session(owner),
      content(std::move(bytes)),
      name(std::move(label)),
      location(std::move(path)),
      source(content.starts_with(artifact::kMagic) ? session.load_memory(content, name)
             : location.empty()                    ? session.open_memory(content, name)
                                                   : session.open(location.string())) {}

const Outline* ModelFile::own_outline() {
  if (!outline_) {
    // The host has its say first.
    try {
      source.inputs();
    } catch (const Error& error) {
      if (error.code() != GRAFT_UNSUPPORTED) throw;
      outline_ = outline_of_onnx(content, location);
      if (!outline_) throw;
    }
  }
  if (!outline_) outline_ = outline_of_text(content);
  if (!outline_) outline_ = outline_of_onnx(content, location);
  return imported_.empty() ? outline_.get() : nullptr;
}

const Outline& ModelFile::outline(const embed::CompileOptions& options) {
  if (source.is_artifact())
    throw usage_error(name, " is an artifact, which holds no graph; give the model itself");
  if (!own_outline() && !outline_) {
    imported_ = import(options, UINT64_MAX);
    outline_ = outline_of_text(imported_);
  }
  return *outline_;
}

}  // namespace graft::inspect
