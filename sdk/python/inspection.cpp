// The part of graft._native that describes, profiles and debugs a model.
#include "call.hpp"
#include "inspect/debug.hpp"
#include "inspect/info.hpp"
#include "inspect/profile.hpp"

namespace graft::python {
namespace {

using inspect::ModelFile;
using inspect::Tensor;

// Raises what stopped the call, or else what `body` throws.
template <class Body>
void call_unlocked(Interruptible& call, const Body& body) {
  std::exception_ptr failure;
  call.call([&] {
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    return GRAFT_OK;
  });
  if (failure) std::rethrow_exception(failure);
}

py::str info_of(ModelFile& file, py::handle settings) {
  Request request(settings);
  std::string json;
  call_unlocked(request,
                [&] { json = inspect::to_text(inspect::describe(file, request.settings())); });
  return to_python(json);
}

py::str profile_of(const embed::Model& model, const py::list& arrays, int64_t run_count) {
  const InputArrays inputs(model, arrays);
  std::vector<Tensor> outputs(model.outputs().size());
  const auto allocate = [&](size_t index, const graft_tensor&, size_t bytes) {
    outputs[index].bytes.resize(bytes);
    return outputs[index].bytes.data();
  };
  Interruptible call(nullptr);
  const auto run_once = [&](const embed::RunOptions& options) {
    if (call.cancellation().is_requested(&call) != 0) throw Error(GRAFT_CANCELLED, "cancelled");
    model.run(inputs.tensors, allocate, options);
  };
  std::string json;
  call_unlocked(call, [&] {
    run_once({});
    const inspect::Profile profile(model, run_once, run_count);
    inspect::Json all = profile.json();
    all["trace"] = profile.trace();
    json = inspect::to_text(all, -1);
  });
  return to_python(json);
}

// Each as its name, its element type, its shape and its bytes.
py::list list_tensors(const auto& named) {
  py::list all;
  for (const auto& [name, tensor] : named) {
    all.append(py::make_tuple(to_python(name), concat(tensor.dtype), tensor.dims,
                              py::bytes(tensor.chars().data(), tensor.chars().size())));
  }
  return all;
}

inspect::Values ask_oracle(py::handle oracle, const inspect::Excerpt& model,
                           const inspect::Values& inputs) {
  using Listed = std::vector<std::tuple<std::string, std::string, Dims, py::bytes>>;
  const py::gil_scoped_acquire locked;
  inspect::Values outputs;
  try {
    for (const auto& [name, dtype, dims, bytes] :
         oracle(py::bytes(model.content), list_tensors(inputs)).cast<Listed>()) {
      Tensor& tensor = outputs[name] = Tensor::zeros(parse_dtype(dtype).value(), dims);
      const auto elements = std::as_bytes(std::span(static_cast<std::string_view>(bytes)));
      if (elements.size() != tensor.bytes.size())
        throw internal_error("an array does not fill its shape");
      std::ranges::copy(elements, tensor.bytes.begin());
    }
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception) && Interruptible::stop_with(error))
      throw Error(GRAFT_CANCELLED, "cancelled");
    throw unsupported("what it is compared with has failed: ",
                      py::str(error.value()).cast<std::string>());
  }
  return outputs;
}

py::object find_fault(ModelFile& file, py::handle settings, std::optional<double> relative,
                      std::optional<double> absolute, bool reduces, const std::string& oracle_name,
                      py::handle oracle, py::handle on_progress) {
  Request request(settings);
  inspect::DebugOptions options{
      request.settings(), request.cancellation(), {relative, absolute}, reduces, oracle_name};
  if (!oracle.is_none()) options.oracle = std::bind_front(ask_oracle, oracle);
  options.on_progress = [&](const std::string& text) {
    call_back([&] { on_progress(to_python(text)); });
  };
  std::optional<inspect::Fault> fault;
  call_unlocked(request, [&] { fault = inspect::debug(file, options); });
  if (!fault) return py::none();
  py::object reduced = py::none();
  if (const auto& found = fault->reduced) {
    reduced = py::make_tuple(py::bytes(found->model), found->extension, found->node_count,
                             list_tensors(found->inputs), list_tensors(found->expected));
  }
  return py::make_tuple(to_python(inspect::to_text(json_of(*fault))),
                        to_python(join(lines_of(*fault), "\n")), reduced);
}

}  // namespace

void bind_inspection(py::module_& module) {
  py::class_<ModelFile>(module, "ModelFile")
      .def(py::init([](const embed::Session& session, std::string content, std::string name,
                       const std::string& path) {
        const py::gil_scoped_release unlocked;
        return std::make_unique<ModelFile>(session, std::move(content), std::move(name), path);
      }))
      .def_readonly("source", &ModelFile::source)
      .def("info", info_of)
      .def("debug", find_fault);
  module.def("profile", profile_of);
}

}  // namespace graft::python
