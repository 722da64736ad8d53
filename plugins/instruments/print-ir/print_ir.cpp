// Prints the graph around passes. Each dump's heading is a comment, so the dump is graph text.
#include <algorithm>
#include <set>
#include <sstream>

#include "graft/instrument.hpp"

namespace {

std::vector<std::string> chosen_passes(const graft::Context& context) {
  std::string list = context.get_string("print-ir.passes");
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  std::vector<std::string> names;
  for (std::string name; words >> name;) names.push_back(name);
  return names;
}

void print(std::string_view moment, const graft::PassEvent& event, const graft::Context& context) {
  const std::vector<std::string> chosen = chosen_passes(context);
  if (!chosen.empty() && std::ranges::find(chosen, event.pass) == chosen.end()) return;
  const int64_t limit = context.get_int("print-ir.elements");
  context.log(GRAFT_LOG_OUTPUT, "# ", moment, " ", event.pass,
              event.outcome != GRAFT_OK ? ", which failed and was rolled back\n" : "\n",
              event.graph.to_text(limit < 0 ? UINT64_MAX : static_cast<uint64_t>(limit)));
}

class PrintIr : public graft::Instrument {
 public:
  void before_pass(const graft::PassEvent& event, const graft::Context& context) override {
    seen_.emplace(event.pass);
    if (context.get_bool("print-ir.before")) print("before", event, context);
  }

  void after_pass(const graft::PassEvent& event, const graft::Context& context) override {
    if (context.get_bool("print-ir.after")) print("after", event, context);
  }

  // Otherwise a misspelt name would print nothing and leave the user to wonder why.
  void exit(const graft::Context& context) override {
    for (const std::string& pass : chosen_passes(context)) {
      if (!seen_.contains(pass))
        context.log(GRAFT_LOG_WARNING, "print-ir.passes names '", pass, "', but no such pass ran");
    }
  }

 private:
  std::set<std::string> seen_;
};

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "print-ir",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Prints the graph before or after passes",
  "provides": [{"kind": "instrument", "name": "print-ir"}],
  "config": [
    {"key": "print-ir.passes", "type": "string", "default": "",
     "help": "The passes to print around, with commas between them; empty for all"},
    {"key": "print-ir.before", "type": "bool", "default": false,
     "help": "Print the graph before each of those passes"},
    {"key": "print-ir.after", "type": "bool", "default": true,
     "help": "Print the graph after each of those passes"},
    {"key": "print-ir.elements", "type": "int", "default": 16,
     "help": "Leave out the elements of constants that have more than this; -1 keeps all"}
  ]
})",
             graft::instrument<PrintIr>("print-ir"))
