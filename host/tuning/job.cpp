#include "tuning/job.hpp"

#include <unistd.h>

#include <chrono>
#include <cmath>
#include <list>

#include "artifact/format.hpp"
#include "runtime/executor.hpp"
#include "verification/tensors.hpp"

namespace graft::host {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kJobVersion = 2;
// Enough to wake the threads and fault in the arena.
constexpr double kWarmUpSeconds = 0.004;

template <class Content>
Content decode_versioned(Bytes bytes) {
  RecordReader record(bytes);
  if (const uint64_t version = record.number(); version != kJobVersion) {
    throw unsupported("the tuner and the worker have different versions of Graft, with jobs of ",
                      "version ", version, " and ", kJobVersion);
  }
  return record.next<Content>();
}

void check_numbers(const Series& numbers) {
  if (!std::ranges::all_of(numbers, [](double one) { return std::isfinite(one) && one >= 0; }))
    throw invalid_input("a job or report is damaged");
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Leaves the caches as reading so many bytes would. Past twice the largest, more changes nothing.
void sweep_caches(uint64_t bytes, size_t thread_count) {
  static const int64_t largest =
      std::max<int64_t>({2 << 20, sysconf(_SC_LEVEL2_CACHE_SIZE), sysconf(_SC_LEVEL3_CACHE_SIZE)});
  static std::vector<char> ballast;  // Faulting it in each time would take longer than a trial.
  bytes = std::min<uint64_t>(bytes, 2 * largest);
  if (ballast.size() < bytes) ballast.resize(bytes, 1);
  const auto read_share = [](void* total, const graft_team* team) {
    const size_t share = *static_cast<uint64_t*>(total) / team->count;
    const volatile char* own = ballast.data() + (team->index * share);
    for (size_t at = 0; at < share; at += GRAFT_ALIGNMENT) static_cast<void>(+own[at]);
  };
  const TeamSource threads(thread_count);
  threads.run_region(&threads, read_share, &bytes);
}

// One artifact, ready to run.
class Contestant {
 public:
  Contestant(const PassContext& context, const Procedure& procedure, const Constant& artifact,
             std::span<const Constant> inputs)
      : procedure_(procedure),
        thread_count_(thread_count_of(context)),
        other_bytes_(procedure.model_bytes -
                     std::min<uint64_t>(procedure.model_bytes, artifact.bytes().size())),
        program_(read_artifact(artifact)),
        executor_(context, program_, thread_count_) {
    if (inputs.size() != program_.inputs.size()) throw invalid_input("the job lacks inputs");
    for (size_t i = 0; i < inputs.size(); ++i) {
      const DType dtype = program_.tensors[program_.inputs[i].tensor].type.dtype;
      const Type& type = input_types_.emplace_back(dtype, procedure.input_shapes[i]);
      if (Type::from_c(type.to_c()).byte_size() != inputs[i].bytes().size())
        throw invalid_input("the job's input ", i, " has the wrong size");
      inputs_.push_back(view_of(type, inputs[i]));
    }
  }

  // With none expected, its own outputs become those.
  void check(Parts& expected) {
    results_.assign(program_.outputs.size(), {});
    run();
    while (expected.size() < results_.size() && procedure_.expected_count == 0)
      expected.push_back(Constant::copy_of(results_[expected.size()].elements.bytes()));
    if (expected.size() != results_.size()) throw invalid_input("the job lacks outputs");
    for (size_t i = 0; i < results_.size(); ++i) {
      const HostTensor right{results_[i].type, expected[i]};
      if (expected[i].bytes().size() != right.type.byte_size())
        throw Error(GRAFT_WRONG_ANSWER, concat("output ", i, " has the wrong size"));
      compare(results_[i], right,
              scale_of(right) * (procedure_.tolerance + tolerance_of(right.type.dtype)));
    }
  }

  void warm_up(double seconds) {
    const Clock::time_point start = Clock::now();
    do {
      run();
    } while (seconds_since(start) < seconds);
  }

  void take_turn(Timing& timing) {
    Timing runs;
    const Clock::time_point start = Clock::now();
    do {
      time_one_run(runs);
    } while (seconds_since(start) < procedure_.turn_seconds);
    timing.total.push_back(quantile(runs.total, 0.5));
    for (const auto& [sources, series] : runs.kernels)
      timing.kernels[sources].push_back(quantile(series, 0.5));
  }

 private:
  void run() {
    const auto record = [](void* self, graft_str, const graft_kernel_event* event) {
      if (event->sources.length == 0) return;
      static_cast<Contestant*>(self)->events_.emplace_back(view(event->sources),
                                                           event->duration_ns);
    };
    events_.clear();
    executor_.run(
        {.inputs = inputs_.data(),
         .input_count = inputs_.size(),
         .allocator = allocator_of(results_),
         .profiler = procedure_.times_kernels ? graft_profiler{record, this} : graft_profiler{}});
  }

  void time_one_run(Timing& runs) {
    if (other_bytes_ > 0) sweep_caches(other_bytes_, thread_count_);
    const Clock::time_point start = Clock::now();
    run();
    double total = events_.empty() ? 1e3 * seconds_since(start) : 0;
    std::map<std::string, double> kernels;
    for (const auto& [sources, nanoseconds] : events_) {
      kernels[sources] += 1e-6 * static_cast<double>(nanoseconds);
      total += 1e-6 * static_cast<double>(nanoseconds);
    }
    constexpr double kNanosecond = 1e-6;
    runs.total.push_back(std::max(total, kNanosecond));
    for (const auto& [sources, time] : kernels) runs.kernels[sources].push_back(time);
  }

  const Procedure& procedure_;
  size_t thread_count_;
  uint64_t other_bytes_;  // Of the rest of the model.
  Program program_;
  Executor executor_;
  HostTensors results_;
  std::list<Type> input_types_;
  std::vector<graft_tensor> inputs_;
  std::vector<std::pair<std::string, uint64_t>> events_;
};

}  // namespace

Constant encode(const Procedure& it) { return RecordWriter().add(kJobVersion, it).part(); }
Constant encode(const Timings& it) { return RecordWriter().add(kJobVersion, it).part(); }

Procedure decode_procedure(Bytes bytes) {
  auto procedure = decode_versioned<Procedure>(bytes);
  check_numbers({procedure.seconds, procedure.turn_seconds, procedure.tolerance});
  if (const auto level = procedure.settings.opt_level) procedure.settings.set_opt_level(*level);
  return procedure;
}

Timings decode_timings(Bytes bytes) {
  auto timings = decode_versioned<Timings>(bytes);
  for (const Timing& timing : timings) {
    check_numbers(timing.total);
    for (const auto& [sources, series] : timing.kernels) check_numbers(series);
    if (!is_known_code(timing.code) || timing.code == GRAFT_CANCELLED ||
        (timing.code == GRAFT_OK && !(quantile(timing.total, 0) > 0)))
      throw invalid_input("a report is damaged");
  }
  return timings;
}

double quantile(Series series, double fraction) {
  if (series.empty()) return 0;
  std::ranges::sort(series);
  return series[static_cast<size_t>(fraction * static_cast<double>(series.size() - 1))];
}

Series ratios_of(const Series& challenger, const Series& incumbent) {
  Series ratios;
  for (size_t turn = 0; turn < std::min(challenger.size(), incumbent.size()); ++turn)
    ratios.push_back(incumbent[turn] > 0 ? challenger[turn] / incumbent[turn] : 1);
  return ratios.empty() ? Series{1} : ratios;
}

Parts measure_job(const PassContext& context, const Parts& job) {
  const Procedure procedure = decode_procedure(job.at(0).bytes());
  const size_t input_count = procedure.input_shapes.size();
  if (input_count >= job.size() || procedure.expected_count >= job.size() - input_count - 1)
    throw invalid_input("the job lacks parts");
  const auto inputs = std::span(job).subspan(1, input_count);
  const auto given = std::span(job).subspan(1 + inputs.size(), procedure.expected_count);
  const auto artifacts = std::span(job).subspan(1 + inputs.size() + given.size());

  // What is set for this machine, such as which of its devices to use, wins over the tuner's.
  PassContext joint{context.registry, context.log, procedure.settings,
                    procedure.is_default_context && context.is_default};
  joint.settings.apply(context.settings);

  Timings timings(artifacts.size());
  std::vector<std::optional<Contestant>> contestants(artifacts.size());
  const auto for_each = [&](const auto& step) {
    for (size_t i = 0; i < artifacts.size(); ++i) {
      try {
        if (timings[i].code == GRAFT_OK) step(i);
      } catch (const Error& error) {
        if (i == 0) throw;  // The others are only compared with the first.
        timings[i] = {error.code(), error.what()};
      }
    }
  };
  Parts expected(given.begin(), given.end());
  for_each([&](size_t i) {
    contestants[i].emplace(joint, procedure, artifacts[i], inputs).check(expected);
    contestants[i]->warm_up(kWarmUpSeconds);
  });
  for (uint64_t turn = 0; turn < procedure.turns; ++turn) {
    for_each([&](size_t i) {
      if (artifacts.size() > 1) contestants[i]->warm_up(0);
      contestants[i]->take_turn(timings[i]);
    });
  }
  // Once more, for a fault that depends on what earlier runs left behind.
  for_each([&](size_t i) { contestants[i]->check(expected); });
  return {encode(timings)};
}

}  // namespace graft::host
