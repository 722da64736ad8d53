// `graft opt`, `graft compile` and `graft export`.
#include <unistd.h>

#include <cctype>

#include "commands.hpp"
#include "console.hpp"
#include "inputs.hpp"

namespace graft::cli {
namespace {

std::string library_name_for(const std::filesystem::path& model) {
  std::string name = model.stem();
  for (char& letter : name) {
    if (!std::isalnum(static_cast<unsigned char>(letter))) letter = '_';
  }
  return std::isalpha(name[0]) ? name : "model_" + name;
}

}  // namespace

void print_optimized(Job& job) {
  // A file should be a whole model again, and a terminal should not get millions of weights.
  constexpr uint64_t kElementsOnTerminal = 16;
  const auto& limit = job.options().max_elements;
  const uint64_t default_limit = isatty(STDOUT_FILENO) ? kElementsOnTerminal : UINT64_MAX;

  const embed::Source source = job.open();
  const std::string text = job.optimize(source, read_inputs(job, source),
                                        limit ? static_cast<uint64_t>(*limit) : default_limit);
  job.write_files();
  print(text);
}

void compile_artifact(Job& job) {
  const embed::Source source = job.open();
  const embed::Model model = job.compile(source, read_inputs(job, source));
  const std::string& path = job.options().artifact_file;
  job.write_files([&](StagedFiles& files) {
    files.add_saved_file(path, [&](const auto& place) { model.save(place.string()); });
  });
  if (std::error_code unreadable;
      !path.ends_with(".graft") && std::filesystem::is_regular_file(path, unreadable)) {
    log(GRAFT_LOG_NOTICE,
        concat(path, " needs a name that ends in .graft for the graft command to run it"));
  }
}

void export_library(Job& job) {
  const Options& options = job.options();
  const std::filesystem::path folder = options.output_dir;
  StagedFiles().add_folder(folder);  // A bad path should not come to light after a long compile.

  const embed::Source source = job.open();
  const std::string prefix =
      options.library_name.empty() ? library_name_for(options.subject) : options.library_name;
  std::vector<embed::ExportedFile> library;
  job.with_compile_options(read_inputs(job, source), [&](const embed::CompileOptions& compile) {
    const ProgressLine progress;
    library = source.export_library(prefix, compile);
  });
  job.write_files([&](StagedFiles& files) {
    files.add_folder(folder);
    for (const auto& [name, content] : library) files.add_file(folder / name, {content});
  });
}

}  // namespace graft::cli
