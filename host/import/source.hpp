// A model as it is stored. Any thread may use it.
#pragma once

#include "artifact/program.hpp"
#include "context/call.hpp"
#include "import/inputs.hpp"

namespace graft::host {

class Source {
 public:
  enum class Format { artifact, graph_text, imported };

  // Both throw `invalid_input` if nothing reads the content.
  Source(const PassContext& context, const fs::path& path);
  Source(const PassContext& context, Bytes borrowed, std::string name);

  const std::string& name() const { return name_; }
  const std::optional<fs::path>& path() const { return path_; }
  Bytes content() const { return content_.bytes(); }
  Format format() const { return format_; }

  // Each only for its format.
  const Extension& importer() const { return *importer_; }
  const std::shared_ptr<const Program>& program() const { return program_; }

  // In the model's order, under the request's cut.
  std::vector<DeclaredInput> inputs(const PassContext& context, const Request& request) const;

  // Gives them their types. What the request says of an input that its cut removed is left aside.
  SettledInputs settle(const PassContext& context, const Request& request) const;

  // For when the content will not be read again soon.
  void release_pages() const;

 private:
  void recognize(const PassContext& context);
  std::vector<DeclaredInput> find_inputs(const PassContext& context, const Request& request) const;

  std::string name_;
  std::optional<fs::path> path_;
  std::optional<FileContent> file_;
  Constant content_;
  Format format_ = Format::imported;
  std::optional<Extension> importer_;
  std::shared_ptr<const Program> program_;

  mutable std::mutex mutex_;
  mutable std::map<Names, std::vector<DeclaredInput>> inputs_by_cut_;
};

}  // namespace graft::host
