#include "tuning/runner.hpp"

#include "graft/cxx/context.hpp"
#include "support/growable.hpp"

namespace graft::host {
namespace {

template <class... Arguments>
void call(const PassContext& context, const Extension& runner, graft_cancellation cancellation,
          Arguments... arguments) {
  throw_if_requested(cancellation);
  Call(context, runner, cancellation).run_or_blame(arguments...);
}

}  // namespace

Bench::Bench(const PassContext& context, graft_cancellation cancellation)
    : graft_bench{sizeof(graft_bench)}, worker_(context), cancellation_(cancellation) {
  measure = [](graft_bench* self, const graft_call* handle, const graft_job* job,
               graft_writer report) {
    return guard(handle, [&] {
      const Constant bytes = static_cast<Bench*>(self)->report_on(read_growable(job));
      report.write(report.self, borrow(as_text(bytes.bytes())));
    });
  };
}

Constant Bench::report_on(const graft_job& job) try {
  Parts parts;
  for (const auto& [name, bytes] : std::span(job.parts, job.part_count))
    parts.emplace_back(nullptr, Bytes(static_cast<const std::byte*>(bytes.data), bytes.length));
  if (parts.empty()) throw invalid_input("the job is empty");
  const TimeLimit limit{decode_procedure(parts[0].bytes()).seconds, GRAFT_RUN_TIMEOUT};
  return worker_.call(kMeasureService, parts, limit, cancellation_).at(0);
} catch (const Error& error) {
  throw_if_requested(cancellation_);
  return encode(Timings{{error.code(), error.what()}});
}

Runner::Runner(const PassContext& context, const Extension& extension,
               graft_cancellation cancellation)
    : graft_outcomes{sizeof(graft_outcomes)},
      context_(context),
      extension_(extension),
      cancellation_(cancellation),
      bench_(context, cancellation),
      table_(extension.table<graft_runner>()) {
  deliver = [](graft_outcomes* self, uint64_t job, graft_bytes report) {
    Runner& runner = *static_cast<Runner*>(self);
    try {
      runner.settle(job,
                    {decode_timings({static_cast<const std::byte*>(report.data), report.length})});
    } catch (...) {
      runner.fail(job, runner.extension_.blame(current_error()));
    }
  };
  give_up = [](graft_outcomes* self, uint64_t job, graft_code code, graft_str message) {
    Runner& runner = *static_cast<Runner*>(self);
    const bool is_failure = is_known_code(code) && code != GRAFT_OK && code != GRAFT_CANCELLED;
    runner.fail(job, runner.extension_.blame(
                         {is_failure ? code : GRAFT_INTERNAL, std::string(view(message))}));
  };
  call(context_, extension_, cancellation_, table_.create, table_.data, &bench_,
       static_cast<graft_outcomes*>(this), &instance_);
}

void Runner::submit(Job job, Receiver receiver) {
  job.procedure.settings = context_.settings;
  // The runner's own keys say how to reach other machines, which is no business of those.
  for (const ConfigKey& key : extension_.plugin().manifest().config)
    job.procedure.settings.config.erase(key.key);
  // Thousands of candidates would push the user's models out, and storing one can cost a compile.
  job.procedure.settings.config["cache"] = false;
  job.procedure.is_default_context = context_.is_default;
  job.procedure.input_shapes = job.tensors.input_shapes;
  job.procedure.expected_count = job.tensors.parts.size() - job.tensors.input_shapes.size();
  const Constant procedure = encode(job.procedure);
  Names names(job.tensors.parts.size());
  std::vector<graft_job_part> parts;
  const auto add = [&](std::string_view name, const Constant& part) {
    parts.push_back({borrow(name), {part.bytes().data(), part.bytes().size()}});
  };
  add("", procedure);
  for (size_t i = 0; i < names.size(); ++i)
    add(names[i] = concat(job.tensors.name, 'x', i), job.tensors.parts[i]);
  for (const Constant& artifact : job.artifacts) add("", artifact);

  const graft_job lent{sizeof lent, ++job_count_, parts.data(), parts.size(),
                       job.procedure.seconds};
  waiting_[lent.id] = {job.artifacts.size(), std::move(receiver)};
  try {
    call(context_, extension_, cancellation_, table_.submit, instance_, &lent);
  } catch (const Error& error) {
    if (error.code() == GRAFT_CANCELLED) throw;
    fail(lent.id, error);
  }
  hand_over();
}

void Runner::collect() {
  try {
    call(context_, extension_, cancellation_, table_.collect, instance_);
  } catch (const Error& error) {
    if (error.code() == GRAFT_CANCELLED) throw;
    for (const auto& [job, waiting] : waiting_) fail(job, error);
  }
  hand_over();
}

void Runner::settle(uint64_t job, Outcome outcome) {
  const auto found = waiting_.find(job);
  if (found == waiting_.end() || found->second.outcome) return;
  Timings& timings = outcome.timings;
  if (timings.size() == 1 && timings[0].code != GRAFT_OK)
    timings.resize(found->second.artifact_count, Timing(timings[0]));
  if (timings.size() != found->second.artifact_count)
    throw invalid_input("a report is not that of its job");
  found->second.outcome = std::move(outcome);
}

void Runner::fail(uint64_t job, const Error& error) {
  settle(job, {{{error.code(), error.what()}}, /*is_runners_fault=*/true});
}

// Receivers may throw, so they run only once the plugin has returned.
void Runner::hand_over() {
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto entry = next++;
    if (!entry->second.outcome) continue;
    const Waiting done = std::move(waiting_.extract(entry).mapped());
    done.receiver(*done.outcome);
  }
}

void serve(const PassContext& context, const Extension& runner, graft_cancellation cancellation) {
  const auto table = runner.table<graft_runner>();
  if (!table.serve) throw usage_error("the runner '", runner.name(), "' has no far end to run");
  Bench bench(context, cancellation);
  call(context, runner, cancellation, table.serve, table.data, &bench);
  throw_if_requested(cancellation);
}

}  // namespace graft::host
