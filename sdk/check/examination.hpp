// The checks of one thing that a plugin provides. All of this runs in a child process.
#pragma once

#include <filesystem>

#include "check/child.hpp"
#include "check/resizing.hpp"
#include "samples/sample.hpp"

namespace graft::check {

// A graph or model to try the plugin on.
struct Case {
  std::string name;  // To follow "on".
  std::string text;  // Empty for the author's model.
  samples::Tensors inputs;
  bool is_open = false;
};

// Ends an examination with a failure of the current step.
struct Fault : std::exception {
  Fault(std::string what, std::string advice) : message(std::move(what)), fix(std::move(advice)) {}
  std::string message;
  std::string fix;
};

class Examination {
 public:
  // `manifest` is as `graft plugins info --json` prints it. A graph that shows a fault stays in
  // `folder`.
  Examination(const Request& request, const Json& manifest, const Json& provision,
              std::filesystem::path folder, const Reporter& reporter);

  // Runs `steps`, and reports the fault or error that ends them.
  void conduct(void (*steps)(Examination&));

  const std::string& name() const { return name_; }
  const Json& manifest() const { return manifest_; }
  const Json& provision() const { return provision_; }
  const std::filesystem::path& folder() const { return folder_; }

  // Each starts the clock, and says what a crash would be blamed on. `doing` follows "it crashed".
  void begin(std::string check, std::string doing, std::string fix = {});
  void begin(const Case& tried);
  // Of the check that was begun last.
  void report(Status status, std::string message, std::string fix = {}) const;

  // These load the plugin.
  graft_plugin_entry_fn entry() const;
  embed::Session& session();
  template <class Table>
  Table table() const {
    const auto* given = static_cast<const Table*>(find_table());
    Table copy{};
    std::memcpy(&copy, given, std::min<size_t>(given->size, sizeof copy));
    return copy;
  }
  const void* find_table() const;
  // Runs `body` within a call from the host, for a table that the checker calls by itself.
  void with_call(const std::function<void(const graft_call*)>& body);

  // That of the request, with `verify` and without the cache.
  embed::PassContext context();

  // Generated graphs, and for a plugin that takes them some with open dimensions.
  void for_each_graph(const std::function<void(const Case&)>& use);
  std::optional<Case> own_model() const;
  // Calls `use`, and yields the report of the compile that it makes. Throws a Fault on a failure
  // of this plugin that the host recovered from.
  Json compile(const Case& tried,
               const std::function<void(const embed::Source&, const embed::CompileOptions&)>& use);

  // Runs `use` for each of the two hosts, with `session()` lending structs of their sizes.
  void check_sizes(const std::function<void(Host)>& use);

 private:
  void open_session(graft_plugin_entry_fn resizing);
  double seconds() const;

  const Request& request_;
  const Json& manifest_;
  const Json& provision_;
  std::string name_;
  std::filesystem::path folder_;
  const Reporter& reporter_;
  Finding stage_;  // The check, and the advice for any fault in it.
  Finding step_;
  std::string source_name_;  // What the host puts before its messages.
  std::optional<embed::Session> session_;
};

// What helps with a failure of that code.
std::string advice_on(std::string_view code);

void check_pass(Examination& exam);
void check_backend(Examination& exam);
void check_strategy(Examination& exam);
void check_instrument(Examination& exam);
void check_importer(Examination& exam);
void check_op(Examination& exam);
void check_device(Examination& exam);
void check_runner(Examination& exam);

}  // namespace graft::check
