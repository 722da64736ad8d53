// Implements embed/compile.h and embed/model.h.
#include "api/handles.hpp"
#include "artifact/format.hpp"
#include "support/growable.hpp"

using namespace graft;
using namespace graft::host;

namespace {

template <class... Arguments>
void open_source(graft_session* handle, std::string_view name, graft_source** source,
                 const Arguments&... arguments) {
  const std::shared_ptr<Session>& session = required(handle).session;
  graft_source*& result = required(source);
  result = concerning(name, [&] {
    return new graft_source{session, Source(current_context(*session), arguments...)};
  });
}

graft_code open_memory(graft_session* session, graft_bytes content, graft_str name,
                       Source::Wanted wanted, graft_source** source) {
  return api_call([&] {
    const Bytes bytes(static_cast<const std::byte*>(content.data), content.length);
    open_source(session, view(name), source, wanted, bytes, std::string(view(name)));
  });
}

void visit_input(const DeclaredInput& input, void (*visit)(void*, const graft_input_spec*),
                 void* self) {
  std::vector<graft_str> dim_names(input.dim_names.size());
  std::ranges::transform(input.dim_names, dim_names.begin(), borrow);
  const graft_input_spec spec{sizeof spec,
                              borrow(input.name),
                              to_c(input.dtype),
                              input.dims ? static_cast<int32_t>(input.dims->size()) : -1,
                              input.dims ? input.dims->data() : nullptr,
                              dim_names.data(),
                              input.has_default};
  visit(self, &spec);
}

std::optional<Names> names_of(const graft_str* passes, uint64_t count) {
  if (!passes) return std::nullopt;
  Names names;
  for (const graft_str pass : std::span(passes, count)) names.emplace_back(view(pass));
  return names;
}

graft_code describe(const graft_model* model, std::vector<Port> Program::* side, uint64_t index,
                    graft_port* result) {
  return api_call([&] {
    const Program& program = *required(model).compiled.program;
    if (index >= (program.*side).size()) throw usage_error("the model has no port ", index);
    const Port& port = (program.*side)[index];
    const auto& [type, constant] = program.tensors[port.tensor];
    const graft_model::Axes& axes = model->axes.at(&port);
    const Bytes bound = port.is_bound && constant ? constant->bytes() : Bytes();
    const auto meaning = program.meanings.find(port.name);
    write_growable(&required(result),
                   {sizeof(graft_port),
                    borrow(port.name),
                    to_c(type.dtype),
                    static_cast<int32_t>(type.shape.size()),
                    axes.shape.data(),
                    axes.names.data(),
                    axes.min.data(),
                    axes.max.data(),
                    port.has_default,
                    port.is_bound,
                    {bound.data(), bound.size()},
                    meaning == program.meanings.end() ? graft_str{} : borrow(meaning->second)});
  });
}

}  // namespace

graft_model::graft_model(CompiledModel model, std::string source_name)
    : compiled(std::move(model)), name(std::move(source_name)) {
  for (const auto* ports : {&compiled.program->inputs, &compiled.program->outputs}) {
    for (const Port& port : *ports) {
      Axes& own = axes[&port];
      for (const graft_extent extent : compiled.program->tensors[port.tensor].type.shape)
        own.shape.push_back(std::max<int64_t>(extent, -1));
      for (const Axis& axis : port.axes) {
        own.names.push_back(borrow(axis.name));
        own.min.push_back(axis.bounds.min);
        own.max.push_back(axis.bounds.max);
      }
    }
  }
}

graft_code graft_source_open_file(graft_session* session, graft_str path, graft_source** source) {
  return api_call(
      [&] { open_source(session, view(path), source, Source::Wanted::model, to_path(path)); });
}

graft_code graft_source_load_file(graft_session* session, graft_str path, graft_source** source) {
  return api_call(
      [&] { open_source(session, view(path), source, Source::Wanted::artifact, to_path(path)); });
}

graft_code graft_source_open_memory(graft_session* session, graft_bytes content, graft_str name,
                                    graft_source** source) {
  return open_memory(session, content, name, Source::Wanted::model, source);
}

graft_code graft_source_load_memory(graft_session* session, graft_bytes content, graft_str name,
                                    graft_source** source) {
  return open_memory(session, content, name, Source::Wanted::artifact, source);
}

graft_code graft_source_lend_file(graft_source* source, graft_str name, graft_bytes content) {
  const Bytes bytes(static_cast<const std::byte*>(content.data), content.length);
  return api_call([&] { required(source).source.external_data().lend(view(name), bytes); });
}

void graft_source_release(graft_source* source) { delete source; }

int32_t graft_source_is_artifact(const graft_source* source) {
  return source && source->source.format() == Source::Format::artifact;
}

graft_code graft_source_visit_inputs(graft_source* source, const graft_compile_options* options,
                                     void (*visit)(void*, const graft_input_spec*), void* self) {
  return api_call([&] {
    const std::vector<DeclaredInput> inputs = concerning(required(source).source.name(), [&] {
      return source->source.inputs(current_context(*source->session),
                                   Request(read_request(options)));
    });
    for (const DeclaredInput& input : inputs) visit_input(input, required(visit), self);
  });
}

graft_code graft_source_compile(graft_source* source, const graft_compile_options* options,
                                graft_model** model) {
  return api_call([&] {
    const auto& [session, stored] = required(source);
    graft_model*& result = required(model);
    const auto made = std::make_shared<graft_model>(
        compile(*session, stored, read_request(options)), stored.name());
    result = (made->self = made).get();
  });
}

graft_code graft_source_optimize(graft_source* source, const graft_compile_options* options,
                                 const graft_str* passes, uint64_t pass_count,
                                 uint64_t element_limit, graft_writer text) {
  return api_call([&] {
    const auto& [session, stored] = required(source);
    required(text.write);
    optimize(*session, stored, read_request(options), names_of(passes, pass_count), element_limit,
             text);
  });
}

graft_code graft_source_draw(graft_source* source, const graft_compile_options* options,
                             const graft_str* passes, uint64_t pass_count, graft_writer dot) {
  return api_call([&] {
    const auto& [session, stored] = required(source);
    write_text(dot, draw(*session, stored, read_request(options), names_of(passes, pass_count)));
  });
}

graft_code graft_source_export(graft_source* source, const graft_compile_options* options,
                               graft_str name, void (*take)(void*, graft_str, graft_bytes),
                               void* self) {
  return api_call([&] {
    const auto& [session, stored] = required(source);
    required(take);
    for (const auto& [file, content] :
         export_library(*session, stored, read_request(options), view(name)))
      take(self, borrow(file), {content.bytes().data(), content.bytes().size()});
  });
}

void graft_model_release(graft_model* model) {
  if (model) std::exchange(model->self, {});
}

uint64_t graft_model_input_count(const graft_model* model) {
  return model ? model->compiled.program->inputs.size() : 0;
}

uint64_t graft_model_output_count(const graft_model* model) {
  return model ? model->compiled.program->outputs.size() : 0;
}

graft_code graft_model_describe_input(const graft_model* model, uint64_t index, graft_port* port) {
  return describe(model, &Program::inputs, index, port);
}

graft_code graft_model_describe_output(const graft_model* model, uint64_t index, graft_port* port) {
  return describe(model, &Program::outputs, index, port);
}

graft_code graft_model_save(const graft_model* model, graft_str path) {
  return api_call(
      [&] { write_artifact(*required(model).compiled.program, to_path(path), Purpose::output); });
}

graft_code graft_model_load(graft_model* model) {
  return with_executor(model, [](Executor&) {});
}

graft_code graft_model_run(graft_model* model, const graft_run_options* options) {
  return with_executor(model, [&](Executor& executor) { executor.run(read_request(options)); });
}

graft_code graft_model_measure_peak(graft_model* model, graft_str backend, double* gflops) {
  return with_executor(
      model, [&](Executor& executor) { required(gflops) = executor.measure_peak(view(backend)); });
}
