#include "pipeline/driver.hpp"

#if __has_include(<malloc.h>)
#include <malloc.h>
#endif

#include <utility>

#include "choices/database.hpp"
#include "graph/text.hpp"
#include "partition/partitioner.hpp"
#include "pipeline/cached.hpp"
#include "pipeline/evaluator.hpp"
#include "pipeline/export.hpp"
#include "pipeline/passes.hpp"
#include "pipeline/picture.hpp"
#include "pipeline/target.hpp"
#include "verification/verifier.hpp"

namespace graft::host {
namespace {

// The allocator would otherwise keep the freed weights for the life of the process.
void return_freed_memory([[maybe_unused]] const Program& program) {
#ifdef __GLIBC__
  constexpr uint64_t kWorthwhile = 4 << 20;
  if (artifact_size(program) > kWorthwhile) malloc_trim(0);
#endif
}

class Driver {
 public:
  Driver(Session& session, const Source& source, const graft_compile_options& options)
      : Driver(current_context(session), current_instruments(session), source, options) {}

  // Runs one of the jobs below. Its errors name the source, and the report is written anyway.
  template <class Job>
  void supervise(const Job& job) {
    try {
      concerning(source_.name(), job);
    } catch (...) {
      write_report(current_error());
      throw;
    }
    if (compilation_.verifies) announce_verdict(compilation_);
    write_report(std::nullopt);
  }

  void compile() {
    const Request request(options_);
    const SettledInputs inputs = source_.settle(compilation_.context, request);
    if (source_.format() == Source::Format::artifact) return take_artifact();
    prepare();
    const std::vector<ScheduledPass> schedule =
        schedule_passes(compilation_.context, compilation_.target);
    const std::list<Backend> backends =
        open_backends(compilation_, options_.is_for_deployment ? nullptr : &devices_);
    use_database();
    std::optional<CachedCompile> cached;
    if (!options_.report.write)
      cached = CachedCompile::open(compilation_, backends, source_, request, inputs);
    if (cached && take_from(*cached)) return;

    // What came before is said again by every compile. What follows has to be kept for a hit.
    compilation_.context.log = log_.recording();
    const size_t earlier_failures = compilation_.policy.failures().size();
    ImportedModel model = import(request, &inputs, cached ? &*cached : nullptr);
    transform(schedule, model);
    compilation_.may_defer = !compilation_.verifies && !compilation_.isolates;
    Program program = build_program(compilation_, backends, std::move(model));
    program.target = compilation_.target.name;
    if (records_) records_->announce(compilation_.context.log);
    program.messages = compilation_.context.log.recorded();
    compilation_.context.log = log_;
    return_freed_memory(program);
    // A failure may not recur, so its outcome is not kept.
    if (cached && compilation_.policy.failures().size() == earlier_failures) cached->store(program);
    program_ = std::make_shared<const Program>(std::move(program));
  }

  ImportedModel optimize(const std::optional<Names>& passes, bool settles_all = false) {
    if (source_.format() == Source::Format::artifact)
      throw usage_error(
          "an artifact holds compiled code, and no graph to optimise, export or tune");
    const Request request(options_);
    prepare();
    const PassContext& context = compilation_.context;
    const std::vector<ScheduledPass> schedule =
        passes ? schedule_named_passes(context, compilation_.target, *passes)
               : schedule_passes(context, compilation_.target);
    if (settles_all || source_.format() != Source::Format::graph_text || !request.shapes.empty() ||
        !request.examples.empty() || !request.dimensions.empty())
      inputs_ = source_.settle(context, request);
    ImportedModel model = import(request, inputs_ ? &*inputs_ : nullptr, nullptr);
    transform(schedule, model);
    return model;
  }

  std::string draw(const Graph& it) { return draw_graph(it, open_backends(compilation_, nullptr)); }

  std::vector<Section> export_library(std::string_view name) {
    check_library_name(name);
    compilation_.context.settings.config["export.name"] = std::string(name);
    use_database();
    auto [program, files] = export_model(compilation_, optimize(std::nullopt));
    program_ = std::make_shared<const Program>(std::move(program));  // For the report.
    if (records_) records_->announce(log_);
    return std::move(files);
  }

  void lend_optimized(const std::function<void(const Optimized&)>& use) {
    const ImportedModel model = optimize(std::nullopt, /*settles_all=*/true);
    // The tuner asks a codegen about its knobs thousands of times, and checks candidates itself.
    if (std::exchange(compilation_.isolates, false))
      log_.write(GRAFT_LOG_NOTICE, "tuning lists its tasks with the codegens in this process");
    compilation_.verifies = false;
    const std::list<Backend> backends = open_backends(compilation_, nullptr);
    use({compilation_, backends, model, inputs_.value()});
  }

  CompiledModel result() const { return {compilation_.context, program_, devices_}; }

 private:
  Driver(const PassContext& context, Instruments instruments, const Source& source,
         const graft_compile_options& options)
      : source_(source),
        options_(options),
        instruments_(std::move(instruments)),
        log_(context.log),
        compilation_{context, {}, options.cancellation, context.error_policy()} {}

  void prepare() {
    compilation_.target = apply_target(compilation_.context);
    compilation_.report.target = compilation_.target.name;
    compilation_.policy = compilation_.context.error_policy();
    compilation_.isolates = compilation_.context.get<bool>("isolate");
    compilation_.verifies = compilation_.context.get<bool>("verify");
    compilation_.runs_here = !options_.is_for_deployment;
    for (const auto& [path, error] : compilation_.context.registry->rejections()) {
      const bool is_lack = error.code() == GRAFT_OUT_OF_RESOURCES;
      compilation_.policy.failed(path,
                                 {is_lack ? error.code() : GRAFT_INTERNAL,
                                  concat("cannot use ", path, ": ", error.what())},
                                 "it is skipped");
    }
  }

  // Its code is fixed, so a context that asks for other code cannot be satisfied.
  void take_artifact() {
    const PassContext& context = compilation_.context;
    const Program& program = *source_.program();
    compilation_.report.target = program.target;
    const auto& target = context.get<std::string>("target");
    if (context.settings.config.contains("target") && target != program.target) {
      throw usage_error("the artifact was compiled for the target '", program.target, "', not '",
                        target, "'; leave the target out, or compile the model again");
    }
    if (read_records(options_.database, options_.cancellation))
      log_.write(GRAFT_LOG_WARNING,
                 "the tuning database is not applied, as an artifact is compiled already");
    if (!program.fallback_notice.empty()) {
      if (!context.get<bool>("fallback"))
        throw unsupported("fallback is off, but the artifact is ", program.fallback_notice);
      log_.write(GRAFT_LOG_WARNING, program.fallback_notice);
    }
    program_ = source_.program();
  }

  void use_database() {
    records_ = read_records(options_.database, options_.cancellation);
    compilation_.chooser = records_ ? &*records_ : nullptr;
  }

  bool take_from(const CachedCompile& cached) {
    std::optional<Program> program = cached.find(!options_.consumes_source);
    if (!program) return false;
    if (options_.consumes_source) source_.consume();
    log_.write(GRAFT_LOG_INFO, "the compiled model comes from the cache");
    for (const auto& [level, text] : program->messages) log_.write(level, text);
    program_ = std::make_shared<const Program>(std::move(*program));
    return true;
  }

  ImportedModel import(const Request& request, const SettledInputs* inputs, CachedCompile* cached) {
    throw_if_requested(compilation_.cancellation);
    log_.write(GRAFT_LOG_INFO, "importing the model");
    ImportedModel model = import_model(source_, compilation_.context, request, inputs,
                                       reference_evaluator(compilation_));
    if (cached) cached->note_import(model);
    if (options_.consumes_source) source_.consume();
    if (inputs) note_examples(*inputs);
    return model;
  }

  void note_examples(const SettledInputs& inputs) {
    for (const auto& [name, input] : inputs.by_name) {
      if (!input.given || !input.given->elements) continue;
      const Type type{input.type.dtype, input.given->dims};
      compilation_.examples[name] = {type, {nullptr, {input.given->elements, type.byte_size()}}};
    }
  }

  void transform(const std::vector<ScheduledPass>& schedule, ImportedModel& model) {
    run_passes(compilation_, schedule, instruments_.entered, model.graph);
    model.find_inputs_again();
    compilation_.report.ops = count_ops(model.graph);
  }

  void write_report(const std::optional<Error>& error) {
    if (!options_.report.write) return;
    std::vector<Failure>& errors = compilation_.report.errors = instruments_.failures;
    const std::vector<Failure>& failures = compilation_.policy.failures();
    errors.insert(errors.end(), failures.begin(), failures.end());
    if (error && !compilation_.policy.has_stopped())
      errors.push_back({"host", error->code(), error->what()});
    options_.report.write(options_.report.self,
                          borrow(report_json(compilation_.report, program_.get())));
  }

  const Source& source_;
  const graft_compile_options& options_;
  Instruments instruments_;
  Log log_;
  Compilation compilation_;
  std::optional<SettledInputs> inputs_;
  std::optional<Records> records_;
  std::shared_ptr<const Program> program_;
  OpenDevices devices_;
};

}  // namespace

CompiledModel compile(Session& session, const Source& source,
                      const graft_compile_options& options) {
  Driver driver(session, source, options);
  driver.supervise([&] { driver.compile(); });
  return driver.result();
}

void optimize(Session& session, const Source& source, const graft_compile_options& options,
              const std::optional<Names>& passes, uint64_t element_limit, graft_writer text) {
  Driver driver(session, source, options);
  driver.supervise([&] { print_graph(driver.optimize(passes).graph, element_limit, text); });
}

std::string draw(Session& session, const Source& source, const graft_compile_options& options,
                 const std::optional<Names>& passes) {
  Driver driver(session, source, options);
  std::string dot;
  driver.supervise([&] { dot = driver.draw(driver.optimize(passes).graph); });
  return dot;
}

std::vector<Section> export_library(Session& session, const Source& source,
                                    const graft_compile_options& options, std::string_view name) {
  Driver driver(session, source, options);
  std::vector<Section> files;
  driver.supervise([&] { files = driver.export_library(name); });
  return files;
}

void with_optimized(Session& session, const Source& source, const graft_compile_options& options,
                    const std::function<void(const Optimized&)>& use) {
  Driver driver(session, source, options);
  driver.supervise([&] { driver.lend_optimized(use); });
}

}  // namespace graft::host
