// Walks a model's graphs and functions, and has each node lowered.
#pragma once

#include <set>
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
  bool has_open_inputs() const { return has_open_inputs_; }
  ShapeArithmetic& arithmetic() { return arithmetic_; }
  const Context& context() const { return context_; }
  Texts& texts() { return texts_; }
  std::optional<bool> answer_to(Extent truth) const;
  Object load(const StoredTensor& stored);
  Tensor known(Tensor operand);
  Objects run_subgraph(const Body& body, const Scope& enclosing, const Objects& arguments);
  uint32_t make_body(const std::function<Tensors()>& lower);
  void set_source(const ModelNode& node);
  void spend_budget(int64_t nodes);

 private:
  using Nodes = std::span<const ModelNode*>;
  using NameSet = std::set<std::string_view>;
  struct Cache {
    std::string input;
    int64_t window;  // If that is all that it has to hold.
  };
  using Caches = std::map<std::string, Cache>;  // By the output that continues it.

  // In ports.cpp.
  void declare_inputs(Scope& scope);
  void add_output(const std::string& name, const Object& result);
  Caches find_caches();
  void describe_port(const std::string& name, const Object& object, const Caches& caches = {});

  // In forks.cpp.
  size_t fork(const Undecided& question, Scope& scope, Nodes nodes, const NameSet& kept);
  void settle(Undecided question, const Scope& scope, Nodes nodes);
  bool put_independent_first(Nodes nodes);
  void rehearse(const Scope& scope, Nodes nodes, const NameSet& kept);
  void try_out(const std::function<void()>& lower);
  void add_reads(const ModelNode& node, NameSet& names);

  Objects run(Scope& scope);
  // It may reorder the nodes. `kept` are the names that are read after them.
  void run_nodes(Scope& scope, Nodes nodes, const NameSet& kept, bool ends_scope);
  void translate_or_refuse(const ModelNode& node, Scope& scope);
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
  ShapeArithmetic arithmetic_{builder_};
  Schedules schedules_;
  Survey survey_;
  Refusals refusals_;
  Texts texts_;
  // Which body the nodes go to, and what is known there.
  struct Place {
    std::map<graft_extent, bool> answers;
    int scopes = 0;  // That have been entered since the body began.
    bool is_in_body = false;
    bool is_rehearsal = false;
  } place_;
  std::set<const ModelNode*> put_off_;
  int64_t forks_left_ = kMaxForks;
  bool has_settled_rank_ = false;
  bool has_open_inputs_ = false;
  std::unordered_map<const StoredTensor*, Object> loaded_;
  std::unordered_map<Value, Tensor> evaluated_;
  std::unordered_map<Value, Objects> non_zeros_;
  int64_t budget_ = kMaxUnrolledNodes;
};

}  // namespace graft::onnx
