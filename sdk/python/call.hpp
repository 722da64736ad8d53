// A call from Python into the host: its text, its arrays, its options, and how it is interrupted.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>
#include <deque>

#include "graft/embed.hpp"

namespace py = pybind11;

namespace graft::python {

// A model's names and a plugin's messages need not be UTF-8.
inline py::str to_python(std::string_view text) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

struct Flag {
  std::atomic<bool> is_set = false;
};

// One call into the host, during which Python's signal handlers still run.
class Interruptible {
 public:
  explicit Interruptible(const Flag* stop) : stop_(stop), outer_(std::exchange(current_, this)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { current_ = outer_; }

  // Cancels this thread's call, if it is in one, which then raises the error. Needs the GIL.
  static bool stop_with(const py::error_already_set& error) {
    if (!current_) return false;
    if (!current_->error_) current_->error_ = std::make_exception_ptr(error);
    current_->is_stopped_ = true;
    return true;
  }

  graft_cancellation cancellation() {
    return {[](void* self) -> int32_t { return static_cast<Interruptible*>(self)->poll(); }, this};
  }

  // Raises what stopped the call, or else the failure that `body` returns.
  template <class Body>
  void call(const Body& body) {
    graft_code code = GRAFT_OK;
    {
      const py::gil_scoped_release unlocked;
      code = body();
    }
    if (error_) std::rethrow_exception(error_);
    embed::detail::check(code);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{200};

  bool poll() {
    if (current_ == this && Clock::now() > last_poll_ + kInterval) {
      const py::gil_scoped_acquire locked;
      if (PyErr_CheckSignals() != 0) stop_with(py::error_already_set());
      last_poll_ = Clock::now();
    }
    return is_stopped_ || (stop_ && stop_->is_set);
  }

  static inline thread_local Interruptible* current_ = nullptr;
  const Flag* stop_;
  Interruptible* outer_;
  Clock::time_point last_poll_ = Clock::now();
  std::atomic<bool> is_stopped_ = false;
  std::exception_ptr error_;
};

// Calls Python from where no exception can pass.
template <class Body>
// NOLINTNEXTLINE(bugprone-exception-escape): taking the lock throws only before the import.
void call_back(const Body& body) noexcept {
  if (!Py_IsInitialized()) return;
  const py::gil_scoped_acquire locked;
  try {
    body();
  } catch (py::error_already_set& error) {
    if (!Interruptible::stop_with(error)) error.discard_as_unraisable("graft");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    PyErr_WriteUnraisable(nullptr);
  }
}

// A dense array's elements, which stay in place while this lives.
class Elements {
 public:
  Elements(py::handle array, DType dtype) : dtype_(dtype) {
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_ND) != 0) throw py::error_already_set();
  }
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;
  ~Elements() { PyBuffer_Release(&view_); }

  graft_tensor tensor() const {
    if (view_.itemsize != byte_width(dtype_)) throw invalid_input("the array is not of ", dtype_);
    return {view_.buf, GRAFT_MEMORY_HOST, 0, view_.ndim, to_c(dtype_), view_.shape};
  }

 private:
  Py_buffer view_{};
  DType dtype_;
};

// One for each of the model's inputs. None stands for one that needs no elements.
class InputArrays {
 public:
  InputArrays(const embed::Model& model, const py::list& arrays) : tensors(arrays.size()) {
    if (arrays.size() != model.inputs().size()) throw py::value_error("one array for each input");
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!arrays[i].is_none())
        tensors[i] = held_.emplace_back(arrays[i], model.inputs()[i].dtype).tensor();
    }
  }

  std::vector<graft_tensor> tensors;

 private:
  std::deque<Elements> held_;
};

// What `Request` of _source.py says, as the C API takes it.
class Request : public Interruptible {
 public:
  explicit Request(py::handle request)
      : Interruptible(request.attr("stop").cast<const Flag*>()),
        borrowed_(read(request)),
        options_(*borrowed_.get()) {
    options_.cancellation = cancellation();
    if (!request.attr("reports").is_none()) options_.report = writer_to(report);
  }
  const graft_compile_options* options() const { return &options_; }
  const embed::CompileOptions& settings() const { return owned_; }

  std::string report;

 private:
  const embed::CompileOptions& read(py::handle request) {
    for (const auto [name, dims] : py::dict(request.attr("shapes")))
      owned_.shapes.push_back({name.cast<std::string>(), dims.cast<Dims>()});
    for (const auto [name, range] : py::dict(request.attr("dims"))) {
      const auto [min, max] = range.cast<std::pair<int64_t, int64_t>>();
      owned_.dimensions.push_back({name.cast<std::string>(), min, max});
    }
    for (const auto [name, example] : py::dict(request.attr("examples"))) {
      const auto [dtype, array] = example.cast<std::pair<std::string, py::object>>();
      owned_.examples.push_back({name.cast<std::string>(),
                                 held_.emplace_back(array, parse_dtype(dtype).value()).tensor()});
    }
    owned_.outputs = request.attr("outputs").cast<std::vector<std::string>>();
    owned_.database = request.attr("database").cast<std::string>();
    owned_.opens_all_dimensions = request.attr("opens_all").cast<bool>();
    owned_.is_for_deployment = request.attr("for_deployment").cast<bool>();
    owned_.consumes_source = request.attr("consumes_source").cast<bool>();
    return owned_;
  }

  std::deque<Elements> held_;
  embed::CompileOptions owned_;
  embed::detail::COptions borrowed_;
  graft_compile_options options_;
};

void bind_inspection(py::module_& module);

}  // namespace graft::python
