// A model as it is stored. Any thread may use it.
#pragma once

#include "artifact/program.hpp"
#include "context/call.hpp"
#include "import/external_data.hpp"
#include "import/inputs.hpp"

namespace graft::host {

class Source {
 public:
  enum class Format { artifact, graph_text, imported };

  // An artifact is native code, so it has to be asked for: as such, or by the file's name.
  enum class Wanted { model, artifact };

  // Both throw `invalid_input` if nothing reads the content, or it is not what is wanted.
  Source(const PassContext& context, Wanted wanted, const fs::path& path);
  Source(const PassContext& context, Wanted wanted, Bytes borrowed, std::string name);

  const std::string& name() const { return name_; }
  // False if it came from memory or through a pipe.
  bool is_on_disk() const { return is_on_disk_; }
  Bytes content() const;
  ExternalData& external_data() const { return external_data_; }
  Format format() const { return format_; }

  // Each only for its format.
  const Extension& importer() const { return *importer_; }
  const std::shared_ptr<const Program>& program() const { return program_; }

  // In the model's order, under the request's cut.
  std::vector<DeclaredInput> inputs(const PassContext& context, const Request& request) const;

  // Gives them their types. What the request says of an input that its cut removed is left aside.
  SettledInputs settle(const PassContext& context, const Request& request) const;

  // Frees the content, for a caller who has no further use for the source.
  void consume() const;

 private:
  void recognize(const PassContext& context, Wanted wanted, bool is_named_as_artifact);
  std::vector<DeclaredInput> find_inputs(const PassContext& context, const Request& request) const;

  std::string name_;
  bool is_on_disk_ = false;
  mutable Constant content_;
  mutable ExternalData external_data_;
  Format format_ = Format::imported;
  std::optional<Extension> importer_;
  std::shared_ptr<const Program> program_;

  mutable std::mutex mutex_;
  mutable std::map<Names, std::vector<DeclaredInput>> inputs_by_cut_;
};

}  // namespace graft::host
