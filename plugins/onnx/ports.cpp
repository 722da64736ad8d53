// A model's inputs and outputs, and what their numbers stand for.
#include <nlohmann/json.hpp>

#include "graft/cxx/text.hpp"
#include "open_sequence.hpp"
#include "translator.hpp"

namespace graft::onnx {
namespace {

std::string shapes_output_of(const std::string& sequence) { return sequence + ":shapes"; }

const ElementType& type_of_input(const Port& port) {
  if (!port.container.empty())
    throw unsupported("it is ", port.container, ", and only tensors can enter a model");
  return element_type(port.element_type);
}

int64_t integer_of(const ModelNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &ModelAttribute::name);
  return found == node.attributes.end() || found->ints.empty() ? 0 : found->ints[0];
}

}  // namespace

void Translator::declare_inputs(Scope& scope) {
  for (const Port& port : scope.body->inputs) {
    const std::string place = concat("input '", port.name, "'");
    const ElementType* type = nullptr;
    try {
      type = &type_of_input(port);
    } catch (const Error& error) {
      if (error.code() != GRAFT_UNSUPPORTED)
        throw Error(error.code(), concat(place, ": ", error.what()));
      refusals_.add(place, "input", error.what());
      continue;
    }
    const bool has_default = scope.body->initializers.contains(port.name);
    if (const Value value = import_.add_input({port.name, type->dtype, port.shape, has_default})) {
      scope.objects.emplace(port.name, Object(Tensor(value, builder_), type));
      if (is_static(value.shape())) continue;
      builder_.set_open();
      has_open_inputs_ = true;
    }
  }
}

void Translator::add_output(const std::string& name, const Object& result) {
  require(static_cast<bool>(result), "nothing stands where a tensor is needed");
  if (!result.is_sequence()) return import_.add_output(name, result.tensor);
  const OpenSequence packed = result.sequence && result.sequence->empty()
                                  ? opened(builder_, result, DType::f32, {})
                                  : opened(builder_, result);
  const ModelNode node{.name = name};
  Op op(*this, {}, node, {}, {});
  import_.add_output(name, packed.elements);
  import_.add_output(shapes_output_of(name), shapes_of(op, packed));
}

// A cache may be longer than its rows in use, unless another node could see that.
Translator::Caches Translator::find_caches() {
  Caches caches;
  NameSet other_reads;
  for (const ModelNode& node : model_.graph.nodes) {
    if (node.type != "com.microsoft.GroupQueryAttention" || node.outputs.size() < 3) {
      add_reads(node, other_reads);
      continue;
    }
    const int64_t window =
        integer_of(node, "sliding_window_cache") != 0 ? integer_of(node, "local_window_size") : 0;
    for (size_t i = 3; i < 5 && i < node.inputs.size(); ++i) {
      if (!node.inputs[i].empty()) caches[node.outputs[i - 2]] = {node.inputs[i], window};
    }
  }
  for (const auto& [present, cache] : caches) {
    const std::string& past = cache.input;
    if (other_reads.contains(present) || other_reads.contains(past) ||
        std::ranges::count(model_.graph.inputs, past, &Port::name) == 0)
      return {};
  }
  return caches;
}

void Translator::describe_port(const std::string& name, const Object& object,
                               const Caches& caches) try {
  nlohmann::json meaning;
  if (object.coded) meaning["type"] = object.coded->name;
  if (object.is_text()) meaning["texts"] = texts_.all();
  if (object.keys) {
    meaning["type"] = "maps";
    meaning["keys"] = object.keys->strings.empty() ? nlohmann::json(object.keys->ints)
                                                   : nlohmann::json(object.keys->strings);
  }
  if (object.is_sequence()) meaning = {{"type", "sequence"}, {"shapes", shapes_output_of(name)}};
  if (has_settled_rank_ && !(object.tensor && object.tensor.is_input()))
    meaning["rank_may_vary"] = true;
  if (const auto cache = caches.find(name); cache != caches.end()) {
    meaning["cache_of"] = cache->second.input;
    if (cache->second.window > 0) meaning["window"] = cache->second.window;
  }
  if (!meaning.empty()) import_.set_meaning(name, meaning.dump());
} catch (const nlohmann::json::type_error&) {
  throw invalid_input("the text of '", name, "' is not UTF-8");
}

}  // namespace graft::onnx
