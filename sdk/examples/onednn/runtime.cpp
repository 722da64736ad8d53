// Runs a plan on oneDNN's own threads.
#include <chrono>
#include <cmath>

#include "payload.hpp"
#include "plan.hpp"

// From the OpenMP library that Debian's oneDNN uses, whatever this file is compiled with.
extern "C" void omp_set_num_threads(int count);

namespace onednn {
namespace {

uint64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct State {
  dnnl::stream stream;
  std::vector<dnnl::memory> buffers;
};

using Arguments = std::unordered_map<int, dnnl::memory>;

// In the order of its layout, padding included.
std::span<float> elements_of(const dnnl::memory& memory) {
  return {static_cast<float*>(memory.get_data_handle()),
          memory.get_desc().get_size() / sizeof(float)};
}

void clip(std::span<float> elements, float min, float max) {
  for (float& x : elements) {
    const float raised = x < min ? min : x;
    x = raised > max ? max : raised;
  }
}

// oneDNN's pool passes over NaN, and starts from the lowest finite number. Pooling ranks tells
// which windows had a NaN, and which had nothing but minus infinity.
void mend_max_pool(const Step& step, Arguments arguments, dnnl::stream& stream) {
  const std::span<const float> source = elements_of(arguments.at(DNNL_ARG_SRC));
  const std::span<float> result = elements_of(arguments.at(DNNL_ARG_DST));
  int is_unusual = 0;
  for (const float x : source) is_unusual |= !(x > -INFINITY);
  if (!is_unusual) return;

  constexpr float kMinusInfinity = -1;
  constexpr float kNaN = 1;
  for (const int role : {DNNL_ARG_SRC, DNNL_ARG_DST})
    arguments[role] = dnnl::memory(arguments[role].get_desc(), stream.get_engine());
  std::ranges::transform(source, elements_of(arguments[DNNL_ARG_SRC]).begin(), [](float x) {
    return std::isnan(x) ? kNaN : x == -INFINITY ? kMinusInfinity : 0;
  });
  step.primitive.execute(stream, arguments);
  stream.wait();
  const std::span<const float> ranks = elements_of(arguments[DNNL_ARG_DST]);
  for (size_t i = 0; i < result.size(); ++i) {
    if (ranks[i] == kNaN) result[i] = NAN;
    if (ranks[i] == kMinusInfinity) result[i] = -INFINITY;
  }
}

class Partition {
 public:
  Partition(const graft::Payload& payload, const graft::Context& /*context*/)
      : thread_count_(static_cast<int>(payload.thread_count())) {
    if (payload.version() != kPayloadVersion)
      throw graft::unsupported("its payload has version ", payload.version(),
                               "; compile the model again");
    omp_set_num_threads(thread_count_);  // Primitives are made for a number of threads.
    plan_ = make_plan(payload);
  }

  State create_state(const graft::Context& /*context*/) const {
    State state{dnnl::stream(plan_.engine), {}};
    for (const size_t size : plan_.buffer_sizes) {
      const dnnl::memory::desc bytes({static_cast<int64_t>(size)}, dnnl::memory::data_type::u8,
                                     dnnl::memory::format_tag::x);
      state.buffers.emplace_back(bytes, plan_.engine);
    }
    return state;
  }

  void run(State& state, const graft::Run& run, const graft::Context& context) const {
    omp_set_num_threads(thread_count_);  // It holds for one calling thread.
    for (const Step& step : plan_.steps) {
      context.throw_if_cancelled();
      const uint64_t start = nanoseconds_now();
      Arguments arguments;
      for (const auto& [role, operand] : step.operands)
        arguments.emplace(role, memory_of(operand, state, run));
      step.primitive.execute(state.stream, arguments);
      state.stream.wait();
      if (step.clip)
        clip(elements_of(arguments.at(DNNL_ARG_DST)), step.clip->first, step.clip->second);
      if (step.is_max_pool) mend_max_pool(step, arguments, state.stream);
      if (!run.is_profiled()) continue;
      graft_kernel_event event{};
      event.name = graft::borrow(step.name);
      event.start_ns = start;
      event.duration_ns = nanoseconds_now() - start;
      run.record_kernel(event);
    }
  }

 private:
  dnnl::memory memory_of(const Operand& operand, const State& state, const graft::Run& run) const {
    const auto at = [&](void* address) {
      return dnnl::memory(operand.layout, plan_.engine, address);
    };
    switch (operand.place) {
      case Operand::Place::input: return at(graft::host_address(run.inputs()[operand.index]));
      case Operand::Place::output: return at(graft::host_address(run.outputs()[operand.index]));
      case Operand::Place::buffer: return at(state.buffers[operand.index].get_data_handle());
      default: return plan_.constants[operand.index];
    }
  }

  int thread_count_;
  Plan plan_;
};

}  // namespace
}  // namespace onednn

GRAFT_PLUGIN(R"({
  "name": "onednn-runtime",
  "version": "1.0",
  "description": "Runs layers on oneDNN's CPU engine",
  "provides": [{"kind": "runtime", "name": "onednn", "own_threads": true}]
})",
             graft::runtime<onednn::Partition>("onednn"))
