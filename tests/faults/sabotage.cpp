// A pass, a backend and a strategy that work on relu and its like, but for the fault that the
// plugin's name states after its kind.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "graft/codegen.hpp"
#include "graft/cxx/text.hpp"
#include "graft/pass.hpp"
#include "graft/runtime.hpp"
#include "graft/search.hpp"

extern "C" const char* saboteur_name();

namespace {

using namespace graft;

bool has(std::string_view fault) {
  const std::string_view name = saboteur_name();
  return name.substr(name.find('-') + 1) == fault;
}

// A sanitizer would turn the signal into an exit.
void segfault() {
  std::signal(SIGSEGV, SIG_DFL);
  std::raise(SIGSEGV);
}

void misbehave(const Context& context) {
  context.log(GRAFT_LOG_INFO, "pid=", getpid());
  if (has("segfaults")) segfault();
  if (has("exits")) _exit(0);
  while (has("hangs")) pause();
  if (has("wants-exact-sizes") && context.call()->size != sizeof(graft_call))
    throw internal_error("this is not the host that it was built for");
}

__attribute__((constructor)) void on_load() {
  if (has("crashes-at-load")) segfault();
}

bool is_plain_relu(Node node) {
  return node.is("relu") && node.output().dtype() == DType::f32 && !node.input(0).is_constant();
}

void rewrite(Graph& graph, const Context& context) {
  misbehave(context);
  for (const Node node : graph.nodes("relu")) {
    if (!is_plain_relu(node)) continue;
    if (has("ties-a-knot")) return graph.set_input(node, 0, node.output());
    if (has("misfuses")) {
      const Value x = node.input(0);
      if (x.is_produced_by("neg") && x.sole_user())
        graph.replace(node.output(), graph.add("abs", {x.producer().input(0)}));
      continue;
    }
    const Value floor = graph.scalar(DType::f32, has("miscomputes") || has("is-lossy") ? 0.002 : 0);
    graph.replace(node.output(), graph.add("max", {node.input(0), floor}));
  }
}

struct Codegen {
  static constexpr uint64_t kPayloadVersion = 1;

  static void claim(Offer& offer, const Context& /*context*/) {
    for (const Node node : offer.nodes()) {
      if (is_plain_relu(node) || has("overclaims") || has("overclaims-and-fails"))
        offer.claim({node});
    }
  }

  // For each output, the input that it is the relu of.
  static void compile(const Graph& graph, PayloadBuilder& payload, const Context& context) {
    misbehave(context);
    for (const Node node : graph.nodes()) {
      if (!is_plain_relu(node))
        throw Error(has("overclaims") ? GRAFT_UNSUPPORTED : GRAFT_BUILD_ERROR,
                    "it has no " + node.op());
    }
    const std::vector<Value> inputs = graph.inputs();
    Dims sources;
    std::vector<float> factors;
    for (Value value : graph.outputs()) {
      float& factor = factors.emplace_back(1);
      for (; !value.is_input(); value = value.producer().input(0)) {
        if (has("errs-in-one-node") && contains(value.producer().sources(), "faulty"))
          factor = 1.01F;
      }
      sources.push_back(std::ranges::find(inputs, value) - inputs.begin());
    }
    payload.add_array("sources", sources);
    payload.add_array("factors", factors);
    if (!payload.may_defer()) payload.add_array("process", Dims{getpid()});
  }

  static void graft_finish(std::span<PayloadBuilder> /*payloads*/, PayloadBuilder& shared,
                           const Context& /*context*/) {
    if (!has("forgets-to-finish")) shared.add_array("process", Dims{getpid()});
  }
};

struct ExportingCodegen : Codegen {
  static void export_library(const Export& model, PayloadBuilder& files,
                             const Context& /*context*/) {
    files.add_section(concat(model.name, ".txt"), model.graph.to_text());
  }
};

class Partition {
 public:
  Partition(const Payload& payload, const Context& /*context*/)
      : sources_(payload.array<int64_t>("sources")), factors_(payload.array<float>("factors")) {
    // As a pointer in the payload would.
    if (payload.array<int64_t>("process")[0] != getpid() && has("needs-its-process")) segfault();
  }

  void run(const Run& run, const Context& /*context*/) const {
    if (has("segfaults-in-run")) segfault();
    while (has("hangs-in-run")) pause();
    for (size_t i = 0; i < sources_.size(); ++i) {
      std::span<float> x = host_elements<float>(run.inputs()[sources_[i]]);
      if (has("shares-its-scratch")) x = through_shared_scratch(x);
      const std::span<float> y = host_elements<float>(run.outputs()[i]);
      for (size_t at = has("miscomputes") ? 1 : 0; at < y.size(); ++at)
        y[at] = x[at] < 0 ? 0 : x[at] * factors_[i];
      if (has("writes-its-input")) std::ranges::copy(y, x.begin());
    }
  }

 private:
  std::span<float> through_shared_scratch(std::span<float> x) const {
    std::ranges::copy(x, scratch_.begin());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return std::span(scratch_).first(x.size());
  }

  std::span<const int64_t> sources_;
  std::span<const float> factors_;
  mutable std::vector<float> scratch_ = std::vector<float>(1 << 20);
};

class Strategy {
 public:
  Strategy(const Space& space, uint64_t /*seed*/, const Context& /*context*/) : space_(space) {}

  std::vector<Configuration> propose(size_t /*most*/) {
    Configuration config = space_.defaults();
    config[0] = config[1] = ++count_;
    const bool goes_on = has("leaves-the-space") ? count_ < 7 : space_.is_valid(config);
    return std::vector<Configuration>(goes_on ? 1 : 0, config);
  }

  static void observe(const Observation& seen) {
    if (has("dies-of-errors") && seen.code != GRAFT_OK) segfault();
  }

 private:
  Space space_;
  uint32_t count_ = 0;
};

}  // namespace

const void* graft_plugin_entry(graft_str interface_name, graft_str name) {
  const std::string_view own = saboteur_name();
  return find_provided(
      {pass<rewrite>(own),
       has("exports-graphs") ? codegen<ExportingCodegen>(own) : codegen<Codegen>(own),
       runtime<Partition>(own), search<Strategy>(own)},
      interface_name, name);
}
