#include "translator.hpp"

#include "file/weights.hpp"
#include "graft/cxx/text.hpp"
#include "operators/operators.hpp"
#include "plugin_op.hpp"

namespace graft::onnx {
namespace {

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
    : model_(model), import_(import), context_(context), builder_(import.graph()) {
  // The standard's default for text, which a manifest can then state as 0.
  texts_.number_of("_Unused");
  builder_.notes_bounds = import.is_for_export();
}

void Translator::translate() {
  const Body& graph = model_.graph;
  Scope scope{.body = &graph, .opsets = &model_.opsets};
  const auto is_tensor = [](const Port& input) { return input.container.empty(); };
  if (import_.inputs_only() && std::ranges::all_of(graph.inputs, is_tensor)) {
    declare_inputs(scope);
    return refusals_.throw_if_any();
  }

  require(!graph.outputs.empty(), "the model has no outputs");
  survey_ = survey_operators(model_, schedules_, import_.graph());
  if (survey_.blocks_import) refusals_.add("", "", survey_.refusal);
  declare_inputs(scope);
  if (import_.inputs_only()) return refusals_.throw_if_any();
  const Objects results = run(scope);
  refusals_.throw_if_any();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = graph.outputs[i].name;
    concerning(concat("output '", name, "'"), [&] { add_output(name, results[i]); });
  }
  // Only now are all texts known.
  for (const Port& input : graph.inputs) {
    if (const auto found = scope.objects.find(input.name); found != scope.objects.end())
      describe_port(input.name, found->second);
  }
  const Caches caches = find_caches();
  for (size_t i = 0; i < results.size(); ++i)
    describe_port(graph.outputs[i].name, results[i], caches);
  discard_unused_nodes();
}

Objects Translator::run(Scope& scope) {
  const Restored scopes(place_.scopes);
  const Restored asks(builder_.broadcasts.lessons.asks_first);
  ++place_.scopes;
  builder_.broadcasts.lessons.asks_first = !place_.is_rehearsal;
  std::vector<const ModelNode*> nodes = schedules_.of(*scope.body).nodes;
  NameSet kept;
  for (const Port& output : scope.body->outputs) kept.insert(output.name);
  run_nodes(scope, nodes, kept, /*ends_scope=*/true);
  Objects results;
  for (const Port& output : scope.body->outputs) results.push_back(look_up(output.name, scope));
  return results;
}

void Translator::run_nodes(Scope& scope, Nodes nodes, const NameSet& kept, bool ends_scope) {
  while (!nodes.empty()) {
    context_.throw_if_cancelled();
    try {
      translate_or_refuse(*nodes.front(), scope);
      nodes = nodes.subspan(1);
    } catch (const Broadcasts::Ambiguous&) {
      rehearse(scope, nodes, kept);
    } catch (const Undecided& question) {
      if (put_independent_first(nodes)) continue;
      const size_t count = fork(question, scope, nodes, kept);
      nodes = nodes.subspan(count);
      if (count > 0) continue;
      // The nodes that follow these, or their caller, may yet bring the ranks together.
      if (forks_left_ > 0 && (!ends_scope || place_.scopes > 1)) throw;
      settle(question, scope, nodes);
    }
  }
}

// After a refusal, stand-ins let the nodes that follow show theirs too.
void Translator::translate_or_refuse(const ModelNode& node, Scope& scope) {
  const bool collects = scope.depth == 0 && !place_.is_in_body;
  try {
    return translate_node(node, scope);
  } catch (const Error& error) {
    const bool follows_refusal = error.code() == GRAFT_INVALID_INPUT && !refusals_.empty();
    if (!collects || (error.code() != GRAFT_UNSUPPORTED && !follows_refusal))
      throw Error(error.code(), concat(describe(node), ": ", error.what()));
    const bool is_listed =
        survey_.blocks_import && std::string_view(error.what()).ends_with(survey_.refusal);
    if (!follows_refusal && !is_listed) refusals_.add(describe(node), node.type, error.what());
  } catch (const Undecided&) {
    if (!collects || refusals_.empty()) throw;
  }
  const auto first = scope.objects.find(node.inputs.empty() ? "" : node.inputs[0]);
  const Tensor like = first == scope.objects.end() ? Tensor() : first->second.tensor;
  for (const std::string& output : node.outputs)
    scope.objects.emplace(output, like ? like : builder_.scalar(DType::f32, 0));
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
  // What a body measures or learns means nothing outside it.
  const Restored arithmetic(arithmetic_);
  const Restored local(builder_.local);
  const Restored lessons(builder_.broadcasts.lessons);
  const Restored non_zeros(non_zeros_);
  const Restored place(place_);
  place_.scopes = 0;
  place_.is_in_body = true;
  builder_.set_open();
  import_.begin_body();
  Tensors results;
  try {
    results = lower();
  } catch (...) {
    import_.end_body({});
    throw;
  }
  return import_.end_body({results.begin(), results.end()});
}

std::optional<bool> Translator::answer_to(Extent truth) const {
  if (truth.is_number()) return truth != 0;
  const auto found = place_.answers.find(truth.handle());
  return found == place_.answers.end() ? std::nullopt : std::optional(found->second);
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
      Object object = found->second;
      // Going on from the constant keeps later evaluations from repeating this one.
      if (const auto constant = evaluated_.find(object.tensor); constant != evaluated_.end())
        object.tensor = constant->second;
      return object;
    }
    if (const auto found = at->body->initializers.find(name);
        found != at->body->initializers.end()) {
      return concerning(concat("initializer '", name, "'"), [&] { return load(found->second); });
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
    return add_plugin_op(*this, node, inputs, attributes);
  }
  // PyTorch repeats NonZero for each tensor that a mask indexes. The results share one symbol.
  const Value mask = node.type == "NonZero" && inputs.size() == 1 && attributes.empty()
                         ? Value(inputs[0].tensor)
                         : Value();
  if (const auto found = non_zeros_.find(mask); found != non_zeros_.end()) return found->second;

  Op op(*this, scope, node, inputs, std::move(attributes));
  Objects results = lower_operator(*known_operator, op);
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
      if (result.tensor && builder_.is_open()) result.tensor = arithmetic_.simplify(result.tensor);
    }
    return;
  }
  for (Object& result : results) {
    const Tensor tensor = result.tensor;
    if (!tensor || tensor.is_constant() || !is_short(tensor)) continue;
    if (tensor.is_produced_by("dequantize")) continue;  // A backend may want the integers.
    result.tensor = builder_.fold(tensor);
  }
}

void Translator::discard_unused_nodes() {
  Graph& graph = import_.graph();
  for (const Node node : graph.nodes().reversed()) {
    if (std::ranges::none_of(node.outputs(), &Value::is_used)) graph.discard(node);
  }
}

Object Translator::load(const StoredTensor& stored) {
  Object& object = loaded_[&stored];
  if (!object) object = onnx::load(stored, import_, builder_, texts_);
  return object;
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
