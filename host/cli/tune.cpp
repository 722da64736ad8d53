// `graft tune`, `graft tasks`, `graft worker` and `graft db`.
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>

#include "commands.hpp"
#include "console.hpp"
#include "inputs.hpp"
#include "json.hpp"

namespace graft::cli {
namespace {

std::string duration_text(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e9));
  return concat(whole / 60, whole % 60 < 10 ? ":0" : ":", whole % 60);
}

std::string time_text(const Json& milliseconds) {
  return milliseconds.is_null() ? "-" : fixed(milliseconds, milliseconds < 1 ? 4 : 2);
}

std::string knobs_text(const Json& knobs) {
  std::string text;
  for (const auto& [name, value] : knobs.items()) {
    text += concat(text.empty() ? "" : " ", name, '=',
                   value.is_string() ? value.get<std::string>() : value.dump());
  }
  return text;
}

// A bar on a terminal; otherwise a line for each stage, and one now and then.
class ProgressDisplay {
 public:
  ProgressDisplay() = default;
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { show_status(""); }

  void show(const graft_tune_progress& progress) {
    const double interval = is_terminal_ ? 0.1 : 10;
    if (view(progress.stage) == stage_ && progress.seconds_spent < shown_at_ + interval) return;
    stage_ = view(progress.stage);
    shown_at_ = progress.seconds_spent;
    if (is_terminal_) return show_status((bar(progress) + describe(progress)).substr(0, width()));
    log(GRAFT_LOG_OUTPUT, "graft: " + describe(progress));
  }

 private:
  static std::string describe(const graft_tune_progress& progress) {
    std::string text = concat(view(progress.stage), ": ", progress.trials, " trials");
    if (progress.seconds_left >= 0)
      text += concat(", ", duration_text(progress.seconds_left), " left");
    if (progress.best_ms < progress.before_ms)
      text += concat(", ", fixed(progress.before_ms / progress.best_ms, 2), "x confirmed");
    return progress.failures > 0 ? concat(text, ", ", progress.failures, " failed") : text;
  }

  static std::string bar(const graft_tune_progress& progress) {
    constexpr size_t kCells = 12;
    const double total = progress.seconds_spent + progress.seconds_left;
    const double done =
        progress.seconds_left >= 0 && total > 0 ? progress.seconds_spent / total : 0;
    std::string cells(static_cast<size_t>(done * kCells), '#');
    cells.resize(kCells, '.');
    return concat('[', cells, "] ");
  }

  // A line that wraps could not be erased.
  static size_t width() {
    winsize size{};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col - 1 : 79;
  }

  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  std::string stage_;
  double shown_at_ = 0;
};

std::string describe_summary(const Json& summary) {
  Table table("lrrrrl");
  table.add({"task", "count", "trials", "default ms", "chosen ms", "knobs"});
  int improved = 0;
  for (const Json& task : summary["tasks"]) {
    improved += task["improved"].get<bool>();
    table.add({task["name"], task["count"].dump(), task["trials"].dump(),
               time_text(task["default_ms"]), time_text(task["ms"]), knobs_text(task["knobs"])});
  }
  std::string errors;
  for (const auto& [code, count] : summary["errors"].items()) {
    if (count != 0) errors += concat(errors.empty() ? "" : ", ", count.dump(), ' ', code);
  }
  std::string text =
      concat(summary["tasks"].empty() ? "" : table.text() + '\n', summary["trials"].dump(),
             " trials in ", duration_text(summary["seconds"]), " improved ", improved, " of ",
             summary["tasks"].size(), " tasks\nerrors: ", errors.empty() ? "none" : errors, '\n');
  if (improved > 0) {
    const double before = summary["before_ms"];
    const double after = summary["after_ms"];
    text += concat("the model went from ", time_text(before), " to ", time_text(after), " ms (",
                   fixed(before / after, 2), "x)\n");
  }
  if (!summary["complete"]) text += "the trials are kept: run the command again to go on\n";
  return text;
}

}  // namespace

void tune_model(Job& job) {
  const Options& options = job.options();
  std::string summary;
  const auto print_summary = [&] {
    if (!summary.empty()) print(options.json ? summary : describe_summary(Json::parse(summary)));
  };
  const embed::Source source = job.open();
  try {
    ProgressDisplay display;
    embed::TuneOptions tuning = options.tuning;
    tuning.summary = &summary;
    if (options.log_level <= GRAFT_LOG_NOTICE)
      tuning.on_progress = [&](const graft_tune_progress& progress) { display.show(progress); };
    job.with_compile_options(read_inputs(job, source), [&](const embed::CompileOptions& compile) {
      embed::tune(source, compile, tuning);
    });
  } catch (const Error&) {
    print_summary();
    throw;
  }
  job.write_files();
  print_summary();
}

void list_tasks(Job& job) {
  const embed::Source source = job.open();
  std::string tasks;
  job.with_compile_options(read_inputs(job, source), [&](const embed::CompileOptions& compile) {
    tasks = embed::extract_tasks(source, compile);
  });
  job.write_files();
  if (job.options().json) return print(tasks);
  Table table("llrl");
  table.add({"task", "backend", "count", "knobs"});
  for (const Json& task : Json::parse(tasks))
    table.add({task["name"], task["backend"], task["count"].dump(), knobs_text(task["knobs"])});
  print(table.text());
}

void serve_tuners(Job& job) {
  const std::string& runner = job.options().tuning.runner;
  job.enter_context();
  embed::serve(job.session(), runner.empty() ? "nats" : runner, job.cancelled());
}

void merge_databases(Job& job) {
  const std::vector<graft_str> sources = embed::detail::borrow_all(job.options().merged_databases);
  embed::detail::check(graft_database_merge_cancellable(
      borrow(job.options().subject), sources.data(), sources.size(),
      embed::detail::cancellation_of(job.cancelled())));
}

void export_database(Job& job) {
  print(embed::detail::collect(graft_database_export_cancellable, borrow(job.options().subject),
                               embed::detail::cancellation_of(job.cancelled())));
}

}  // namespace graft::cli
