// A pass has to leave a valid graph that computes the same numbers.
#include <future>

#include "check/examination.hpp"

namespace graft::check {
namespace {

using Names = std::vector<std::string>;

// Graphs that it edits are tried again in the later checks.
constexpr size_t kMostEditedKept = 5;

embed::PassContext context_for(Examination& exam) {
  embed::PassContext context = exam.context();
  // The pass may serve only certain backends.
  if (const Json& backends = exam.provision()["backends"]; !backends.empty())
    context.set_string("target", backends[0].get<std::string>() + ",reference");
  context.require_pass(exam.name());
  return context;
}

// On a generated graph it runs after its prerequisites alone, and on a model among all the others.
bool edits(Examination& exam, const Case& tried) {
  embed::PassContext context = context_for(exam);
  const embed::Scope scope(context);
  const Json report = exam.compile(tried, [&](const auto& source, const auto& options) {
    source.optimize(options, tried.text.empty() ? std::nullopt : std::optional(Names{exam.name()}),
                    0);
  });
  return std::ranges::any_of(report["passes"], [&](const Json& pass) {
    return pass["name"] == exam.name() && pass["edited"] == true;
  });
}

void check_statelessness(Examination& exam, const Case& tried) {
  const auto optimize = [&] {
    embed::PassContext context = context_for(exam);
    const embed::Scope scope(context.set_bool("verify", false));
    return exam.session().open_memory(tried.text).optimize({}, Names{exam.name()});
  };
  const std::string first = optimize();
  std::array<std::future<std::string>, 4> others;
  for (auto& other : others) other = std::async(std::launch::async, optimize);
  for (auto& other : others) {
    if (other.get() != first) throw Fault("it made different graphs of the same one", "");
  }
}

}  // namespace

void check_pass(Examination& exam) {
  std::vector<Case> edited;
  std::optional<Case> last;
  size_t count = 0;
  size_t edit_count = 0;
  exam.begin("numbers", "");
  exam.for_each_graph([&](const Case& tried) {
    ++count;
    last = tried;
    if (edits(exam, tried) && ++edit_count <= kMostEditedKept) edited.push_back(tried);
  });
  exam.report(Status::ok, concat("the same before and after on ", count, " graphs"));

  bool edits_model = false;
  if (const std::optional<Case> model = exam.own_model()) {
    exam.begin("your model", "");
    exam.begin(*model);
    edits_model = edits(exam, *model);
    exam.report(
        edits_model ? Status::ok : Status::warning,
        edits_model ? "it edited the model, and the numbers are the same"
                    : "it did nothing to the model",
        edits_model
            ? ""
            : "'graft opt MODEL --instrument print-ir' shows the graph that it gets. "
              "An earlier pass may have changed what it looks for: see \"phase\" and \"before\".");
  }
  exam.begin("effect", "");
  exam.report(
      edit_count > 0 || edits_model ? Status::ok : Status::warning,
      concat("it edited ", edit_count, " of the ", count, " graphs",
             edits_model ? ", and your model" : ""),
      edit_count > 0 || edits_model
          ? ""
          : "Its rewrite is untested. Give --model a model or graph text that it applies to.");

  if (edited.empty() && last) edited.push_back(*last);
  if (edited.empty()) return;
  exam.begin("life cycle", "on several threads at once",
             "A pass keeps no state between calls: make its static variables local.");
  for (const Case& tried : edited) {
    exam.begin(tried);
    check_statelessness(exam, tried);
  }
  exam.report(Status::ok, "it gives the same graph again, also on several threads at once");
  exam.check_sizes([&](Host /*host*/) {
    for (const Case& tried : edited) {
      exam.begin(tried);
      edits(exam, tried);
    }
  });
}

}  // namespace graft::check
