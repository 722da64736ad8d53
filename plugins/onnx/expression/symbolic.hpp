// Follows a model's arithmetic on shapes, so that a Reshape to `Concat(Shape(x)[0], -1)` has a
// shape in terms of symbols. What cannot be followed is measured when the model runs.
#pragma once

#include <optional>
#include <unordered_map>

#include "expression/tensor.hpp"

namespace graft::onnx {

// Small enough to be a shape, a list of pads or the like.
bool is_short(Tensor tensor);

class ShapeArithmetic {
 public:
  explicit ShapeArithmetic(Builder& builder) : builder_(&builder) {}

  // The elements of a tensor of integers, if it is short and all of them can be followed.
  std::optional<Integers> follow(Tensor tensor);

  // One element of a short tensor of floats, if it is the same in every run.
  std::optional<double> number_at(Tensor tensor, int64_t index);

  // The same tensor, made directly from those elements if there are any.
  Tensor simplify(Tensor tensor);

  // The elements, with new symbols for those that only a run can tell. `stem` names these.
  Integers measure(Tensor tensor, std::string_view stem, Bounds bounds);

 private:
  // Floats are followed too, for as long as they are exact.
  struct Fraction {
    Integer numerator;
    int64_t denominator = 1;
  };
  using Element = std::optional<Fraction>;
  using Elements = std::vector<Element>;

  const Elements& elements_of(Value value, int depth = 0);
  Elements compute(Node node, int depth);
  Elements move(std::string_view op, const std::vector<Value>& moved, Value indices,
                const Attributes& attributes, int depth);
  Element combine(Node node, const std::vector<Fraction>& operands);
  Element round(Node node, const Fraction& x);

  Builder* builder_;
  std::unordered_map<Value, Elements> known_;
};

}  // namespace graft::onnx
