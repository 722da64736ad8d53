// Implements embed/tune.h and embed/database.h.
#include <nlohmann/json.hpp>

#include "api/handles.hpp"
#include "support/growable.hpp"
#include "support/json.hpp"
#include "tuning/tuner.hpp"

using namespace graft;
using namespace graft::host;

namespace {

Json knobs_json(const Task& task, const Configuration& config) {
  return Json::parse(task.space->to_text(config));
}

Json time_json(double milliseconds) { return milliseconds > 0 ? Json(milliseconds) : Json(); }

Json describe(const ModelTask& task) {
  return {{"task", task.id.key},
          {"name", task.name},
          {"backend", task.id.backend},
          {"count", task.count}};
}

Json describe_space(const ModelTask& task, const Workload& workload) {
  Json entry = describe(task);
  Json values = Json::object();
  for (const graft_knob& knob : task.space->all_knobs()) {
    Json list = Json::array();
    for (uint32_t i = 0; i < knob.value_count; ++i)
      list.push_back(Json::parse(task.space->value_text(values.size(), i)));
    values[std::string(view(knob.name))] = std::move(list);
  }
  entry.update({{"nodes", workload.node_names(task)},
                {"values", values},
                {"default", knobs_json(task, task.space->defaults())},
                {"knobs", knobs_json(task, task.incumbent)}});
  return entry;
}

Json describe(const Study& study) {
  const ModelTask& task = study.task;
  const Configuration& chosen = study.winner ? *study.winner : task.incumbent;
  Json entry = describe(task);
  entry.update({{"trials", study.trials},
                {"records", study.results.size()},
                {"default_ms", time_json(study.time_of(task.space->defaults()))},
                {"best_ms", time_json(study.best_time())},
                {"ms", time_json(study.time_of(chosen))},
                {"knobs", knobs_json(task, chosen)},
                {"improved", study.winner.has_value()}});
  return entry;
}

std::string summary_json(const Tuner& tuner, bool is_complete) {
  const Summary& summary = tuner.summary();
  Json errors = Json::object();
  for (graft_code code = GRAFT_INVALID_INPUT; code <= GRAFT_INTERNAL; ++code)
    errors[std::string(code_name(code))] = summary.errors[code];
  Json tasks = Json::array();
  for (const Study& study : tuner.studies()) tasks.push_back(describe(study));
  return dump({{"version", 1},
               {"complete", is_complete},
               {"strategy", summary.strategy},
               {"runner", summary.runner},
               {"trials", summary.trials},
               {"errors", errors},
               {"seconds", tuner.seconds_spent()},
               {"before_ms", time_json(summary.before_ms)},
               {"after_ms", time_json(summary.after_ms)},
               {"tasks", tasks}});
}

}  // namespace

graft_code graft_source_extract_tasks(graft_source* source, const graft_compile_options* options,
                                      graft_writer json) {
  return api_call([&] {
    const graft_compile_options given = read_request(options);
    required(json.write);
    std::optional<Records> records = read_records(given.database, given.cancellation);
    with_optimized(*required(source).session, source->source, given, [&](const Optimized& model) {
      Workload workload(model);
      Json tasks = Json::array();
      Lister lister;
      lister.incumbents = records ? &*records : nullptr;
      lister.needs_payload = false;
      workload.compile(lister);
      for (const ModelTask& task : lister.tasks) tasks.push_back(describe_space(task, workload));
      if (records) records->announce(model.compilation.context.log);
      write_text(json, dump(tasks));
    });
  });
}

graft_code graft_source_tune(graft_source* source, const graft_compile_options* options,
                             const graft_tune_options* tune) {
  return api_call([&] {
    const auto started = std::chrono::steady_clock::now();
    const graft_compile_options given = read_request(options);
    const graft_tune_options how = read_request(tune);
    if (given.database.length == 0) throw usage_error("tuning needs the path of a database");
    const fs::path path = to_path(given.database);
    // A misspelt name should neither wait for the passes nor leave a file.
    const std::shared_ptr<const Registry> registry = required(source).session->registry();
    if (how.strategy.length > 0) registry->get(Kind::search, view(how.strategy));
    if (how.runner.length > 0) registry->get(Kind::runner, view(how.runner));

    with_optimized(*source->session, source->source, given, [&](const Optimized& model) {
      Database database(path, Database::Access::write, given.cancellation);
      Tuner tuner(model, how, database, started);
      try {
        tuner.run();
      } catch (...) {
        if (how.summary.write) write_text(how.summary, summary_json(tuner, false));
        throw;
      }
      if (how.summary.write) write_text(how.summary, summary_json(tuner, true));
    });
  });
}

graft_code graft_session_serve(graft_session* session, graft_str runner,
                               graft_cancellation cancellation) {
  return api_call([&] {
    const PassContext context = current_context(*required(session).session);
    serve(context, context.registry->get(Kind::runner, view(runner)), cancellation);
  });
}

graft_code graft_database_merge(graft_str target, const graft_str* sources, uint64_t source_count) {
  return graft_database_merge_cancellable(target, sources, source_count, {});
}

graft_code graft_database_merge_cancellable(graft_str target, const graft_str* sources,
                                            uint64_t source_count,
                                            graft_cancellation cancellation) {
  return api_call([&] {
    std::vector<Database> others;
    others.reserve(source_count);
    for (uint64_t i = 0; i < source_count; ++i)
      others.emplace_back(to_path((&required(sources))[i]), Database::Access::read, cancellation);
    Database(to_path(target), Database::Access::write, cancellation).merge(others);
  });
}

graft_code graft_database_export(graft_str database, graft_writer lines) {
  return graft_database_export_cancellable(database, {}, lines);
}

graft_code graft_database_export_cancellable(graft_str database, graft_cancellation cancellation,
                                             graft_writer lines) {
  return api_call([&] {
    required(lines.write);
    Database(to_path(database), Database::Access::read, cancellation).export_lines(lines);
  });
}
