// `graft plugins check`: the file is read here, and its code runs in child processes.
#include <cstdlib>
#include <map>
#include <set>

#include "check/examination.hpp"
#include "commands.hpp"
#include "console.hpp"

namespace graft::cli {
namespace {

using namespace check;
namespace fs = std::filesystem;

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

  size_t failures() const { return failures_; }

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

// It is removed at the end, unless a graph that shows a fault was left in it.
class Scratch {
 public:
  Scratch() : path_(fs::temp_directory_path() / "graft-check-XXXXXX") {
    if (!mkdtemp(path_.data()))
      throw std::system_error(errno, std::generic_category(), "cannot make " + path_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code not_empty;
    fs::remove(path_, not_empty);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

void check_manifest(const Json& manifest, Verdict& verdict) {
  for (const Json& complaint : manifest["unknown_fields"])
    verdict.add({"manifest", Status::warning, complaint,
                 "Correct its name, unless it is meant for a newer Graft."});
  for (const Json& provision : manifest["provides"]) {
    if (const std::string status = provision["status"]; status.starts_with("rejected"))
      verdict.add({"manifest", Status::failed, status, "docs/plugins.md lists the kinds."});
  }
  for (const Json& target : manifest["targets"]) {
    if (const std::string status = target["status"]; status.starts_with("rejected"))
      verdict.add({"manifest", Status::failed,
                   concat("its target ", target["name"].dump(), " is ", status),
                   "A target may name only passes and config keys that there are."});
  }
  if (verdict.failures() == 0) verdict.add({"manifest", Status::ok, "it is valid"});
}

void check_symbols(const Json& manifest, Verdict& verdict) {
  const auto is_host = [](const Json& name) {
    return name.get<std::string>().starts_with("libgraft.so");
  };
  const Json& exports = manifest["exports"];
  if (std::ranges::any_of(manifest["needs"], is_host)) {
    verdict.add({"symbols", Status::failed, "it links libgraft",
                 "Link only Graft::sdk, or use the flags of 'pkg-config graft-plugin'. The host "
                 "lends its services through each call."});
  } else if (!exports.empty()) {
    verdict.add({"symbols", Status::warning,
                 concat("it exports ", exports.size(), " more than the entry point, such as ",
                        exports[0].get<std::string>()),
                 "Build it with graft_add_plugin or 'pkg-config graft-plugin'. Exported symbols "
                 "may be bound to another library's."});
  } else {
    verdict.add(
        {"symbols", Status::ok, "it exports the entry point alone, and links nothing of the host"});
  }
}

void check_loading(Examination& exam) {
  exam.begin("loading", "while it was loaded",
             "Link each library that it uses, and keep work out of static constructors: that "
             "belongs in `create`, `probe` or `open`.");
  exam.entry();
  exam.begin("loading", "in its entry point",
             "For each entry of \"provides\" it returns a static table, with `size` set to its "
             "sizeof and all functions that are not optional; for all else, NULL.");
  exam.session();
  for (const Json& provision : exam.manifest()["provides"]) {
    const auto find = [&](std::string_view revision) {
      return exam.entry()(borrow(concat("graft.", provision.value("kind", ""), '/', revision)),
                          borrow(provision.value("name", "")));
    };
    if (find("999")) throw Fault("it gives a table for any interface that it is asked for", "");
    const auto* size = static_cast<const uint64_t*>(find("1"));
    constexpr uint64_t kLargestTable = 4096;
    if (size && (*size % sizeof(void*) != 0 || *size > kLargestTable))
      throw Fault(concat("a table states a size of ", *size, " bytes"), "");
  }
  exam.report(Status::ok, "it loads, and has a table for all that it provides");
}

}  // namespace

void check_plugin(Job& job) {
  static const std::map<std::string, void (*)(Examination&)> kChecks{
      {"pass", check_pass},         {"codegen", check_backend}, {"runtime", check_backend},
      {"search", check_strategy},   {"op", check_op},           {"instrument", check_instrument},
      {"importer", check_importer}, {"device", check_device},   {"runner", check_runner}};
  const Options& options = job.options();
  for (const std::string& file : {options.subject, options.checked_model}) {
    if (std::error_code missing; !file.empty() && !fs::is_regular_file(file, missing))
      throw invalid_input(file, ": there is no such file");
  }
  Verdict verdict(options.json);
  verdict.start(options.subject);
  Json manifest;
  try {
    manifest = Json::parse(embed::Session(GRAFT_SEARCH_BUNDLED)
                               .plugin_json(fs::absolute(options.subject).string()))[0];
  } catch (const Error& error) {
    verdict.add({"manifest", Status::failed, error.what(),
                 "A plugin is a shared object with GRAFT_PLUGIN, or in C with GRAFT_MANIFEST and "
                 "graft_plugin_entry. docs/plugins.md lists the manifest's fields."});
    return verdict.finish(options.subject);
  }
  check_manifest(manifest, verdict);
  check_symbols(manifest, verdict);

  const Scratch scratch;
  const auto examine = [&](const Json& provision, void (*steps)(Examination&)) {
    run_in_child(
        [&](const Reporter& reporter) {
          Examination(job, manifest, provision, scratch.path(), reporter).conduct(steps);
        },
        [&](const Finding& finding) { verdict.add(finding); }, *job.cancelled());
  };
  const size_t earlier = verdict.failures();
  examine(Json::object(), check_loading);
  if (verdict.failures() > earlier) return verdict.finish(options.subject);

  std::set<std::string> done;
  for (const Json& provision : manifest["provides"]) {
    const auto steps = kChecks.find(provision["kind"].get<std::string>());
    if (steps == kChecks.end()) continue;
    const std::string subject = concat(steps->second == check_backend ? "backend" : steps->first,
                                       " '", provision.value("name", ""), "'");
    if (!done.insert(subject).second) continue;
    verdict.start(subject);
    examine(provision, steps->second);
  }
  verdict.finish(options.subject);
}

}  // namespace graft::cli
