#include "runtime/loaded_partition.hpp"

#include "support/growable.hpp"

namespace graft::host {
namespace {

struct Run : graft_run {
  graft_profiler profiler;
  std::string_view backend;
};

void record_kernel(const graft_run* handle, const graft_kernel_event* event) {
  const Run& run = *static_cast<const Run*>(handle);
  const graft_kernel_event complete = read_growable(event);
  run.profiler.record(run.profiler.self, borrow(run.backend), &complete);
}

}  // namespace

LoadedPartition::LoadedPartition(const PassContext& context, const Extension& runtime,
                                 const Partition& partition, const TeamSource& threads,
                                 const Device* device)
    : context_(context),
      runtime_(runtime),
      threads_(threads),
      table_(runtime.table<graft_runtime>()) {
  std::vector<graft_section> sections;
  sections.reserve(partition.sections.size());
  for (const auto& [name, content] : partition.sections)
    sections.push_back({borrow(name), {content.bytes().data(), content.bytes().size()}});
  const graft_payload payload{.size = sizeof payload,
                              .version = partition.payload_version,
                              .sections = sections.data(),
                              .section_count = sections.size(),
                              .thread_count = threads.count(),
                              .device = device ? &device->table() : nullptr,
                              .device_instance = device ? device->instance() : nullptr};
  Call(context_, runtime_, {}).run_or_blame(table_.load, table_.data, &payload, &handle_);
}

LoadedPartition::~LoadedPartition() {
  if (table_.unload) table_.unload(handle_);
}

Loan LoadedPartition::create_state() const {
  if (!table_.create_state) return nullptr;
  void* state = nullptr;
  Call(context_, runtime_, {}).run_or_blame(table_.create_state, handle_, &state);
  return {state, [this](void* lent) {
            if (table_.destroy_state) table_.destroy_state(lent);
          }};
}

void LoadedPartition::run(void* state, const Arguments& arguments,
                          const graft_run_options& options) const {
  if (runtime_.provision().has_own_threads) park_idle_workers();
  call_with_run(table_.run, state, arguments, options);
}

void LoadedPartition::conclude(void* state, const Arguments& arguments,
                               const graft_run_options& options) const {
  if (table_.conclude) call_with_run(table_.conclude, state, arguments, options);
}

void LoadedPartition::call_with_run(decltype(graft_runtime::run) function, void* state,
                                    const Arguments& arguments,
                                    const graft_run_options& options) const {
  const auto& [inputs, outputs, symbols] = arguments;
  const Run run{{sizeof(graft_run), inputs.data(), inputs.size(), outputs.data(), outputs.size(),
                 symbols.data(), symbols.size(), &threads_,
                 options.profiler.record ? record_kernel : nullptr},
                options.profiler,
                backend()};
  const auto with_state = [&](void* self, const graft_call* call) {
    return function(self, state, call, &run);
  };
  Call(context_, runtime_, options.cancellation).run_or_blame(with_state, handle_);
}

double LoadedPartition::measure_peak() const {
  if (!table_.measure_peak)
    throw unsupported("the runtime '", backend(), "' cannot measure its hardware's peak");
  double gflops = 0;
  Call(context_, runtime_, {}).run_or_blame(table_.measure_peak, handle_, &threads_, &gflops);
  return gflops;
}

}  // namespace graft::host
