// What a lowering sees of a node.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>

#include "object.hpp"

namespace graft::onnx {

class Translator;
struct Scope;

// A node's attributes by name, with references to a function's caller resolved.
using AttributeMap = std::map<std::string_view, const ModelAttribute*>;

// ONNX leaves attributes with two leading underscores to tools.
inline bool is_for_tools(std::string_view attribute) { return attribute.starts_with("__"); }

// Thrown by `Op::decide`. The translator then lowers the node, and those after it, for each answer.
struct Undecided {
  Extent truth;
  std::optional<bool> usual;  // The answer that is kept if only one can be.
  Error refusal;
};

// It notes what is read, so that an input or attribute that a lowering does not know is refused
// and never ignored.
class Op {
 public:
  Op(Translator& translator, const Scope& scope, const ModelNode& node, Objects inputs,
     AttributeMap attributes);

  int64_t opset() const;
  Builder& builder() const;
  bool is_for_export() const;
  // A library of fixed shapes has the simpler interface, which open sizes in a body would lose it.
  bool avoids_control_flow() const;

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  Object object(size_t index);
  Tensor input(size_t index);
  Tensor optional_input(size_t index);
  Tensors inputs(size_t first = 0);

  // From now on coded inputs are read as the numbers that they hold. Gives the first one's type.
  const ElementType* read_codes();

  // An operand that decides the graph's structure. Graph inputs that it depends on are bound by
  // value, so plain data must not be read this way.
  Dims known_ints(size_t index);

  // Operands that decide a shape. They are bound if the caller gave their values and wants shapes
  // fixed. Otherwise they are followed, or else measured. Sizes are never negative.
  std::optional<Integers> followed(Tensor operand);
  std::optional<Dims> fixed_ints(size_t index);
  Integers positions(size_t index) { return positions_of(integer_input(index)); }
  Integers positions_of(Tensor operand);
  Shape sizes(size_t index) { return sizes_of(integer_input(index)); }
  Shape sizes_of(Tensor operand);
  Extent size(size_t index) { return sizes_of(as_scalar(integer_input(index)))[0]; }
  // A constant if the operand is bound, and otherwise itself.
  Tensor setting(Tensor operand);
  // One element of a list of floats, if it is the same in every run.
  std::optional<double> number_at(Tensor operand, int64_t index);

  // These bind no input but the operand itself. The first is false if only a run can compute it.
  Tensor constant(Tensor operand);
  Extent count_of(Tensor operand, std::string_view stem, int64_t most);
  // These bind none.
  Extent measured(Tensor count, int64_t most = kLargestMeasured);
  void require_that(Tensor condition, std::string_view reason);

  // For a question on which a rank depends. Its `truth` is 1 or 0.
  bool decide(const Undecided& question);
  std::optional<bool> decided(Tensor condition);

  // A list that was an attribute before `opset`, and has been an input since. Empty if left out,
  // and nothing if only a run can tell it.
  std::optional<Dims> ints_moved_to_input(std::string_view name, size_t index, int64_t opset);

  size_t output_count() const { return node_.outputs.size(); }
  bool has_output(size_t index) const {
    return index < output_count() && !node_.outputs[index].empty();
  }

  // Without a fallback, an attribute is required.
  bool has(std::string_view name) const { return attributes_.contains(name); }
  int64_t get_int(std::string_view name, std::optional<int64_t> fallback = {});
  bool get_flag(std::string_view name, bool fallback = false);
  double get_float(std::string_view name, std::optional<double> fallback = {});
  Dims get_ints(std::string_view name);
  Dims get_ints(std::string_view name, const Dims& fallback);
  std::string get_string(std::string_view name);
  // One of `choices`, of which the first is the default.
  std::string_view get_choice(std::string_view name,
                              std::initializer_list<std::string_view> choices);
  DType get_dtype(std::string_view name, std::optional<DType> fallback = {});
  const ElementType& get_type(std::string_view name) { return element_type(get_int(name)); }
  Object get_tensor(std::string_view name);
  const ModelAttribute& get_list(std::string_view name);
  // The attribute's strings, as a vector of text.
  Object get_texts(std::string_view name);
  const Body& get_graph(std::string_view name);
  // These two are empty if left out.
  std::vector<double> get_floats(std::string_view name);
  std::vector<std::string> get_strings(std::string_view name);
  // For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  // Lowers a subgraph in place.
  Objects run(const Body& body, const Objects& arguments);
  // Control flow that is left to the run. `lower` gives the results of a body; importer.h has the
  // rules.
  uint32_t make_body(const std::function<Tensors()>& lower);
  Tensor add_parameter(Tensor like, uint64_t varying_axes = 0);
  Tensors add_control(std::string_view kind, const Tensors& operands,
                      const std::vector<uint32_t>& bodies);

  // Counts nodes that a lowering is about to add by itself against the limits on unrolling.
  void unroll(int64_t steps, int64_t nodes_in_each);

  // From now on, f16 and bf16 inputs are read as f32.
  void widen_inputs() { widens_ = true; }
  void refuse_unread() const;

 private:
  Tensor integer_input(size_t index);
  Integers resolve(Tensor operand, Bounds bounds);
  const ModelAttribute* find(std::string_view name, ModelAttribute::Kind kind, bool is_required);

  Translator& translator_;
  const Scope& scope_;
  const ModelNode& node_;
  Objects inputs_;
  AttributeMap attributes_;
  size_t read_input_count_ = 0;
  std::vector<std::string_view> read_attributes_;
  bool widens_ = false;
};

// `x` without axes that only a run knows.
Tensor squeeze_by_data(Op& op, Tensor x, Tensor axes);
// `x` as [before, axis, after, trailing axes...], for an axis that only a run knows.
Tensor around_axis(Op& op, Tensor x, Tensor axis, int64_t trailing_axes = 0);

}  // namespace graft::onnx
