// What all subcommands share: the session, the PassContext of the flags, and the report.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "files/disk.hpp"
#include "files/staged_files.hpp"
#include "graft/embed.hpp"
#include "inspect/model_file.hpp"
#include "options.hpp"
#include "settings.hpp"

namespace graft::cli {

// Input tensors, each under the name of its input.
struct NamedArray {
  std::string name;
  Tensor array;
};
using Inputs = std::vector<NamedArray>;

class Job {
 public:
  Job(const Options& options, const std::atomic<bool>& cancelled);

  const Options& options() const { return options_; }
  embed::Session& session() { return session_; }
  const std::atomic<bool>* cancelled() const { return &cancelled_; }

  // Whether the flags name that file as one to read.
  bool reads(const std::filesystem::path& path) const;

  // Runs the subcommand. If that fails, it writes the report and rethrows.
  void execute();

  // Enters the context, and opens the model.
  embed::Source open();

  // The same, for a command that reads the model itself too.
  std::unique_ptr<inspect::ModelFile> open_with_content();

  // The values that the model is cut at, from now on.
  const std::vector<std::string>& cut() const { return cut_; }
  void set_cut(std::vector<std::string> values) { cut_ = std::move(values); }

  // All leave the context, so that a failure of an instrument's exit comes before any result.
  embed::Model compile(const embed::Source& source, const Inputs& inputs);
  std::string optimize(const embed::Source& source, const Inputs& inputs, uint64_t element_limit);

  // The same, for a call that takes the options of a compile.
  void with_compile_options(const Inputs& inputs,
                            const std::function<void(const embed::CompileOptions&)>& call);

  // Borrows from `inputs`.
  embed::CompileOptions compile_options(const Inputs& inputs);

  // For a command without a model.
  void enter_context();

  // Writes the report together with what `stage` adds.
  void write_files(const std::function<void(StagedFiles&)>& stage = {});

 private:
  void check_destinations() const;
  void leave_context();
  void report_failure(graft_code code, std::string_view message) const;

  const Options& options_;
  const std::atomic<bool>& cancelled_;
  embed::Session session_;
  std::optional<embed::PassContext> context_;  // While it is pushed.
  std::string report_;
  std::vector<std::string> cut_ = options_.cut;
};

}  // namespace graft::cli
