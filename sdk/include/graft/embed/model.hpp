// A compiled model. model.h states what each function does.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <span>

#include "graft/cxx/dtype.hpp"
#include "graft/embed/handle.hpp"

namespace graft::embed {

// A dense tensor in host memory. It borrows both `dims` and `elements`.
inline graft_tensor tensor_view(DType dtype, const Dims& dims, const void* elements) {
  return {.data = const_cast<void*>(elements),
          .memory = GRAFT_MEMORY_HOST,
          .rank = static_cast<int32_t>(dims.size()),
          .dtype = to_c(dtype),
          .shape = dims.data()};
}
graft_tensor tensor_view(DType dtype, Dims&& dims, const void* elements) = delete;

struct Port {
  std::string name;
  DType dtype = DType::f32;
  Dims dims;  // -1 on an axis that is open.
  bool has_default = false;
  std::optional<std::span<const std::byte>> bound_value;  // Lives as long as the model.

  std::vector<std::string> dim_names;
  Dims min_dims;
  Dims max_dims;
  std::string meaning;

  bool is_open() const { return std::find(dims.begin(), dims.end(), -1) != dims.end(); }

  // These two are for a port that is not open.
  size_t byte_size() const { return static_cast<size_t>(element_count(dims) * byte_width(dtype)); }
  // Borrows the shape from this port.
  graft_tensor view(const void* elements) const { return tensor_view(dtype, dims, elements); }
};

struct RunOptions {
  const std::atomic<bool>* cancelled = nullptr;
  // Must not throw.
  std::function<void(std::string_view backend, const graft_kernel_event&)> on_kernel;
  graft_state* state = nullptr;
};

class Model {
 public:
  explicit Model(graft_model* handle)
      : handle_(handle),
        inputs_(ports(graft_model_input_count(handle), graft_model_describe_input)),
        outputs_(ports(graft_model_output_count(handle), graft_model_describe_output)) {}

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  void save(std::string_view path) const { detail::check(graft_model_save(get(), borrow(path))); }
  void load() const { detail::check(graft_model_load(get())); }

  void run(std::span<const graft_tensor> inputs, std::span<const graft_tensor> outputs,
           const RunOptions& options = {}) const {
    graft_run_options run = to_c(inputs, options);
    run.outputs = outputs.data();
    run.output_count = outputs.size();
    detail::check(graft_model_run(get(), &run));
  }

  // Gets each output's memory from `allocate(index, tensor, byte_count)`, which may throw.
  template <std::invocable<size_t, const graft_tensor&, size_t> Allocate>
  void run(std::span<const graft_tensor> inputs, Allocate allocate,
           const RunOptions& options = {}) const {
    struct Lender {
      Allocate& allocate;
      std::exception_ptr failure;
    } lender{allocate, nullptr};
    graft_run_options run = to_c(inputs, options);
    run.allocator = {
        [](void* self, uint64_t output, const graft_tensor* tensor, uint64_t size) -> void* {
          try {
            return static_cast<Lender*>(self)->allocate(output, *tensor, size);
          } catch (...) {
            static_cast<Lender*>(self)->failure = std::current_exception();
            return nullptr;
          }
        },
        &lender};
    const graft_code code = graft_model_run(get(), &run);
    if (lender.failure) std::rethrow_exception(lender.failure);
    detail::check(code);
  }

  bool may_tie(size_t input, size_t output) const {
    return detail::yield<int32_t>(graft_model_may_tie, get(), input, output) != 0;
  }

  // In GFLOP/s; nothing if the backend cannot tell.
  std::optional<double> measure_peak(std::string_view backend) const {
    double gflops = 0;
    const graft_code code = graft_model_measure_peak(get(), borrow(backend), &gflops);
    if (code == GRAFT_UNSUPPORTED) return std::nullopt;
    detail::check(code);
    return gflops;
  }

  graft_model* get() const { return handle_.get(); }

 private:
  static graft_run_options to_c(std::span<const graft_tensor> inputs, const RunOptions& options) {
    graft_run_options run{.size = sizeof run,
                          .inputs = inputs.data(),
                          .input_count = inputs.size(),
                          .cancellation = detail::cancellation_of(options.cancelled),
                          .state = options.state};
    if (options.on_kernel) {
      run.profiler = {[](void* self, graft_str backend, const graft_kernel_event* event) noexcept {
                        static_cast<const RunOptions*>(self)->on_kernel(view(backend), *event);
                      },
                      const_cast<RunOptions*>(&options)};
    }
    return run;
  }

  std::vector<Port> ports(uint64_t count, decltype(graft_model_describe_input)* describe) const {
    std::vector<Port> all(count);
    for (uint64_t i = 0; i < count; ++i) {
      graft_port port{sizeof port};
      detail::check(describe(get(), i, &port));
      all[i] = {std::string(view(port.name)), static_cast<DType>(port.dtype),
                Dims(port.shape, port.shape + port.rank), port.has_default != 0};
      for (const graft_str name : std::span(port.dim_names, port.rank))
        all[i].dim_names.emplace_back(view(name));
      all[i].min_dims.assign(port.min_shape, port.min_shape + port.rank);
      all[i].max_dims.assign(port.max_shape, port.max_shape + port.rank);
      all[i].meaning = view(port.meaning);
      if (port.is_bound) {
        all[i].bound_value.emplace(static_cast<const std::byte*>(port.bound_value.data),
                                   port.bound_value.length);
      }
    }
    return all;
  }

  detail::Handle<graft_model, graft_model_release> handle_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace graft::embed
