// A session that has only `reference`, with its log captured, and plugins that do as a test says.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <map>

#include "graft/cxx/context.hpp"
#include "graft/cxx/graph.hpp"
#include "graft/instrument.h"
#include "support/run.hpp"
#include "support/system.hpp"

namespace graft::test {

namespace fs = std::filesystem;
using Lines = std::vector<std::string>;
using Config = std::map<std::string, std::string>;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

inline constexpr std::string_view kNegation =
    "graft 1\ninput %x: f32[2]\n%y = neg(%x)\noutput y = %y\n";

// For each object in a JSON list, those fields with spaces between them. Strings lose their quotes.
// The list is the document itself, or its field `list`.
Lines rows(const std::string& json, const std::string& list, const Lines& fields);

// "code: message" of what `body` throws.
std::string failure_of(const std::function<void()>& body);

inline fs::path fault(std::string_view name) {
  return fs::path(FAULT_PLUGINS) / concat(name, ".so");
}

// Sets a variable of the environment for a while.
class Variable {
 public:
  Variable(std::string name, const std::string& value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable();

 private:
  std::string name_;
  std::optional<std::string> before_;
};

class HostTest : public testing::Test {
 protected:
  HostTest();

  // Registers passes and instruments, given as the entries of a manifest's "provides". They note
  // their calls in `trace`; an instrument vetoes the pass that `vetoed` names.
  void script(std::string_view provides, std::string_view more_fields = "");

  // On `reference` and without the cache, unless `config` says otherwise. Keeps the report.
  embed::Model compile(std::string_view content, const Config& config = {},
                       embed::CompileOptions options = {});
  embed::Model compile(const embed::Source& source, const Config& config = {},
                       embed::CompileOptions options = {});
  // Compiles kNegation and checks that it negates.
  void expect_negation(const Config& config = {});

  Lines reported(const std::string& list, const Lines& fields) const {
    return rows(report, list, fields);
  }
  // A copy of the plugin in the folder "plugins", which the session searches.
  void drop_in(const fs::path& plugin);

  TemporaryFolder folder;
  Lines warnings;  // And notices.
  Lines stages;    // What -v adds.
  Lines details;   // What -vv adds.
  std::string report;
  embed::Session session{0};

 public:
  static inline Lines trace;
  static inline std::string vetoed;
  static inline std::function<void(std::string_view name, Graph&, const Context&)> in_pass;
  static inline std::function<void(Graph&)> in_hook;
};

}  // namespace graft::test
