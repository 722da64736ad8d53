// graft._native: the embedding API for the package around it. _native.pyi lists what it has.
//
// The host's log and instruments take the GIL, so every call that can reach them releases it first.
#include <cstdlib>
#include <deque>
#include <protozero/pbf_reader.hpp>
#include <thread>

#include "block.hpp"
#include "call.hpp"
#include "graft/embed/tune.hpp"
#include "graft/instrument.hpp"

namespace graft::python {
namespace {

using embed::detail::check;
using Unlocked = py::call_guard<py::gil_scoped_release>;

// A state, with the types of its tensors.
class Carrier : public embed::State {
 public:
  Carrier(const embed::Model& model, const std::vector<graft_carry>& carries)
      : State(model, carries) {
    for (const graft_carry carry : carries) dtypes_.push_back(model.inputs()[carry.input].dtype);
  }

  void write_array(size_t index, py::handle array) {
    const Elements elements(array, dtypes_.at(index));
    const graft_tensor tensor = elements.tensor();
    const py::gil_scoped_release unlocked;
    write(index, tensor);
  }

  void read_array(size_t index, py::handle array) const {
    const Elements elements(array, dtypes_.at(index));
    const graft_tensor tensor = elements.tensor();
    if (dims(index) != Dims(tensor.shape, tensor.shape + tensor.rank))
      throw py::value_error("the array has another shape");
    const py::gil_scoped_release unlocked;
    read(index, tensor.data);
  }

 private:
  std::vector<DType> dtypes_;
};

std::unique_ptr<Carrier> new_state(const embed::Model& model,
                                   const std::vector<std::pair<uint64_t, uint64_t>>& pairs) {
  std::vector<graft_carry> carries;
  carries.reserve(pairs.size());
  for (const auto& [output, input] : pairs) carries.push_back({output, input});
  const py::gil_scoped_release unlocked;
  return std::make_unique<Carrier>(model, carries);
}

py::list run(const embed::Model& model, const py::list& arrays, const Carrier* state,
             const Flag* stop, const py::object& kernels) {
  const InputArrays inputs(model, arrays);
  std::vector<Block> blocks(model.outputs().size());
  const auto allocate = [](void* self, uint64_t index, const graft_tensor* type,
                           uint64_t size) noexcept {
    Block& block = static_cast<Block*>(self)[index];
    block.shape.assign(type->shape, type->shape + type->rank);
    return block.allocate(size);
  };

  using Events = std::vector<std::tuple<std::string, std::string, std::string, uint64_t>>;
  Events events;
  const auto record = [](void* self, graft_str backend, const graft_kernel_event* event) noexcept {
    static_cast<Events*>(self)->emplace_back(view(backend), view(event->name), view(event->sources),
                                             event->duration_ns);
  };

  Interruptible call(stop);
  const graft_run_options options{.size = sizeof options,
                                  .inputs = inputs.tensors.data(),
                                  .input_count = inputs.tensors.size(),
                                  .allocator = {allocate, blocks.data()},
                                  .cancellation = call.cancellation(),
                                  .profiler = {kernels.is_none() ? nullptr : +record, &events},
                                  .state = state ? state->get() : nullptr};
  call.call([&] { return graft_model_run(model.get(), &options); });
  for (const auto& [backend, name, sources, duration] : events)
    kernels.attr("append")(py::make_tuple(backend, to_python(name), to_python(sources), duration));
  py::list outputs;
  for (Block& block : blocks) {
    const py::object shape = py::cast(block.shape);
    outputs.append(py::make_tuple(shape, std::move(block)));
  }
  return outputs;
}

std::span<const std::byte> bytes_of(const py::buffer& content) {
  const py::buffer_info info = content.request();
  return {static_cast<const std::byte*>(info.ptr), static_cast<size_t>(info.size * info.itemsize)};
}

std::vector<std::array<int64_t, 3>> protobuf_fields(const py::buffer& content) try {
  const auto* first = reinterpret_cast<const char*>(bytes_of(content).data());
  std::vector<std::array<int64_t, 3>> fields;
  for (protozero::pbf_reader reader(first, bytes_of(content).size()); reader.next();) {
    const int64_t number = reader.tag();
    if (reader.wire_type() == protozero::pbf_wire_type::varint) {
      fields.push_back({number, reader.get_int64(), 0});
    } else if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      const protozero::data_view part = reader.get_view();
      fields.push_back({number, part.data() - first, static_cast<int64_t>(part.size())});
    } else {
      reader.skip();
    }
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

py::list describe(const std::vector<embed::Port>& ports) {
  py::list all;
  for (const embed::Port& port : ports) {
    py::list names;
    for (const std::string& name : port.dim_names) names.append(to_python(name));
    py::object bound = py::none();
    if (const auto& value = port.bound_value)
      bound = py::bytes(reinterpret_cast<const char*>(value->data()), value->size());
    all.append(py::make_tuple(to_python(port.name), concat(port.dtype), port.dims, names, bound,
                              to_python(port.meaning)));
  }
  return all;
}

py::list declared_inputs(const embed::Source& source) {
  std::vector<embed::InputSpec> specs;
  {
    const py::gil_scoped_release unlocked;
    specs = source.inputs();
  }
  py::list all;
  for (const embed::InputSpec& spec : specs) {
    py::list names;
    for (const std::string& name : spec.dim_names) names.append(to_python(name));
    all.append(py::make_tuple(to_python(spec.name), concat(spec.dtype), spec.dims, names,
                              spec.has_default));
  }
  return all;
}

embed::Model compile(const embed::Source& source, py::handle settings) {
  Request request(settings);
  embed::detail::Handle<graft_model, graft_model_release> model;
  request.call([&] {
    graft_model* handle = nullptr;
    const graft_code code = graft_source_compile(source.get(), request.options(), &handle);
    model.reset(handle);
    if (!request.report.empty())
      call_back([&] { settings.attr("reports").attr("append")(to_python(request.report)); });
    return code;
  });
  return embed::Model(model.release());
}

py::str extract_tasks(const embed::Source& source, py::handle settings) {
  Request request(settings);
  std::string json;
  request.call(
      [&] { return graft_source_extract_tasks(source.get(), request.options(), writer_to(json)); });
  return to_python(json);
}

py::str tune(const embed::Source& source, py::handle settings, const std::string& strategy,
             const std::string& runner, uint64_t seed, uint64_t trials, double seconds,
             const std::map<std::string, Dims>& sizes, py::handle on_progress) {
  const auto report = [](void* self, const graft_tune_progress* at) {
    call_back([&] {
      py::handle(static_cast<PyObject*>(self))(to_python(view(at->stage)), at->trials, at->failures,
                                               at->seconds_spent, at->before_ms, at->best_ms);
    });
  };
  std::string summary;
  graft_tune_options options{sizeof options, borrow(strategy), borrow(runner),
                             seed,           trials,           seconds};
  options.summary = writer_to(summary);
  std::vector<graft_named_shape> named;
  named.reserve(sizes.size());
  for (const auto& [name, values] : sizes)
    named.push_back({borrow(name), values.data(), values.size()});
  options.sizes = named.data();
  options.size_count = named.size();
  options.self = on_progress.ptr();
  if (!on_progress.is_none()) options.on_progress = report;
  Request request(settings);
  request.call([&] { return graft_source_tune(source.get(), request.options(), &options); });
  return to_python(summary);
}

// A graph that an instrument may read until its hook returns.
struct LentGraph {
  const Graph* graph;

  const Graph& get() const {
    if (!graph) throw Error(GRAFT_INVALID_USAGE, "the graph can be read only during the hook");
    return *graph;
  }
};

// The objects of the context that this thread is pushing, which the host enters in order.
thread_local std::deque<py::handle> entering;

// Forwards the hooks to an object that _context.py keeps alive while its context is pushed.
class PythonInstrument : public Instrument {
 public:
  PythonInstrument() {
    if (entering.empty()) throw internal_error("it has to be given as an object, not by name");
    object_ = entering.front();
    entering.pop_front();
    hook("enter", nullptr);
  }

  bool should_run(const PassEvent& event, const Context& /*context*/) override {
    return hook("should_run", &event);
  }
  void before_pass(const PassEvent& event, const Context& /*context*/) override {
    hook("before_pass", &event);
  }
  void after_pass(const PassEvent& event, const Context& /*context*/) override {
    hook("after_pass", &event);
  }
  void exit(const Context& /*context*/) override { hook("exit", nullptr); }

 private:
  bool hook(const char* name, const PassEvent* event) const {
    if (!Py_IsInitialized()) return true;
    const py::gil_scoped_acquire locked;
    const auto lent = std::make_shared<LentGraph>(LentGraph{event ? &event->graph : nullptr});
    try {
      const py::object result = event ? object_(name, to_python(event->pass), event->milliseconds,
                                                event->outcome != GRAFT_OK, lent)
                                      : object_(name);
      lent->graph = nullptr;
      return result.cast<bool>();
    } catch (const py::error_already_set& error) {
      lent->graph = nullptr;
      // KeyboardInterrupt and SystemExit are no fault of the instrument.
      if (!error.matches(PyExc_Exception) && Interruptible::stop_with(error)) return true;
      throw internal_error(error.what());
    }
  }

  py::handle object_;
};

const void* instrument_entry(graft_str /*interface_name*/, graft_str name) {
  return instrument<PythonInstrument>(view(name)).table;
}

void push(embed::PassContext& context, const py::list& instruments) {
  std::deque<py::handle> outer = std::exchange(entering, {});
  for (const py::handle object : instruments) entering.push_back(object);
  const py::gil_scoped_release unlocked;
  const graft_code code = graft_pass_context_push(context.get());
  entering = std::move(outer);
  check(code);
}

void raise_error(std::exception_ptr thrown) try {  // NOLINT(performance-unnecessary-value-param)
  if (thrown) std::rethrow_exception(thrown);
} catch (const Error& error) {
  const py::object exception =
      py::module_::import("graft._errors")
          .attr("make_error")(embed::code_name(error.code()), to_python(error.what()));
  PyErr_SetObject(py::type::of(exception).ptr(), exception.ptr());
}

void bind_session(py::module_& module) {
  using embed::Session;
  // Never destroyed: a thread may still log while the interpreter ends.
  py::class_<Session, std::unique_ptr<Session, py::nodelete>>(module, "Session")
      .def(py::init([](py::function log) {
        auto* session = new Session();
        session->set_log(GRAFT_LOG_DEBUG,
                         [log = log.release()](graft_log_level level, std::string_view text) {
                           call_back([&] { log(level, to_python(text)); });
                         });
        return session;
      }))
      .def("add_plugin", &Session::add_plugin, Unlocked())
      .def("add_plugin_dir", &Session::add_plugin_dir, Unlocked())
      .def("register_instrument",
           [](Session& session, const std::string& manifest) {
             session.register_plugin(manifest, instrument_entry);
           })
      .def("plugins_json", &Session::plugins_json, Unlocked())
      .def("targets_json", &Session::targets_json, Unlocked())
      .def("context_json", &Session::context_json, Unlocked())
      .def("is_default_context", &Session::is_default_context)
      .def("open", &Session::open, Unlocked())
      .def("load", &Session::load, Unlocked())
      .def("load_memory", &Session::load_memory, Unlocked())
      .def("open_memory",
           static_cast<embed::Source (Session::*)(std::string_view, std::string_view) const>(
               &Session::open_memory),
           Unlocked(), py::keep_alive<0, 2>());
}

void bind_context(py::module_& module) {
  using embed::PassContext;
  constexpr auto kSelf = py::return_value_policy::reference;
  py::class_<PassContext>(module, "PassContext")
      .def(py::init<const embed::Session&>())
      .def("set_opt_level", &PassContext::set_opt_level, kSelf)
      .def("require_pass", &PassContext::require_pass, kSelf)
      .def("disable_pass", &PassContext::disable_pass, kSelf)
      .def("add_instrument", &PassContext::add_instrument, kSelf)
      .def("set_bool", &PassContext::set_bool, kSelf)
      .def("set_int", &PassContext::set_int, kSelf)
      .def("set_float", &PassContext::set_float, kSelf)
      .def("set_string", &PassContext::set_string, kSelf)
      .def("push", push)
      .def("pop", &PassContext::pop, Unlocked());

  py::class_<LentGraph, std::shared_ptr<LentGraph>>(module, "Graph")
      .def("text", [](const LentGraph& lent,
                      uint64_t limit) { return to_python(lent.get().to_text(limit)); })
      .def("ops", [](const LentGraph& lent) {
        py::list ops;
        for (const Node node : lent.get().nodes()) ops.append(to_python(node.op()));
        return ops;
      });
}

void bind_models(py::module_& module) {
  py::class_<embed::Source>(module, "Source")
      .def("is_artifact", &embed::Source::is_artifact)
      .def("inputs", declared_inputs)
      .def(
          "lend_file",
          [](const embed::Source& source, std::string_view name, const py::buffer& content) {
            source.lend_file(name, bytes_of(content));
          },
          py::keep_alive<1, 3>())
      .def("compile", compile)
      .def("extract_tasks", extract_tasks)
      .def("tune", tune);

  py::class_<Flag>(module, "Flag")
      .def(py::init())
      .def_property(
          "is_set", [](const Flag& flag) { return flag.is_set.load(); },
          [](Flag& flag, bool value) { flag.is_set = value; })
      // Options are copied and sent to other processes, and no call goes with them.
      .def("__reduce__",
           [](py::handle self) { return py::make_tuple(py::type::of(self), py::tuple()); });
  module.def("protobuf_fields", protobuf_fields);

  py::class_<Carrier>(module, "State")
      .def("dims", [](const Carrier& state, size_t index) { return state.dims(index); })
      .def("read", &Carrier::read_array)
      .def("write", &Carrier::write_array);

  py::class_<Block>(module, "Block", py::buffer_protocol()).def_buffer([](Block& block) {
    return py::buffer_info(static_cast<uint8_t*>(block.data()),
                           static_cast<py::ssize_t>(block.size()));
  });

  py::class_<embed::Model>(module, "Model")
      .def("inputs", [](const embed::Model& model) { return describe(model.inputs()); })
      .def("outputs", [](const embed::Model& model) { return describe(model.outputs()); })
      .def("save", &embed::Model::save, Unlocked())
      .def("most_extent", [](const embed::Model& model, size_t input,
                             size_t axis) { return model.inputs().at(input).max_dims.at(axis); })
      .def("new_state", new_state)
      .def("run", run);
}

}  // namespace
}  // namespace graft::python

PYBIND11_MODULE(_native, module) {
  using namespace graft::python;
  py::register_local_exception_translator(raise_error);
  module.attr("version") = graft::embed::version();
  bind_session(module);
  bind_context(module);
  bind_models(module);
  bind_inspection(module);
}
