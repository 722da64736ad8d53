// Walks a model's graphs and functions, and has each node lowered.
#pragma once

#include <unordered_map>

#include "expression/symbolic.hpp"
#include "op.hpp"
#include "schedule.hpp"
#include "survey.hpp"

namespace graft::onnx {

struct Operator;

// The names of one graph, or of one call of a function or step of a loop.
struct Scope {
  const Body* body = nullptr;
  const Scope* enclosing = nullptr;  // A function has none.
  const Opsets* opsets = nullptr;
  const AttributeMap* caller_attributes = nullptr;
  int depth = 0;
  std::unordered_map<std::string_view, Object> objects;
};

class Translator {
 public:
  Translator(const Model& model, Import& import, const Context& context);

  void translate();

  // The rest serves Op.
  Builder& builder() { return builder_; }
  Import& import() { return import_; }
  ShapeArithmetic& arithmetic() { return *arithmetic_; }
  const Context& context() const { return context_; }
  Tensor load(const StoredTensor& stored);
  Tensor known(Tensor operand);
  Objects run_subgraph(const Body& body, const Scope& enclosing, const Objects& arguments);
  uint32_t make_body(const std::function<Tensors()>& lower);
  void set_source(const ModelNode& node);
  void spend_budget(int64_t nodes);

 private:
  void declare_inputs(Scope& scope);
  Objects run(Scope& scope);
  Objects enter(Scope scope, const Objects& arguments);
  Object look_up(std::string_view name, const Scope& scope);
  void translate_node(const ModelNode& node, Scope& scope);
  Objects call(const Function& function, const Scope& caller, Objects arguments,
               AttributeMap attributes);
  Objects lower(const ModelNode& node, const Scope& scope, const Objects& inputs,
                AttributeMap attributes);
  void fold_shape_arithmetic(const Objects& inputs, Objects& results);
  void discard_unused_nodes();

  const Model& model_;
  Import& import_;
  const Context& context_;
  Builder builder_;
  std::optional<ShapeArithmetic> arithmetic_{builder_};
  Schedules schedules_;
  Survey survey_;
  std::unordered_map<const StoredTensor*, Tensor> loaded_;
  std::unordered_map<Value, Tensor> evaluated_;
  std::unordered_map<Value, Objects> non_zeros_;
  int64_t budget_ = kMaxUnrolledNodes;
};

}  // namespace graft::onnx
