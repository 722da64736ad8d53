#include "job.hpp"

#include <algorithm>
#include <utility>

#include "commands.hpp"
#include "console.hpp"
#include "json.hpp"

namespace graft::cli {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  if (fs::exists(a, missing)) return fs::is_regular_file(a) && fs::equivalent(a, b, missing);
  return !b.empty() && fs::absolute(a).lexically_normal() == fs::absolute(b).lexically_normal();
}

bool is_among(const fs::path& path, const std::vector<std::string>& others) {
  return std::ranges::any_of(others, [&](const auto& other) { return is_same_file(path, other); });
}

// The host itself holds an artifact to the target and to --no-fallback.
void warn_of_compile_flags(const Options& options) {
  const auto sets = [&](std::string_view key) {
    return std::ranges::any_of(options.config, [&](const auto& item) { return item.first == key; });
  };
  for (const auto& [flag, is_given] : {std::pair{"--opt-level", options.opt_level.has_value()},
                                       {"--require-pass", !options.required_passes.empty()},
                                       {"--disable-pass", !options.disabled_passes.empty()},
                                       {"--dim", !options.dimensions.empty()},
                                       {"--triple", sets("arch.triple")},
                                       {"--cpu", sets("arch.cpu")}}) {
    if (!is_given) continue;
    log(GRAFT_LOG_WARNING,
        concat(flag, " has no effect, since ", options.subject, " is compiled already"));
  }
}

}  // namespace

Job::Job(const Options& options, const std::atomic<bool>& cancelled)
    : options_(options), cancelled_(cancelled) {
  set_log_level(options.log_level);
  session_.set_log(std::min<graft_log_level>(options.log_level, GRAFT_LOG_INFO), log);
}

void Job::execute() {
  check_destinations();
  const auto fail = [&](graft_code code, const char* message) {
    if (context_) graft_pass_context_pop(context_->get());
    if (!options_.report_file.empty()) report_failure(code, message);
  };
  try {
    // The checker must not run a plugin's code in this process, not even that of a companion.
    if (options_.command != check_plugin) add_plugins(session_, options_);
    options_.command(*this);
  } catch (const Error& error) {
    fail(error.code(), error.what());
    throw;
  } catch (const std::exception& error) {
    fail(GRAFT_INTERNAL, error.what());
    throw;
  }
}

bool Job::reads(const fs::path& path) const {
  std::vector<std::string> used{options_.subject, options_.context_file, options_.labels_file,
                                options_.database_file};
  for (const auto* files : {&options_.inputs, &options_.expected}) {
    for (const std::string& file : *files)
      used.insert(used.end(), {file, file.substr(file.find('=') + 1)});
  }
  return is_among(path, used);
}

// A slip of the hand should neither destroy an input nor come to light after a long compile.
void Job::check_destinations() const {
  std::vector<std::string> written;
  for (const auto& path : {options_.artifact_file, options_.report_file, options_.trace_file}) {
    if (path.empty()) continue;
    if (reads(path) || is_among(path, written)) {
      throw usage_error("will not write ", path, ", since the command also uses it otherwise");
    }
    written.push_back(path);
    StagedFiles trial;
    if (!options_.output_dir.empty()) trial.add_folder(options_.output_dir);
    trial.add_file(path, {});
  }
}

void Job::enter_context() {
  embed::PassContext context = context_of(session_, options_);
  context.push();
  context_.emplace(std::move(context));
}

void Job::leave_context() { std::exchange(context_, std::nullopt)->pop(); }

embed::Source Job::open() {
  enter_context();
  embed::Source source = session_.open(options_.subject);
  if (source.is_artifact()) warn_of_compile_flags(options_);
  return source;
}

std::unique_ptr<inspect::ModelFile> Job::open_with_content() {
  if (!context_) enter_context();
  const std::string& path = options_.subject;
  std::string content = about(path, [&] { return read_file(path); });
  std::error_code unreadable;
  return std::make_unique<inspect::ModelFile>(session_, std::move(content), path,
                                              fs::is_regular_file(path, unreadable) ? path : "");
}

embed::CompileOptions Job::compile_options(const Inputs& inputs) {
  embed::CompileOptions compile{.shapes = options_.shapes,
                                .outputs = cut_,
                                .cancelled = &cancelled_,
                                .report = options_.report_file.empty() ? nullptr : &report_,
                                .is_for_deployment = !options_.artifact_file.empty()};
  compile.dimensions = options_.dimensions;
  compile.opens_all_dimensions = options_.opens_all_dimensions;
  compile.database = options_.database_file;
  for (const auto& [name, array] : inputs) {
    compile.examples.push_back(
        {name, embed::tensor_view(array.dtype, array.dims, array.bytes.data())});
  }
  return compile;
}

embed::Model Job::compile(const embed::Source& source, const Inputs& inputs) {
  const ProgressLine progress;
  embed::CompileOptions options = compile_options(inputs);
  options.consumes_source = true;
  embed::Model model = source.compile(options);
  leave_context();
  return model;
}

std::string Job::optimize(const embed::Source& source, const Inputs& inputs,
                          uint64_t element_limit) {
  const ProgressLine progress;
  std::string text = options_.dot
                         ? source.draw(compile_options(inputs), options_.passes)
                         : source.optimize(compile_options(inputs), options_.passes, element_limit);
  leave_context();
  return text;
}

void Job::with_compile_options(const Inputs& inputs,
                               const std::function<void(const embed::CompileOptions&)>& call) {
  call(compile_options(inputs));
  leave_context();
}

void Job::write_files(const std::function<void(StagedFiles&)>& stage) {
  StagedFiles files;
  if (stage) stage(files);
  if (!options_.report_file.empty()) files.add_file(options_.report_file, {report_});
  if (cancelled_) throw Error(GRAFT_CANCELLED, "interrupted");
  files.commit();
}

// The host reports on the compile, so a failure before or after that has to be added.
void Job::report_failure(graft_code code, std::string_view message) const try {
  Json report = !report_.empty() ? Json::parse(report_)
                                 : Json{{"version", 1},
                                        {"passes", Json::array()},
                                        {"ops", Json::object()},
                                        {"partitions", Json::array()},
                                        {"errors", Json::array()}};
  Json& errors = report["errors"];
  const bool is_listed = std::ranges::any_of(errors, [&](const Json& error) {
    return message.find(error.value("message", "")) != std::string_view::npos;
  });
  if (!is_listed) {
    errors.push_back({{"source", "graft"}, {"code", embed::code_name(code)}, {"message", message}});
  }
  StagedFiles files;
  files.add_file(options_.report_file, {to_text(report)});
  files.commit();
} catch (const std::exception& error) {
  log(GRAFT_LOG_WARNING, error.what());
}

}  // namespace graft::cli
