// `graft opt` and `graft compile`.
#include <unistd.h>

#include "commands.hpp"
#include "console.hpp"
#include "inputs.hpp"

namespace graft::cli {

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
  job.write_files([&](StagedFiles& files) {
    model.save(files.reserve_file(job.options().artifact_file).string());
  });
}

}  // namespace graft::cli
