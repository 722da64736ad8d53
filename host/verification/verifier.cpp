#include "verification/verifier.hpp"

#include <utility>

#include "verification/trial.hpp"

namespace graft::host {
namespace {

void announce(const Compilation& compilation, const auto&... parts) {
  compilation.context.log.write(GRAFT_LOG_NOTICE, concat(parts...));
}

void warn_unverified(const Compilation& compilation, std::string_view what, const Error& cause) {
  if (cause.code() == GRAFT_CANCELLED) throw cause;
  ++compilation.checks_skipped;
  compilation.context.log.write(GRAFT_LOG_WARNING,
                                concat("cannot verify ", what, ": ", cause.what()));
}

std::optional<Expectation> try_to_expect(const Compilation& compilation, Graph graph,
                                         std::string_view subject) {
  announce(compilation, "running 'reference' to verify ", subject);
  try {
    return expect_from(compilation, std::move(graph));
  } catch (const Error& error) {
    ++compilation.checks_begun;
    warn_unverified(compilation, concat(subject, ", as the graph does not run on 'reference'"),
                    error);
    return std::nullopt;
  }
}

std::vector<Type> types_of(const HostTensors& tensors) {
  std::vector<Type> types(tensors.size());
  std::ranges::transform(tensors, types.begin(), &HostTensor::type);
  return types;
}

}  // namespace

void PassVerifier::check(const Extension& pass, const Graph& before, const Graph& after) {
  if (!std::exchange(has_started_, true))
    expected_ = try_to_expect(compilation_, before, "the passes");
  if (!expected_) return;
  announce(compilation_, "verifying the pass '", pass.name(), "'");
  ++compilation_.checks_begun;
  HostTensors outputs;
  try {
    outputs = run_on_reference(compilation_, after, expected_->inputs);
  } catch (const Error& error) {
    if (error.code() != GRAFT_INVALID_INPUT) throw;
    throw Error(GRAFT_WRONG_ANSWER, concat("the model no longer runs: ", error.what()));
  }
  concerning("it changed the results", [&] {
    judge(compilation_, *expected_, outputs, compilation_.context.tolerance_of(pass));
  });
  ++compilation_.checks_passed;
  expected_->graph = after;
  expected_->outputs = std::move(outputs);
}

// Makes each value and each symbol an output.
void PartitionVerifier::observe_whole() {
  Graph graph = whole_;
  graph.clear_outputs();
  std::vector<graft_value> values = whole_.inputs();
  for (const graft_node node : whole_.nodes())
    values.insert(values.end(), whole_.node(node).outputs.begin(), whole_.node(node).outputs.end());
  for (const graft_value value : values) graph.add_output({}, value);
  for (const graft_extent& symbol : whole_.symbols()) {
    const graft_attribute extent{borrow("value"), GRAFT_ATTRIBUTE_EXTENTS, 1, &symbol};
    graph.add_output({}, graph.node(graph.add_node("extent", {}, {&extent, 1})).outputs.front());
  }
  const auto expected = try_to_expect(compilation_, std::move(graph), "the partitions");
  if (!expected) return;
  auto output = expected->outputs.begin();
  for (const graft_value value : values) values_[value] = *output++;
  for (const graft_extent symbol : whole_.symbols())
    symbols_.emplace(whole_.extents().name_of(symbol), static_cast<int64_t>(output++->at(0)));
}

HostTensors PartitionVerifier::observed(const std::vector<graft_value>& values) const {
  HostTensors tensors(values.size());
  for (size_t i = 0; i < values.size(); ++i) tensors[i] = values_.at(values[i]);
  return tensors;
}

void PartitionVerifier::check(const Subgraph& part, Partition partition) {
  const std::string backend = partition.backend;
  if (backend == kReferenceBackend) return;
  if (!std::exchange(has_started_, true)) observe_whole();
  if (values_.empty()) return;
  const std::string subject = concat("the partition of ", counted(part.graph.node_count(), "node"),
                                     " that starts at ", part.graph.label(part.graph.nodes()[0]));
  announce(compilation_, backend, ": verifying ", subject);
  ++compilation_.checks_begun;

  Expectation expected{part.graph, observed(part.inputs), observed(part.outputs)};
  for (graft_extent& symbol : partition.symbols)
    symbol = whole_.extents().substitute(symbol, symbols_);
  const Program program =
      program_of(std::move(partition), types_of(expected.inputs), types_of(expected.outputs));
  HostTensors outputs;
  try {
    outputs = run_trial(compilation_, program, expected.inputs);
  } catch (const Error& error) {
    const bool lacks_hardware =
        error.code() == GRAFT_UNSUPPORTED || error.code() == GRAFT_DEVICE_ERROR;
    if (lacks_hardware && !compilation_.runs_here)
      return warn_unverified(compilation_, concat(subject, " on this machine"), error);
    if (error.code() == GRAFT_CANCELLED) throw;
    // `unsupported` would pass for declining it.
    throw Error(error.code() == GRAFT_UNSUPPORTED ? GRAFT_BUILD_ERROR : error.code(),
                concat(subject, " does not run on its runtime: ", error.what()));
  }
  try {
    expected.graph = bind_symbols(part.graph, symbols_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it may still run with its symbols open.
  }
  concerning(concat(subject, " differs from 'reference'"), [&] {
    judge(compilation_, expected, outputs, compilation_.context.tolerance_of_backend(backend));
  });
  ++compilation_.checks_passed;
}

void announce_verdict(const Compilation& it) {
  const bool is_wrong = it.checks_passed + it.checks_skipped < it.checks_begun;
  const char* verdict = is_wrong ? "failed" : it.checks_skipped > 0 ? "is incomplete" : "passed";
  announce(it, "verification ", verdict, ": ", it.checks_passed, " of ", it.checks_begun,
           " checks agree with 'reference'", is_wrong ? "; what does not is left out" : "");
}

}  // namespace graft::host
