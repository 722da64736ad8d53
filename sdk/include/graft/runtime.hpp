// Writing a runtime in C++: a class that is one loaded partition. runtime.h states the rules.
//
//   Partition(const graft::Payload&, const graft::Context&);
//   void run(const graft::Run&, const graft::Context&) const;
//
// These are optional, and count only if they are public and not overloaded. With the first, `run`
// and `conclude` take a State& before all else.
//
//   State create_state(const graft::Context&) const;  // what one run writes; any type
//   static void probe(const graft::Device&, const graft::Context&);
//   void conclude(const graft::Run&, const graft::Context&) const;
//   double measure_peak(const graft::Threads&) const;
//   bool may_tie(int64_t input, int64_t output) const;
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <type_traits>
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

  bool has_section(std::string_view name) const {
    return std::any_of(payload_->sections, payload_->sections + payload_->section_count,
                       [&](const graft_section& section) { return view(section.name) == name; });
  }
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
  // What `add_array` stored.
  template <class T>
  std::span<const T> array(std::string_view name) const {
    const std::span<const std::byte> bytes = section(name);
    if (bytes.size() % sizeof(T) != 0) throw invalid_input("the section '", name, "' is damaged");
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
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

// All its elements. T is const for an input.
template <class T>
std::span<T> host_elements(const graft_tensor& tensor) {
  if (tensor.memory != GRAFT_MEMORY_HOST || tensor.dtype != to_c(dtype_of<std::remove_const_t<T>>))
    throw internal_error("a tensor is on a device, or was read as another type");
  size_t count = 1;
  for (const int64_t extent : std::span(tensor.shape, tensor.rank)) count *= extent;
  return {reinterpret_cast<T*>(host_address(tensor)), count};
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

namespace detail {

template <class Partition>
constexpr bool kHasState = requires { &Partition::create_state; };

template <class Partition>
auto state_of(const Partition& partition, const Context& context) {
  if constexpr (kHasState<Partition>) {
    return partition.create_state(context);
  } else {
    return nullptr;
  }
}

template <class Partition>
using StateOf = decltype(state_of(std::declval<Partition&>(), std::declval<Context>()));

template <class Partition, auto Step>
graft_code take_step(void* self, [[maybe_unused]] void* state, const graft_call* call,
                     const graft_run* run) {
  const Partition& partition = *static_cast<const Partition*>(self);
  return guard(call, [&] {
    if constexpr (kHasState<Partition>) {
      (partition.*Step)(*static_cast<StateOf<Partition>*>(state), Run(run), Context(call));
    } else {
      (partition.*Step)(Run(run), Context(call));
    }
  });
}

template <class Partition>
constexpr graft_runtime runtime_table() {
  graft_runtime table{};
  table.size = sizeof table;
  table.load = [](void*, const graft_call* call, const graft_payload* payload, void** partition) {
    return guard(call, [&] { *partition = new Partition(Payload(payload), Context(call)); });
  };
  table.unload = destroy_instance<Partition>;
  table.run = take_step<Partition, &Partition::run>;
  if constexpr (kHasState<Partition>) {
    table.create_state = [](void* self, const graft_call* call, void** state) {
      return guard(call, [&] {
        *state = new StateOf<Partition>(state_of(*static_cast<Partition*>(self), Context(call)));
      });
    };
    table.destroy_state = destroy_instance<StateOf<Partition>>;
  }
  if constexpr (requires { &Partition::probe; }) {
    table.probe = [](void*, const graft_call* call, const graft_device* device, void* instance) {
      return guard(call, [&] { Partition::probe(Device(device, instance), Context(call)); });
    };
  }
  if constexpr (requires { &Partition::conclude; })
    table.conclude = take_step<Partition, &Partition::conclude>;
  if constexpr (requires { &Partition::measure_peak; }) {
    table.measure_peak = [](void* self, const graft_call* call, const graft_threads* threads,
                            double* gflops) {
      return guard(call, [&] {
        *gflops = static_cast<const Partition*>(self)->measure_peak(Threads(threads));
      });
    };
  }
  if constexpr (requires { &Partition::may_tie; }) {
    table.may_tie = [](void* self, uint64_t input, uint64_t output) -> int32_t {
      return static_cast<const Partition*>(self)->may_tie(static_cast<int64_t>(input),
                                                          static_cast<int64_t>(output));
    };
  }
  return table;
}

}  // namespace detail

template <class Partition>
Provided runtime(std::string_view name) {
  static constexpr graft_runtime kTable = detail::runtime_table<Partition>();
  return {GRAFT_RUNTIME_INTERFACE, name, &kTable};
}

}  // namespace graft
