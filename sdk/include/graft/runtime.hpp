// Writing a runtime in C++: a class that is one loaded partition. runtime.h states the rules.
//
//   Partition(const graft::Payload&, const graft::Context&);
//   State create_state(const graft::Context&) const;  // what one run writes; any type
//   void run(State&, const graft::Run&, const graft::Context&) const;
//
// These are optional:
//
//   static void probe(const graft::Device&, const graft::Context&);
//   void conclude(State&, const graft::Run&, const graft::Context&) const;
//   double measure_peak(const graft::Threads&) const;
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "graft/cxx/dtype.hpp"
#include "graft/cxx/plugin.hpp"
#include "graft/runtime.h"

namespace graft {

// The open device that the runtime's manifest names, if any.
class Device {
 public:
  Device(const graft_device* table, void* instance) : table_(table), instance_(instance) {}

  // What it offers under that name, or null.
  template <class Interface>
  const Interface* find_interface(std::string_view name) const {
    if (!table_) return nullptr;
    return static_cast<const Interface*>(table_->find_interface(instance_, borrow(name)));
  }

 private:
  const graft_device* table_;
  void* instance_;
};

// Valid while the partition is being made. The sections' bytes stay until it is destroyed.
class Payload {
 public:
  explicit Payload(const graft_payload* payload) : payload_(payload) {}

  uint64_t version() const { return payload_->version; }
  size_t thread_count() const { return payload_->thread_count; }

  std::span<const std::byte> section(std::string_view name) const {
    for (const graft_section& section : std::span(payload_->sections, payload_->section_count)) {
      if (view(section.name) == name)
        return {static_cast<const std::byte*>(section.bytes.data), section.bytes.length};
    }
    throw invalid_input("the payload has no section '", name, "'");
  }
  std::string_view text_section(std::string_view name) const {
    const std::span<const std::byte> bytes = section(name);
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  Device device() const { return {payload_->device, payload_->device_instance}; }
  template <class Interface>
  const Interface* device_interface(std::string_view name) const {
    return device().find_interface<Interface>(name);
  }

 private:
  const graft_payload* payload_;
};

class Team {
 public:
  explicit Team(const graft_team* team) : team_(team) {}
  uint32_t index() const { return team_->index; }
  uint32_t count() const { return team_->count; }
  void barrier() const { team_->barrier(team_); }

 private:
  const graft_team* team_;
};

class Threads {
 public:
  explicit Threads(const graft_threads* threads) : threads_(threads) {}

  // Runs `body(const Team&)` on each thread of a team. An exception from it ends the process.
  template <class Body>
  void run_region(Body body) const {
    // NOLINTNEXTLINE(bugprone-exception-escape): as said above.
    const auto call_body = [](void* data, const graft_team* team) noexcept {
      (*static_cast<Body*>(data))(Team(team));
    };
    threads_->run_region(threads_, call_body, &body);
  }

 private:
  const graft_threads* threads_;
};

// The first element of a tensor in host memory.
inline std::byte* host_address(const graft_tensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

class Run {
 public:
  explicit Run(const graft_run* run) : run_(run) {}

  std::span<const graft_tensor> inputs() const { return {run_->inputs, run_->input_count}; }
  std::span<const graft_tensor> outputs() const { return {run_->outputs, run_->output_count}; }
  std::span<const int64_t> symbols() const { return {run_->symbols, run_->symbol_count}; }
  Threads threads() const { return Threads(run_->threads); }

  bool is_profiled() const { return run_->record_kernel != nullptr; }
  void record_kernel(graft_kernel_event event) const {
    event.size = sizeof event;
    run_->record_kernel(run_, &event);
  }

 private:
  const graft_run* run_;
};

template <class Partition>
Provided runtime(std::string_view name) {
  using State = decltype(std::declval<const Partition&>().create_state(std::declval<Context>()));
  static constexpr graft_runtime kTable{
      .size = sizeof(graft_runtime),
      .data = nullptr,
      .load =
          [](void*, const graft_call* call, const graft_payload* payload, void** partition) {
            return guard(call,
                         [&] { *partition = new Partition(Payload(payload), Context(call)); });
          },
      .unload = detail::destroy_instance<Partition>,
      .create_state =
          [](void* self, const graft_call* call, void** state) {
            return guard(call, [&] {
              *state = new State(static_cast<const Partition*>(self)->create_state(Context(call)));
            });
          },
      .destroy_state = detail::destroy_instance<State>,
      .run =
          [](void* self, void* state, const graft_call* call, const graft_run* run) {
            return guard(call, [&] {
              static_cast<const Partition*>(self)->run(*static_cast<State*>(state), Run(run),
                                                       Context(call));
            });
          },
      .measure_peak =
          [] {
            decltype(graft_runtime::measure_peak) function = nullptr;
            if constexpr (requires { &Partition::measure_peak; }) {
              function = [](void* self, const graft_call* call, const graft_threads* threads,
                            double* gflops) {
                return guard(call, [&] {
                  *gflops = static_cast<const Partition*>(self)->measure_peak(Threads(threads));
                });
              };
            }
            return function;
          }(),
      .probe =
          [](void*, const graft_call* call, const graft_device* device, void* instance) {
            return guard(call, [&] {
              if constexpr (requires { &Partition::probe; })
                Partition::probe(Device(device, instance), Context(call));
            });
          },
      .conclude =
          [](void* self, void* state, const graft_call* call, const graft_run* run) {
            return guard(call, [&] {
              if constexpr (requires { &Partition::conclude; }) {
                static_cast<const Partition*>(self)->conclude(*static_cast<State*>(state), Run(run),
                                                              Context(call));
              }
            });
          }};
  return {GRAFT_RUNTIME_INTERFACE, name, &kTable};
}

}  // namespace graft
