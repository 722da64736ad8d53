// A backend for testing the tuner. It negates f32 tensors, each node as a task, in a time that its
// knobs decide: the least at x = 5 and y = 2. It takes the place of the default target, and tells
// the log what it does, in which process and under which context.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

#include "graft/codegen.hpp"
#include "graft/instrument.hpp"
#include "graft/pass.hpp"
#include "graft/runtime.hpp"
#include "graft/tuning.hpp"

namespace {

using namespace graft;

// The values of a third knob, which is there if dial.faults is set. All promise to be the fastest.
const std::vector<std::string> kFaults{"none",        "build_error", "build_crash",
                                       "build_hang",  "run_crash",   "run_hang",
                                       "wrong_early", "wrong_late",  "declined"};

void tell(const Context& context, std::string_view action, std::string_view detail) {
  context.log(GRAFT_LOG_INFO, action, " pid=", getpid(), " level=", context.opt_level(),
              " default=", int{context.is_default()}, " note=", context.get_string("dial.note"),
              ' ', detail);
}

[[noreturn]] void hang() {
  for (;;) pause();
}

[[noreturn]] void crash() {
  std::fputs("last words\n", stderr);
  std::abort();
}

struct Codegen {
  static constexpr uint64_t kPayloadVersion = 1;

  static std::string fingerprint(const Context& context) {
    return context.get_string("dial.device");
  }

  static void claim(Offer& offer, const Context& /*context*/) {
    for (const Node node : offer.nodes()) {
      if (node.is("neg")) offer.claim({node});
    }
  }

  // A line for each node, which reads the input of its number and writes that output.
  static void compile(const Graph& graph, PayloadBuilder& payload, const Context& context) {
    const Tuning tuning(payload.tuning());
    std::string lines;
    bool is_stuck = false;
    for (const Value output : graph.outputs()) {
      const Node node = output.producer();
      const std::vector<Value> inputs = graph.inputs();
      const Dims values = tuning.choose(task_of(node, context, is_stuck));
      is_stuck |= values[0] != 0 && context.get_bool("dial.coupled");
      const std::string& fault = kFaults[values.size() > 2 ? values[2] : 0];
      tell(context, tuning.candidate_setting() ? "build" : "compile",
           concat("marks=", node.metadata("dial.required"), node.metadata("dial.usual"),
                  " knobs=", values));
      if (fault == "build_error") throw Error(GRAFT_BUILD_ERROR, "syntax error");
      if (fault == "declined") throw Error(GRAFT_INVALID_CANDIDATE, "too many registers");
      if (fault == "build_crash") crash();
      if (fault == "build_hang") hang();

      const int64_t distance = std::abs(values[0] - 5) + std::abs(values[1] - 2);
      int64_t nanoseconds =
          fault == "none" ? output.element_count() * 1000 * (1 + 4 * distance) : 1;
      lines += concat(std::ranges::find(inputs, node.input(0)) - inputs.begin(), ' ', nanoseconds,
                      ' ', fault, ' ', node.sources().empty() ? "-" : node.sources()[0], '\n');
    }
    payload.add_section("lines", lines);
  }

  static Task task_of(Node node, const Context& context, bool is_stuck) {
    const int64_t hundreds = (node.output().element_count() + 50) / 100;
    Task task{concat("neg of about ", 100 * hundreds), node.inputs(), node.outputs()};
    const bool has_faults = context.get_bool("dial.faults");
    Dims values;
    while (!has_faults && std::ssize(values) < context.get_int("dial.values"))
      values.push_back(std::ssize(values));
    task.knobs = {Knob::number("x", 0, values), Knob::number("y", 0, values)};
    if (has_faults) task.knobs.push_back(Knob::label("fault", 0, kFaults));
    task.assess = [is_stuck](const Dims& tried) {
      const auto sum = static_cast<double>(tried[0] + tried[1]);
      return sum > (is_stuck ? 0 : 11) ? std::nullopt : std::optional(Features{sum});
    };
    return task;
  }
};

const auto kLoaded = std::make_shared<int>();
int trials = 0;

class Partition {
 public:
  Partition(const Payload& payload, const Context& context) {
    std::istringstream lines{std::string(payload.text_section("lines"))};
    for (Step step; lines >> step.input >> step.nanoseconds >> step.fault >> step.source;)
      steps_.push_back(step);
    const bool is_candidate = steps_[0].source == "task";
    tell(context, is_candidate ? "load" : "load-model", "");
    // One that is loaded beside another is the incumbent, which that is compared with.
    if (!is_candidate || siblings_.use_count() > 2) return;
    ++trials;

    // The file counts the candidates that were loaded, in whichever process.
    std::ofstream counter(context.get_string("dial.counter"), std::ios::app | std::ios::ate);
    const int64_t number = counter.tellp();
    counter << '.' << std::flush;
    const bool is_out =
        number >= context.get_int("dial.outage_from") && number < context.get_int("dial.outage_to");
    if (!is_out && number != context.get_int("dial.second_outage")) return;
    if (!context.get_bool("dial.stalls"))
      throw Error(GRAFT_DEVICE_ERROR, concat("the cable is loose at load ", number));
    tell(context, "stall", "");
    hang();
  }

  static int create_state(const Context& /*context*/) { return 0; }

  void run(int& runs, const Run& run, const Context& context) const {
    ++runs;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      if (step.fault == "run_crash") crash();
      if (step.fault == "run_hang") hang();
      const graft_tensor& output = run.outputs()[i];
      const auto* x = reinterpret_cast<const float*>(host_address(run.inputs()[step.input]));
      auto* y = reinterpret_cast<float*>(host_address(output));
      for (int64_t at = 0; at < output.shape[0]; ++at) y[at] = -x[at];
      if (step.fault == "wrong_early" || (step.fault == "wrong_late" && runs > 2)) y[0] += 0.01F;

      if (run.is_profiled()) {
        const uint64_t slowdown = context.get_bool("dial.drifts") ? trials * trials : 1;
        run.record_kernel({.sources = borrow(step.source),
                           .duration_ns = std::max<uint64_t>(slowdown, 1) * step.nanoseconds});
      } else {
        constexpr uint64_t kWholeSlowdown = 4'000'000;
        const bool is_inverted = context.get_bool("dial.misleads");
        std::this_thread::sleep_for(std::chrono::nanoseconds(
            is_inverted ? kWholeSlowdown - std::min(kWholeSlowdown, step.nanoseconds)
                        : step.nanoseconds));
      }
    }
  }

 private:
  struct Step {
    size_t input = 0;
    uint64_t nanoseconds = 0;
    std::string fault;
    std::string source;
  };
  std::vector<Step> steps_;
  std::shared_ptr<int> siblings_ = kLoaded;
};

void mark_required(Graph& graph, const Context& /*context*/) {
  for (const Node node : graph.nodes()) graph.set_metadata(node, "dial.required", "R");
}

void mark_usual(Graph& graph, const Context& /*context*/) {
  for (const Node node : graph.nodes()) graph.set_metadata(node, "dial.usual", "U");
}

struct Watcher : Instrument {
  void after_pass(const PassEvent& event, const Context& context) override {
    if (event.pass.starts_with("mark-")) tell(context, "watch", event.pass);
  }
};

}  // namespace

GRAFT_PLUGIN(R"json({
  "name": "dial",
  "version": "1",
  "provides": [
    {"kind": "codegen"}, {"kind": "runtime"}, {"kind": "instrument", "name": "watcher"},
    {"kind": "pass", "name": "mark-required", "opt_in": true}, {"kind": "pass", "name": "mark-usual"}
  ],
  "targets": [{"name": "cpu", "backends": ["dial"]}],
  "config": [
    {"key": "dial.note", "default": "none"},
    {"key": "dial.device", "default": "first"},
    {"key": "dial.values", "default": 8},
    {"key": "dial.faults", "default": false},
    {"key": "dial.misleads", "default": false, "help": "Faster kernels make the model slower"},
    {"key": "dial.coupled", "default": false, "help": "A changed task leaves later ones no choice"},
    {"key": "dial.drifts", "default": false, "help": "The machine slows with each trial"},
    {"key": "dial.counter", "default": ""},
    {"key": "dial.outage_from", "default": 0},
    {"key": "dial.outage_to", "default": 0},
    {"key": "dial.second_outage", "default": -2},
    {"key": "dial.stalls", "default": false, "help": "In an outage it hangs instead of failing"}
  ]
})json",
             graft::codegen<Codegen>("dial"), graft::runtime<Partition>("dial"),
             graft::pass<mark_required>("mark-required"), graft::pass<mark_usual>("mark-usual"),
             graft::instrument<Watcher>("watcher"))
