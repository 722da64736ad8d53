// The file is read here, and its code runs in child processes.
#include "check/check.hpp"

#include <cstdlib>
#include <map>
#include <set>

#include "check/examination.hpp"

namespace graft::check {
namespace {

namespace fs = std::filesystem;

// Passes findings on, and counts the failures.
class Tally {
 public:
  explicit Tally(const Request& request) : request_(request) {}

  void add(const Finding& finding) {
    failures_ += finding.status == Status::failed;
    request_.take(finding);
  }
  size_t failures() const { return failures_; }

 private:
  const Request& request_;
  size_t failures_ = 0;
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

void check_manifest(const Json& manifest, Tally& tally) {
  for (const Json& complaint : manifest["unknown_fields"])
    tally.add({"manifest", Status::warning, complaint,
               "Correct its name, unless it is meant for a newer Graft."});
  for (const Json& provision : manifest["provides"]) {
    if (const std::string status = provision["status"]; status.starts_with("rejected"))
      tally.add({"manifest", Status::failed, status, "docs/plugins.md lists the kinds."});
  }
  for (const Json& target : manifest["targets"]) {
    if (const std::string status = target["status"]; status.starts_with("rejected"))
      tally.add({"manifest", Status::failed,
                 concat("its target ", target["name"].dump(), " is ", status),
                 "A target may name only passes and config keys that there are."});
  }
  if (tally.failures() == 0) tally.add({"manifest", Status::ok, "it is valid"});
}

void check_symbols(const Json& manifest, Tally& tally) {
  const auto is_host = [](const Json& name) {
    return name.get<std::string>().starts_with("libgraft.so");
  };
  const Json& exports = manifest["exports"];
  if (std::ranges::any_of(manifest["needs"], is_host)) {
    tally.add({"symbols", Status::failed, "it links libgraft",
               "Link only Graft::sdk, or use the flags of 'pkg-config graft-plugin'. The host "
               "lends its services through each call."});
  } else if (!exports.empty()) {
    tally.add({"symbols", Status::warning,
               concat("it exports ", exports.size(), " more than the entry point, such as ",
                      exports[0].get<std::string>()),
               "Build it with graft_add_plugin or 'pkg-config graft-plugin'. Exported symbols "
               "may be bound to another library's."});
  } else {
    tally.add(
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

void check_plugin(const Request& request) {
  static const std::map<std::string, void (*)(Examination&)> kChecks{
      {"pass", check_pass},         {"codegen", check_backend}, {"runtime", check_backend},
      {"search", check_strategy},   {"op", check_op},           {"instrument", check_instrument},
      {"importer", check_importer}, {"device", check_device},   {"runner", check_runner}};
  Tally tally(request);
  request.start(request.plugin);
  Json manifest;
  try {
    manifest = Json::parse(
        embed::Session(GRAFT_SEARCH_BUNDLED).plugin_json(fs::absolute(request.plugin).string()))[0];
  } catch (const Error& error) {
    tally.add({"manifest", Status::failed, error.what(),
               "A plugin is a shared object with GRAFT_PLUGIN, or in C with GRAFT_MANIFEST and "
               "graft_plugin_entry. docs/plugins.md lists the manifest's fields."});
    return;
  }
  check_manifest(manifest, tally);
  check_symbols(manifest, tally);

  const Scratch scratch;
  const auto examine = [&](const Json& provision, void (*steps)(Examination&)) {
    run_in_child(
        [&](const Reporter& reporter) {
          Examination(request, manifest, provision, scratch.path(), reporter).conduct(steps);
        },
        [&](const Finding& finding) { tally.add(finding); }, *request.cancelled);
  };
  const size_t earlier = tally.failures();
  examine(Json::object(), check_loading);
  if (tally.failures() > earlier) return;

  std::set<std::string> done;
  for (const Json& provision : manifest["provides"]) {
    const auto steps = kChecks.find(provision["kind"].get<std::string>());
    if (steps == kChecks.end()) continue;
    const std::string subject = concat(steps->second == check_backend ? "backend" : steps->first,
                                       " '", provision.value("name", ""), "'");
    if (!done.insert(subject).second) continue;
    request.start(subject);
    examine(provision, steps->second);
  }
}

}  // namespace graft::check
