#include "pipeline/passes.hpp"

#include <chrono>

#include "isolation/pass.hpp"
#include "isolation/worker.hpp"
#include "verification/constant_guard.hpp"
#include "verification/verifier.hpp"

namespace graft::host {
namespace {

class PassRunner {
 public:
  PassRunner(Compilation& compilation, const std::vector<Instrument*>& instruments, Graph& graph)
      : compilation_(compilation),
        instruments_(instruments),
        occasion_{compilation.context, compilation.policy, compilation.cancellation},
        graph_(graph) {}

  void take(const ScheduledPass& scheduled) {
    throw_if_requested(compilation_.cancellation);
    std::erase_if(instruments_,
                  [&](const Instrument* one) { return !can_read_graph(one->extension()); });
    std::string reason = scheduled.skip_reason;
    if (reason.empty()) reason = obstacle(*scheduled.pass);
    if (!reason.empty() && scheduled.is_required)
      throw unsupported("the required pass '", scheduled.pass->name(), "' cannot run: ", reason);
    if (reason.empty() && !scheduled.is_required && is_vetoed(*scheduled.pass))
      reason = "an instrument vetoed it";
    if (reason.empty()) return run(scheduled);
    compilation_.report.passes.push_back({scheduled.pass->name(), "skipped", 0, std::move(reason)});
  }

 private:
  std::string obstacle(const Extension& pass) const {
    for (const std::string& name : pass.provision().prerequisites) {
      if (!contains(succeeded_, name)) return concat("its prerequisite '", name, "' did not run");
    }
    return can_read_graph(pass) ? "" : "it takes no symbolic extents";
  }

  bool can_read_graph(const Extension& extension) const {
    return extension.plugin().manifest().takes_symbolic_extents || !graph_.is_symbolic();
  }

  graft_pass_event event_of(const Extension& pass) const {
    return {sizeof(graft_pass_event), borrow(pass.name()), &graph_};
  }

  // All are asked, so that what one sees does not depend on the others.
  bool is_vetoed(const Extension& pass) {
    const ReadOnlyLoan loan(graph_);
    bool is_allowed = true;
    for (Instrument* instrument : instruments_)
      is_allowed &= instrument->allows(event_of(pass), occasion_);
    return !is_allowed;
  }

  void run(const ScheduledPass& scheduled) {
    const Extension& pass = *scheduled.pass;
    compilation_.context.log.write(GRAFT_LOG_INFO, concat("running the pass '", pass.name(), "'"));
    graft_pass_event event = event_of(pass);
    for (const ReadOnlyLoan loan(graph_); Instrument * instrument : instruments_)
      instrument->before_pass(event, occasion_);

    const auto start = std::chrono::steady_clock::now();
    bool has_edited = false;
    const std::optional<Error> error = transact(pass, has_edited);
    event.milliseconds =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    event.outcome = error ? error->code() : GRAFT_OK;
    compilation_.report.passes.push_back(
        {pass.name(), error ? "failed" : "ran", event.milliseconds, {}, has_edited});

    for (auto instrument = instruments_.rbegin(); instrument != instruments_.rend(); ++instrument) {
      const ReadOnlyLoan loan(graph_);
      (*instrument)->after_pass(event, occasion_);
    }

    if (!error) {
      succeeded_.push_back(pass.name());
      compilation_.policy.succeeded(pass.plugin_name());
    } else if (scheduled.is_required) {
      compilation_.policy.failed_fatally(pass.plugin_name(), pass.blame(*error));
    } else {
      compilation_.policy.failed(pass.plugin_name(), pass.blame(*error), "its edits are undone");
    }
  }

  std::optional<Error> transact(const Extension& pass, bool& has_edited) {
    try {
      std::optional<Graph> before;
      if (compilation_.verifies) before = graph_;
      Transaction transaction(graph_);
      const bool is_new = edit(pass);
      if (is_new && before) verifier_.check(pass, *before, graph_);
      transaction.commit();
      has_edited = is_new;
      return std::nullopt;
    } catch (const Error& error) {
      // The graph was valid, so an edit that broke a rule is no fault of the user's file.
      return error.code() == GRAFT_INVALID_INPUT ? internal_error(error.what()) : error;
    }
  }

  // Whether it made any edit.
  bool edit(const Extension& pass) {
    if (compilation_.isolates && is_isolated(compilation_.context, pass.plugin())) {
      std::optional<Graph> edited = run_pass_in_worker(compilation_, pass, graph_);
      if (edited) graph_ = std::move(*edited);
      return edited.has_value();
    }
    const uint64_t edit_count = graph_.edit_count();
    call_pass(compilation_, pass, graph_);
    return graph_.edit_count() != edit_count;
  }

  Compilation& compilation_;
  std::vector<Instrument*> instruments_;
  Instrument::Occasion occasion_;
  Graph& graph_;
  Names succeeded_;
  PassVerifier verifier_{compilation_};
};

}  // namespace

void call_pass(const Compilation& compilation, const Extension& pass, Graph& graph) {
  const auto table = pass.table<graft_pass>();
  guard_constants(compilation, pass, LentConstants(graph), [&] {
    compilation.call(pass,
                     [&](const graft_call* call) { return table.run(table.data, call, &graph); });
  });
  concerning("it left an invalid graph", [&] { verify(graph); });
}

void run_passes(Compilation& compilation, const std::vector<ScheduledPass>& schedule,
                const std::vector<Instrument*>& instruments, Graph& graph) {
  PassRunner runner(compilation, instruments, graph);
  for (const ScheduledPass& pass : schedule) runner.take(pass);

  // Each body gets the same passes, which the report lists only once.
  const size_t reported = compilation.report.passes.size();
  for (const graft_node node : std::vector(graph.nodes())) {
    Bodies bodies = graph.node(node).operation->bodies();
    for (std::shared_ptr<const Graph>& body : bodies) {
      Graph copy = *body;
      copy.set_evaluator(graph.evaluator());
      run_passes(compilation, schedule, instruments, copy);
      body = std::make_shared<const Graph>(std::move(copy));
    }
    if (!bodies.empty()) graph.set_bodies(node, std::move(bodies));
  }
  compilation.report.passes.resize(reported);
}

}  // namespace graft::host
