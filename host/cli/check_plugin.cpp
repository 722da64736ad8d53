// `graft plugins check`: hands the flags to the checker, and prints what it finds.
#include "check/check.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "inputs.hpp"
#include "json.hpp"

namespace graft::cli {
namespace {

using check::Finding;
using check::Status;

constexpr std::array<std::string_view, 3> kStatusNames{"ok", "warning", "failed"};

// Prints findings as they come, or as JSON at the end.
class Verdict {
 public:
  explicit Verdict(bool as_json) : as_json_(as_json) {}

  void start(std::string subject) {
    subject_ = std::move(subject);
    if (!as_json_) print(printable(subject_) + '\n');
  }

  void add(const Finding& finding) {
    const std::string_view status = kStatusNames.at(static_cast<size_t>(finding.status));
    const size_t start = finding.fix.find_first_not_of(' ');
    const std::string fix =
        start == std::string::npos
            ? ""
            : finding.fix.substr(start, finding.fix.find_last_not_of(' ') + 1 - start);
    failures_ += finding.status == Status::failed;
    warnings_ += finding.status == Status::warning;
    did_anything_ |= finding.check == "effect" && finding.status == Status::ok;
    findings_.push_back({{"subject", subject_},
                         {"check", finding.check},
                         {"status", status},
                         {"message", finding.message},
                         {"fix", fix}});
    if (as_json_) return;
    constexpr size_t kIndent = 11;
    std::string line = concat("  ", status);
    line.resize(kIndent, ' ');
    print(concat(line, printable(concat(finding.check, ": ", finding.message)), '\n'));
    if (!fix.empty()) print(concat(std::string(kIndent, ' '), "fix: ", printable(fix), '\n'));
  }

  void finish(const std::string& path) const {
    if (as_json_) {
      print(to_text({{"version", 1},
                     {"path", path},
                     {"passed", failures_ == 0},
                     {"did_anything", did_anything_},
                     {"findings", findings_}}));
    } else if (failures_ == 0) {
      print(concat("\nIt passed",
                   warnings_ == 0
                       ? ""
                       : concat(", with ", warnings_, warnings_ == 1 ? " warning" : " warnings"),
                   ".\n"));
    }
    if (failures_ > 0)
      throw Error(GRAFT_WRONG_ANSWER,
                  concat(path, " failed ", failures_, failures_ == 1 ? " check" : " checks"));
  }

 private:
  bool as_json_;
  std::string subject_;
  Json findings_ = Json::array();
  size_t failures_ = 0;
  size_t warnings_ = 0;
  bool did_anything_ = false;
};

}  // namespace

void check_plugin(Job& job) {
  const Options& options = job.options();
  for (const std::string& file : {options.subject, options.checked_model}) {
    if (std::error_code missing; !file.empty() && !std::filesystem::is_regular_file(file, missing))
      throw invalid_input(file, ": there is no such file");
  }
  Verdict verdict(options.json);
  check::check_plugin({
      .plugin = options.subject,
      .model = options.checked_model,
      .graphs = options.checked_graphs,
      .seconds = options.check_seconds,
      .cancelled = job.cancelled(),
      .log_level = options.log_level,
      .log =
          [&](graft_log_level level, std::string_view text) {
            if (options.log_level <= GRAFT_LOG_INFO) log(level, text);
          },
      .add_other_plugins = [&](embed::Session& session) { add_plugins(session, options); },
      .make_context = [&](const embed::Session& session) { return context_of(session, options); },
      .with_model_options =
          [&](const embed::Source& model, const check::CompileStep& step) {
            const Inputs inputs = read_inputs(job, model);
            step(job.compile_options(inputs));
          },
      .start = [&](const std::string& subject) { verdict.start(subject); },
      .take = [&](const Finding& finding) { verdict.add(finding); },
  });
  verdict.finish(options.subject);
}

}  // namespace graft::cli
