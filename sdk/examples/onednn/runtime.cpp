// Runs a plan on oneDNN's own threads.
#include <chrono>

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
      std::unordered_map<int, dnnl::memory> arguments;
      for (const auto& [role, operand] : step.operands)
        arguments.emplace(role, memory_of(operand, state, run));
      step.primitive.execute(state.stream, arguments);
      state.stream.wait();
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
