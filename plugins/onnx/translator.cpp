#include "translator.hpp"

#include "file/weights.hpp"
#include "operators/operators.hpp"
#include "plugin_op.hpp"

namespace graft::onnx {
namespace {

// Runs `action`, and puts `where()` before the message of its failure.
template <class Where, class Action>
auto located(const Where& where, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.code(), concat(where(), ": ", error.what()));
  }
}

void require_tensor(const Port& port) {
  if (!port.container.empty())
    throw unsupported("it is ", port.container, ", and only tensors can enter or leave a model");
}

AttributeMap resolve_attributes(const ModelNode& node, const Scope& scope) {
  AttributeMap resolved;
  for (const ModelAttribute& attribute : node.attributes) {
    const ModelAttribute* value = &attribute;
    if (!attribute.reference.empty()) {
      require(scope.caller_attributes != nullptr, "the attribute '", attribute.name,
              "' is a reference outside a function");
      const auto found = scope.caller_attributes->find(attribute.reference);
      if (found == scope.caller_attributes->end()) continue;
      value = found->second;
      if (value->graph) throw unsupported("a graph as a function's attribute is not supported");
    }
    require(resolved.emplace(attribute.name, value).second, "the attribute '", attribute.name,
            "' is given twice");
  }
  return resolved;
}

// In nodes. Long lists of names count too, or a wide body could be unrolled for ever.
int64_t cost_of(const Body& body, const Schedule& schedule) {
  constexpr int64_t kNamesPerNode = 16;
  int64_t names = std::ssize(body.inputs) + std::ssize(body.outputs);
  for (const ModelNode* node : schedule.nodes)
    names += std::ssize(node->inputs) + std::ssize(node->outputs);
  return std::max(1 + std::ssize(schedule.nodes), names / kNamesPerNode);
}

}  // namespace

Translator::Translator(const Model& model, Import& import, const Context& context)
    : model_(model), import_(import), context_(context), builder_(import.graph()) {}

void Translator::translate() {
  const Body& graph = model_.graph;
  Scope scope{.body = &graph, .opsets = &model_.opsets};
  if (import_.inputs_only()) return declare_inputs(scope);

  require(!graph.outputs.empty(), "the model has no outputs");
  survey_ = survey_operators(model_, schedules_, import_.graph());
  if (survey_.blocks_import) throw unsupported(survey_.refusal);

  declare_inputs(scope);
  const Objects results = run(scope);
  for (size_t i = 0; i < results.size(); ++i) {
    const Port& port = graph.outputs[i];
    located([&] { return concat("output '", port.name, "'"); },
            [&] {
              require_tensor(results[i].sequence ? Port{.container = "a sequence"} : port);
              import_.add_output(port.name, results[i].as_tensor());
            });
  }
  discard_unused_nodes();
}

void Translator::declare_inputs(Scope& scope) {
  for (const Port& port : scope.body->inputs) {
    const DType dtype = located([&] { return concat("input '", port.name, "'"); },
                                [&] {
                                  require_tensor(port);
                                  return to_dtype(port.element_type);
                                });
    const bool has_default = scope.body->initializers.contains(port.name);
    if (const Value value = import_.add_input({port.name, dtype, port.shape, has_default})) {
      scope.objects.emplace(port.name, Tensor(value, builder_));
      if (!is_static(value.shape())) builder_.set_open();
    }
  }
}

Objects Translator::run(Scope& scope) {
  for (const ModelNode* node : schedules_.of(*scope.body).nodes) {
    context_.throw_if_cancelled();
    located([&] { return describe(*node); }, [&] { translate_node(*node, scope); });
  }
  Objects results;
  for (const Port& output : scope.body->outputs) results.push_back(look_up(output.name, scope));
  return results;
}

Objects Translator::enter(Scope scope, const Objects& arguments) {
  if (scope.depth > kMaxNesting)
    throw unsupported("functions and subgraphs nest past the limit of ", kMaxNesting);
  const std::vector<Port>& parameters = scope.body->inputs;
  require(arguments.size() == parameters.size(), "its body takes ", parameters.size(),
          " inputs, and gets ", arguments.size());
  spend_budget(cost_of(*scope.body, schedules_.of(*scope.body)));
  for (size_t i = 0; i < arguments.size(); ++i)
    scope.objects.emplace(parameters[i].name, arguments[i]);
  return run(scope);
}

Objects Translator::run_subgraph(const Body& body, const Scope& enclosing,
                                 const Objects& arguments) {
  return enter({.body = &body,
                .enclosing = &enclosing,
                .opsets = enclosing.opsets,
                .caller_attributes = enclosing.caller_attributes,
                .depth = enclosing.depth + 1},
               arguments);
}

uint32_t Translator::make_body(const std::function<Tensors()>& lower) {
  // What a body measures means nothing outside it.
  const ShapeArithmetic outside = *arithmetic_;
  builder_.set_open();
  import_.begin_body();
  const Tensors results = lower();
  arithmetic_.emplace(outside);
  builder_.forget_abbreviations();
  non_zeros_.clear();
  return import_.end_body({results.begin(), results.end()});
}

void Translator::set_source(const ModelNode& node) {
  import_.graph().set_source(node.name);
  builder_.set_subject(describe(node));
}

Objects Translator::call(const Function& function, const Scope& caller, Objects arguments,
                         AttributeMap attributes) {
  for (const ModelAttribute& fallback : function.defaults)
    attributes.emplace(fallback.name, &fallback);
  arguments.resize(std::max(arguments.size(), function.body.inputs.size()));
  return enter({.body = &function.body,
                .opsets = &function.opsets,
                .caller_attributes = &attributes,
                .depth = caller.depth + 1},
               arguments);
}

Object Translator::look_up(std::string_view name, const Scope& scope) {
  if (name.empty()) return {};
  for (const Scope* at = &scope; at != nullptr; at = at->enclosing) {
    if (const auto found = at->objects.find(name); found != at->objects.end()) {
      // Going on from the constant keeps later evaluations from repeating this one.
      const auto constant = evaluated_.find(found->second.tensor);
      return constant == evaluated_.end() ? found->second : constant->second;
    }
    if (const auto found = at->body->initializers.find(name);
        found != at->body->initializers.end()) {
      return located([&] { return concat("initializer '", name, "'"); },
                     [&] { return load(found->second); });
    }
  }
  throw invalid_input("nothing in the model is named '", name, "'");
}

void Translator::translate_node(const ModelNode& node, Scope& scope) {
  set_source(node);
  Objects inputs;
  for (const std::string& name : node.inputs) inputs.push_back(look_up(name, scope));
  AttributeMap attributes = resolve_attributes(node, scope);

  const Function* function = model_.function_called_by(node);
  const Objects results = function ? call(*function, scope, inputs, std::move(attributes))
                                   : lower(node, scope, inputs, std::move(attributes));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size() && !function && opset_of(node, *scope.opsets) > kNewestOpset)
      throw unsupported("output ", i, " is not supported");
    require(i < results.size(), "it has no output ", i);
    scope.objects.emplace(node.outputs[i], results[i]);
  }
}

Objects Translator::lower(const ModelNode& node, const Scope& scope, const Objects& inputs,
                          AttributeMap attributes) {
  const Operator* known_operator = find_operator(node, *scope.opsets);
  if (!known_operator) {
    if (!import_.graph().has_op(plugin_op_of(node))) throw unsupported(survey_.refusal);
    return add_plugin_op(import_.graph(), builder_, node, inputs, attributes);
  }
  // PyTorch repeats NonZero for each tensor that a mask indexes. The results share one symbol.
  const Value mask = node.type == "NonZero" && inputs.size() == 1 && attributes.empty()
                         ? Value(inputs[0].tensor)
                         : Value();
  if (const auto found = non_zeros_.find(mask); found != non_zeros_.end()) return found->second;

  Op op(*this, scope, node, inputs, std::move(attributes));
  Objects results = known_operator->lowering(op);
  op.refuse_unread();
  // A subgraph also reads what is around it, and has been folded node by node.
  const bool has_subgraph = std::ranges::any_of(
      node.attributes, [](const ModelAttribute& attribute) { return attribute.graph != nullptr; });
  if (!has_subgraph) fold_shape_arithmetic(inputs, results);
  if (mask) non_zeros_.emplace(mask, results);
  return results;
}

// Each step is folded as it comes, so the work is linear and later lowerings see constants.
void Translator::fold_shape_arithmetic(const Objects& inputs, Objects& results) {
  const auto is_short_constant = [](const Object& input) {
    return !input || (input.tensor && input.tensor.is_constant() && is_short(input.tensor));
  };
  if (!std::ranges::all_of(inputs, is_short_constant)) {
    for (Object& result : results) {
      if (result.tensor && builder_.is_open()) result = arithmetic_->simplify(result.tensor);
    }
    return;
  }
  for (Object& result : results) {
    const Tensor tensor = result.tensor;
    if (!tensor || tensor.is_constant() || !is_short(tensor)) continue;
    if (tensor.is_produced_by("dequantize")) continue;  // A backend may want the integers.
    result = Tensor(import_.graph().evaluate(tensor), builder_);
  }
}

void Translator::discard_unused_nodes() {
  Graph& graph = import_.graph();
  for (const Node node : graph.nodes().reversed()) {
    if (std::ranges::none_of(node.outputs(), &Value::is_used)) graph.discard(node);
  }
}

Tensor Translator::load(const StoredTensor& stored) {
  Tensor& tensor = loaded_[&stored];
  if (!tensor) tensor = onnx::load(stored, import_, builder_);
  return tensor;
}

Tensor Translator::known(Tensor operand) {
  if (product(operand.shape()).bounds().max > kMaxSteps) {
    throw unsupported("an operand of shape ", operand.shape(), " is too large to decide a shape");
  }
  if (operand.is_constant()) return operand;
  if (const auto found = evaluated_.find(operand); found != evaluated_.end()) return found->second;
  const Tensor constant(import_.evaluate_shape_operand(operand), builder_);
  evaluated_.emplace(operand, constant);
  return constant;
}

void Translator::spend_budget(int64_t nodes) {
  if (nodes > budget_) {
    throw unsupported("unrolling loops and inlining functions would pass the limit of ",
                      kMaxUnrolledNodes, " nodes");
  }
  budget_ -= nodes;
}

}  // namespace graft::onnx
