// A backend has to compile all that it claims, and compute what `reference` does.
#include <future>
#include <map>

#include "check/examination.hpp"
#include "samples/compare.hpp"
#include "samples/run.hpp"

namespace graft::check {
namespace {

// Graphs that it takes part of are tried again in the later checks.
constexpr size_t kMostRepeated = 5;
// A backend may turn down a partition that is not worth its while, but hardly so many with one op.
constexpr size_t kLeastRefusals = 3;
// The order of a sum may depend on the number of threads that a run gets.
constexpr samples::Tolerance kRounding{.of_scale = 1e-3, .absolute = 1e-5};

class BackendCheck {
 public:
  explicit BackendCheck(Examination& exam) : exam_(exam) {}

  // It is no fault of the plugin's if this machine lacks its hardware.
  bool can_run_here() {
    exam_.begin("life cycle", "while it was opened",
                "A backend needs a codegen and a runtime of one name, and any device that the "
                "runtime names. Give the files of the others with --plugin.");
    embed::PassContext context = exam_.context();
    context.set_string("target", exam_.name() + ",reference").set_bool("fallback", false);
    const embed::Scope scope(context);
    try {
      exam_.session().open_memory("graft 1 input %x: f32[1] output x = %x", "graph").compile();
      return true;
    } catch (const Error& error) {
      if (error.code() != GRAFT_DEVICE_ERROR) throw;
      exam_.report(Status::warning, concat("nothing was compiled or run: ", error.what()),
                   "Check it on a machine that has its hardware.");
      return false;
    }
  }

  void check_numbers() {
    size_t count = 0;
    exam_.begin("numbers", "");
    exam_.for_each_graph([&](const Case& tried) {
      // Level 0 leaves what the passes would have rewritten.
      if (takes_part_of(tried, ++count % 2 == 0 ? 0 : 3) && taken_.size() < kMostRepeated &&
          !tried.is_open)
        taken_.push_back(tried);
    });
    exam_.report(Status::ok, concat(partition_count_, " partitions of ", count,
                                    " graphs agree with reference"));

    if (const std::optional<Case> model = exam_.own_model()) {
      exam_.begin("your model", "");
      exam_.begin(*model);
      const bool has_part = takes_part_of(*model, 3);
      exam_.report(has_part ? Status::ok : Status::warning,
                   has_part ? "it took part of the model, and agrees with reference"
                            : "it took nothing of the model",
                   has_part ? ""
                            : "'graft compile MODEL --report FILE' lists the nodes that it left, "
                              "with its reasons.");
    }
  }

  void check_claims() {
    exam_.begin("claims", "");
    const std::string fix =
        "Claim a node only if `compile` can take it: otherwise its whole partition is lost.";
    for (const auto& [op, refusal] : refusals_) {
      if (compiled_ops_.contains(op) || (refusal.count < kLeastRefusals && !compiled_ops_.empty()))
        continue;
      return exam_.report(
          Status::failed,
          concat("it claims ", op, ", and compiled no partition with one: ", refusal.reason), fix);
    }
    if (!refusals_.empty()) {
      return exam_.report(
          Status::warning,
          concat("it turned down nodes that it had claimed: ", refusals_.begin()->second.reason),
          fix);
    }
    exam_.report(Status::ok, "it compiled all that it claimed");
  }

  void report_effect() {
    exam_.begin("effect", "");
    std::string ops;
    for (const auto& [op, count] : compiled_ops_)
      ops += concat(ops.empty() ? "" : ", ", count, ' ', op);
    if (!ops.empty()) return exam_.report(Status::ok, "it compiled " + ops);
    exam_.report(Status::warning, "it compiled nothing",
                 "Its kernels are untested. Give --model a model or graph text that it takes.");
  }

  void check_life_cycle() {
    if (taken_.empty()) return;
    for (const Case& tried : taken_) {
      exam_.begin("life cycle", "with a payload from another process", advice_on("crash"));
      exam_.begin(tried);
      const std::string artifact = exam_.folder() / "model.graft";
      embed::PassContext context = context_at(3);
      const embed::Scope scope(context.set_bool("isolate", true));
      exam_.compile(tried, [&](const auto& source, const auto& options) {
        source.compile(options).save(artifact);
      });

      exam_.begin("life cycle", "in repeated and concurrent runs",
                  "A loaded partition is shared: keep all that a run writes in its state, and "
                  "rely on nothing that an earlier run left there.");
      exam_.begin(tried);
      const embed::Model model = exam_.session().open(artifact).compile();
      exam_.session().open(artifact).compile().load();  // Its end must not disturb the first.
      std::filesystem::remove(artifact);
      run_concurrently(model, tried.inputs);
      compare_deferred(tried, model);
    }
    exam_.report(Status::ok,
                 "its payloads load in another process, and serve several runs at once");
    exam_.check_sizes([&](Host /*host*/) {
      for (const Case& tried : taken_) {
        exam_.begin(tried);
        takes_part_of(tried, 3);
      }
    });
  }

 private:
  struct Refusal {
    size_t count = 0;
    std::string reason;
  };

  embed::PassContext context_at(int level) {
    embed::PassContext context = exam_.context();
    context.set_opt_level(level).set_string("target", exam_.name() + ",reference");
    return context;
  }

  bool takes_part_of(const Case& tried, int level) {
    embed::PassContext context = context_at(level);
    const embed::Scope scope(context);
    const Json report = exam_.compile(
        tried, [](const auto& source, const auto& options) { source.compile(options); });
    for (const Json& left : report["declined"]) {
      if (left["backend"] != exam_.name() || left["claimed"] == false) continue;
      Refusal& refusal = refusals_[left["op"].get<std::string>()];
      refusal = {refusal.count + 1, left["reason"]};
    }
    const size_t earlier = partition_count_;
    for (const Json& partition : report["partitions"]) {
      if (partition["backend"] != exam_.name()) continue;
      ++partition_count_;
      for (const auto& [op, count] : partition["ops"].items())
        compiled_ops_[op] += count.get<size_t>();
    }
    return partition_count_ > earlier;
  }

  // Only a compile that neither verifies nor isolates lets a codegen defer its payloads.
  void compare_deferred(const Case& tried, const embed::Model& undeferred) {
    exam_.begin("life cycle", "with payloads that it may defer",
                "`finish` has to complete each payload that `compile` left, in the same order.");
    exam_.begin(tried);
    embed::PassContext context = context_at(3);
    const embed::Scope scope(context.set_bool("verify", false).set_bool("isolate", false));
    exam_.compile(tried, [&](const auto& source, const auto& options) {
      if (const auto found =
              samples::difference(samples::run_model(source.compile(options), tried.inputs),
                                  samples::run_model(undeferred, tried.inputs), kRounding))
        throw Fault("they gave other outputs than those compiled at once: " + *found, "");
    });
  }

  // Two threads with different inputs have to get what each does alone.
  static void run_concurrently(const embed::Model& model, const samples::Tensors& inputs) {
    samples::Tensors reversed = inputs;
    for (samples::Tensor& input : reversed) {
      const std::vector<double> numbers = input.numbers();
      for (int64_t i = 0; i < input.size() && is_float(input.dtype); ++i)
        input.set(i, numbers[input.size() - 1 - i]);
    }
    const auto repeat = [&](const samples::Tensors& own, const samples::Tensors& expected) {
      constexpr int kRuns = 20;
      for (int run = 0; run < kRuns; ++run) {
        if (const auto found =
                samples::difference(samples::run_model(model, own), expected, kRounding))
          throw Fault("the same inputs gave other outputs: " + *found, "");
      }
    };
    const samples::Tensors first = samples::run_model(model, inputs);
    const samples::Tensors second = samples::run_model(model, reversed);
    std::future<void> other = std::async(std::launch::async, repeat, reversed, second);
    repeat(inputs, first);
    other.get();
  }

  Examination& exam_;
  std::vector<Case> taken_;
  size_t partition_count_ = 0;
  std::map<std::string, size_t> compiled_ops_;
  std::map<std::string, Refusal> refusals_;  // By op.
};

}  // namespace

void check_backend(Examination& exam) {
  BackendCheck backend(exam);
  if (!backend.can_run_here()) return;
  backend.check_numbers();
  backend.check_claims();
  backend.report_effect();
  backend.check_life_cycle();
}

}  // namespace graft::check
