#include "import/importer.hpp"

#include "context/plugin_ops.hpp"
#include "graph/api.hpp"
#include "graph/conditions.hpp"
#include "graph/derive.hpp"
#include "graph/text.hpp"
#include "import/bodies.hpp"
#include "support/growable.hpp"

namespace graft::host {
namespace {

// The host's side of importer.h. Without settled inputs it only collects their declarations.
class Import : public graft_import {
 public:
  Import(const Source& source, const Request& request, const SettledInputs* settled,
         const PassContext& context)
      : model{Graph(plugin_ops(context))}, source_(source), request_(request), settled_(settled) {
    for (const std::string& name : request.output_names) cut_.push_back(borrow(name));
    static_cast<graft_import&>(*this) = {
        .size = sizeof(graft_import),
        .graph = &model.graph,
        .content = {source.content().data(), source.content().size()},
        .output_names = cut_.data(),
        .output_name_count = cut_.size(),
        .inputs_only = settled == nullptr,
        .add_input = service<&Import::declare>,
        .add_output = service<&Import::name_output>,
        .evaluate_shape_operand = service<&Import::evaluate_with_examples>,
        .add_external_constant = service<&Import::map_constant>,
        .begin_body = service<&Import::open_body>,
        .end_body = service<&Import::close_body>,
        .add_parameter = service<&Import::declare_parameter>,
        .add_control = service<&Import::add_control_node>,
        .opens_all = request.opens_all_dimensions,
        .is_for_export = !context.get<std::string>("export.name").empty(),
        .set_meaning = service<&Import::note_meaning>};
  }

  void run(const PassContext& context) {
    const auto table = source_.importer().table<graft_importer>();
    try {
      Call(context, source_.importer(), request_.cancellation).run(table.read, table.data, this);
    } catch (const Error& error) {
      throw error.code() == GRAFT_INTERNAL ? source_.importer().blame(error) : error;
    }
  }

  ImportedModel model;
  std::vector<DeclaredInput> declared;
  BodyBuilder bodies{model.graph};

 private:
  template <auto Member, class... Arguments>
  static graft_code service(graft_import* self, Arguments... arguments) {
    return graph_call([&] { (static_cast<Import*>(self)->*Member)(arguments...); });
  }

  void declare(const graft_input_spec* spec, graft_value* value) {
    const DeclaredInput input = DeclaredInput::from_c(read_growable(spec));
    *value = GRAFT_NONE;
    if (const std::optional<Type> type = settled_ ? settled_type(input) : placeholder(input)) {
      *value = concerning(concat("input '", input.name, "'"),
                          [&] { return model.graph.add_input(input.name, *type); });
      input_of_value_[*value] = model.inputs.size();
      model.inputs.push_back({input.name, *type, input.has_default, *value});
    }
    declared.push_back(input);
  }

  static std::optional<Type> placeholder(const DeclaredInput& input) {
    if (input.has_default) return std::nullopt;
    Type type{input.dtype, input.dims.value_or(Dims())};
    std::ranges::replace(type.shape, -1, 1);
    return type;
  }

  Type with_symbols(const DeclaredInput& input, Type type) {
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (type.shape[axis] >= 0) continue;
      const std::string name = input.dimension_name(axis);
      if (!source_.importer().plugin().manifest().takes_symbolic_extents) {
        throw unsupported("the importer '", source_.importer().name(),
                          "' cannot keep the dimension '", name, "' open");
      }
      type.shape[axis] = model.graph.add_symbol(name, settled_->open.at(name));
    }
    return type;
  }

  std::optional<Type> settled_type(const DeclaredInput& input) {
    const auto found = settled_->by_name.find(input.name);
    if (found != settled_->by_name.end()) return with_symbols(input, found->second.type);
    if (input.has_default) return std::nullopt;
    throw internal_error("the input '", input.name,
                         "' was not declared when the inputs were listed");
  }

  void name_output(graft_str name, graft_value value) {
    model.graph.add_output(std::string(view(name)), value);
  }

  void note_meaning(graft_str port, graft_str meaning) {
    model.meanings[std::string(view(port))] = view(meaning);
  }

  void open_body() { bodies.begin(); }
  void close_body(const graft_value* results, uint64_t count, uint32_t* body) {
    *body = bodies.end({results, count});
  }
  void declare_parameter(graft_value like, uint64_t varying_axes, graft_value* value) {
    *value = bodies.add_parameter(like, varying_axes);
  }
  void add_control_node(const graft_node_spec* given, const uint32_t* ids, uint64_t count,
                        graft_node* node) {
    const graft_node_spec spec = read_request(given);
    *node = bodies.add_control(view(spec.op), {spec.inputs, spec.inputs + spec.input_count},
                               {ids, count}, view(spec.source));
  }

  void evaluate_with_examples(graft_value value, graft_value* constant) {
    Graph& whole = model.graph;
    if (!whole.value(value).constant) {
      // All are checked before any is bound, since a failure has to change nothing.
      std::vector<std::pair<ImportedInput*, Constant>> bindings;
      const Subgraph cone = extract_cone(whole, std::span(&value, 1));
      require_fixed(cone.graph);
      for (const graft_value needed : cone.inputs) {
        if (!input_of_value_.contains(needed))
          throw unsupported("the value depends on a step of a loop");
        ImportedInput& input = model.inputs[input_of_value_.at(needed)];
        bindings.emplace_back(&input, example_of(input));
      }
      for (auto& [input, elements] : bindings) {
        whole.bind_input(input->value, elements);
        input->bound_value = std::move(elements);
      }
    }
    *constant = whole.value(value).constant
                    ? value
                    : whole.add_constant(whole.type(value), evaluate(whole, value));
  }

  Constant example_of(const ImportedInput& input) const {
    const int64_t count = element_count(input.type.shape);
    if (count > kMaxBoundElements) {
      throw unsupported("a shape depends on the ", count, " elements of the input '", input.name,
                        "'; only inputs of up to ", kMaxBoundElements, " are bound by value");
    }
    const std::byte* elements = settled_ ? settled_->by_name.at(input.name).example : nullptr;
    if (!elements && count > 0) {
      throw unsupported("the input '", input.name,
                        "' decides a shape, so compiling needs its value: give it with --input");
    }
    return Constant::copy_of({elements, input.type.byte_size()});
  }

  void map_constant(graft_type c_type, graft_str path, uint64_t offset, graft_value* value) {
    const Type type = Type::from_c(c_type);
    const FileRange range{std::string(view(path)), offset, type.byte_size()};
    *value = model.graph.add_constant(type, source_.external_data().read(range));
    model.external_data.push_back(range);
  }

  const Source& source_;
  const Request& request_;
  const SettledInputs* settled_;
  std::vector<graft_str> cut_;
  std::map<graft_value, size_t> input_of_value_;
};

DeclaredInput declaration_of(const Graph& graph, graft_value value) {
  const ValueData& data = graph.value(value);
  DeclaredInput input{data.name, data.type.dtype, Dims()};
  for (const graft_extent extent : data.type.shape) {
    input.dims->push_back(std::max<int64_t>(extent, -1));
    const std::string& name = input.dim_names.emplace_back(graph.extents().name_of(extent));
    if (!name.empty()) {
      input.ranges[name] = graph.extents().bounds(extent);
    } else if (extent < 0) {
      input.formula_axes.push_back(input.dims->size() - 1);
    }
  }
  return input;
}

ImportedModel parse_model(const Source& source, const PassContext& context, const Request& request,
                          const SettledInputs* settled) {
  ImportedModel model{parse_graph(as_text(source.content()), plugin_ops(context),
                                  request.output_names, settled ? settled->open : SymbolRanges())};
  if (settled && !settled->dimensions.empty())
    model.graph = bind_symbols(model.graph, settled->dimensions);
  const auto agree = [](graft_extent a, graft_extent b) { return a < 0 || b < 0 || a == b; };
  for (const graft_value value : model.graph.inputs()) {
    const ValueData& data = model.graph.value(value);
    // An extent such as "n + 1" follows from the others, and may differ from what was given.
    if (settled &&
        !std::ranges::equal(settled->by_name.at(data.name).type.shape, data.type.shape, agree)) {
      throw invalid_input("input '", data.name, "': the model takes ",
                          model.graph.extents().to_text(data.type), ", not ",
                          settled->by_name.at(data.name).type);
    }
    model.inputs.push_back({data.name, data.type, false, value});
  }
  return model;
}

void settle_conditions(ImportedModel& model) {
  if (!model.graph.is_symbolic()) return;
  model.conditions = merge_equal_symbols(model.graph);
  model.find_inputs_again();
  std::ranges::move(conditions_of_nodes(model.graph), std::back_inserter(model.conditions));
}

}  // namespace

void ImportedModel::find_inputs_again() {
  auto value = graph.inputs().begin();
  for (ImportedInput& input : inputs) {
    if (!input.bound_value) input.value = *value++;
  }
}

ImportedModel model_of(Graph graph) {
  ImportedModel model{std::move(graph)};
  for (const graft_value value : model.graph.inputs())
    model.inputs.push_back({model.graph.value(value).name, model.graph.type(value), false, value});
  return model;
}

std::vector<DeclaredInput> declare_inputs(const Source& source, const PassContext& context,
                                          const Request& request) {
  if (source.format() == Source::Format::graph_text) {
    const Graph graph =
        parse_graph(as_text(source.content()), plugin_ops(context), request.output_names);
    std::vector<DeclaredInput> inputs;
    for (const graft_value value : graph.inputs()) inputs.push_back(declaration_of(graph, value));
    return inputs;
  }
  Import import(source, request, nullptr, context);
  import.run(context);
  return std::move(import.declared);
}

ImportedModel import_model(const Source& source, const PassContext& context, const Request& request,
                           const SettledInputs* inputs, Evaluator evaluator) {
  if (source.format() == Source::Format::graph_text) {
    ImportedModel model = parse_model(source, context, request, inputs);
    model.graph.set_evaluator(std::move(evaluator));
    settle_conditions(model);
    return model;
  }
  Import import(source, request, inputs, context);
  import.model.graph.set_evaluator(std::move(evaluator));
  import.run(context);
  try {
    import.bodies.clean_up();
    verify(import.model.graph);
  } catch (const Error& error) {
    throw source.importer().blame(internal_error("it left an invalid graph: ", error.what()));
  }
  import.model.graph.release_unused_constants();
  settle_conditions(import.model);
  return std::move(import.model);
}

}  // namespace graft::host
