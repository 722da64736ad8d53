// `graft debug`.
#include "inspect/debug.hpp"

#include <set>

#include "commands.hpp"
#include "console.hpp"
#include "inputs.hpp"
#include "json.hpp"

namespace graft::cli {
namespace {

// The model is compiled many times, and would repeat its notices.
void log_each_message_once(Job& job) {
  const auto said = std::make_shared<std::pair<std::mutex, std::set<std::string, std::less<>>>>();
  job.session().set_log(job.options().log_level, [said](graft_log_level level,
                                                        std::string_view text) {
    const std::lock_guard lock(said->first);
    if (level < GRAFT_LOG_NOTICE || level == GRAFT_LOG_OUTPUT || said->second.emplace(text).second)
      log(level, text);
  });
}

// Returns the files' names, the model's first.
Names stage_reduced(const Job& job, StagedFiles& files, const inspect::Reduced& reduced) {
  const std::filesystem::path folder = job.options().output_dir;
  Names written;
  const auto path_of = [&](const std::string& name) {
    std::filesystem::path path = folder / written.emplace_back(name);
    if (job.reads(path))
      throw usage_error("will not write ", path.string(), ", since the command also reads it");
    return path;
  };
  files.add_folder(folder);
  files.add_file(path_of("reduced" + reduced.extension), {reduced.model});
  for (size_t i = 0; i < reduced.inputs.size(); ++i)
    stage_array(files, path_of(concat("input_", i, ".npy")), reduced.inputs[i].second);
  for (size_t i = 0; i < reduced.expected.size(); ++i)
    stage_array(files, path_of(concat("expected_", i, ".npy")), reduced.expected[i].second);
  return written;
}

}  // namespace

void debug_model(Job& job) {
  const Options& options = job.options();
  if (!options.report_file.empty())
    throw usage_error(
        "debug compiles many parts, and writes no --report; --json prints what it finds");
  if (!options.output_dir.empty()) StagedFiles().add_folder(options.output_dir);
  log_each_message_once(job);
  const std::unique_ptr<inspect::ModelFile> file = job.open_with_content();
  if (file->source.is_artifact()) file->outline();  // Which refuses it.
  const Inputs inputs = read_inputs(job, file->source);
  std::optional<inspect::Fault> fault;
  job.with_compile_options(inputs, [&](const embed::CompileOptions& compile) {
    const ProgressLine progress;
    fault = inspect::debug(
        *file, {.compile = compile,
                .cancellation = embed::detail::cancellation_of(job.cancelled()),
                .tolerance = {options.relative_tolerance, options.absolute_tolerance},
                .reduces = !options.output_dir.empty(),
                .on_progress = [](const std::string& text) { log(GRAFT_LOG_INFO, text); }});
  });
  Json json{{"version", 1}, {"fault", fault ? json_of(*fault) : Json()}};
  Names lines = fault ? lines_of(*fault) : Names{"no node is at fault: each agrees with reference"};
  if (fault && fault->reduced) {
    Names written;
    job.write_files(
        [&](StagedFiles& files) { written = stage_reduced(job, files, *fault->reduced); });
    json["reduced"] = {{"nodes", fault->reduced->node_count}, {"files", written}};
    lines.push_back(concat(options.output_dir, " has a model of ",
                           counted(fault->reduced->node_count, "node"),
                           " that shows it: ", join(written)));
  } else if (fault && !options.output_dir.empty()) {
    log(GRAFT_LOG_WARNING, "no part of the model shows the fault again, so none is written");
  }
  std::ranges::transform(lines, lines.begin(), printable);
  print(options.json ? to_text(json) : join(lines, "\n") + '\n');
  if (fault) throw Error(GRAFT_WRONG_ANSWER, concat("node '", fault->node, "' is at fault"));
}

}  // namespace graft::cli
