// Values with operators, so that a lowering reads like its formula. Each call adds nodes.
#pragma once

#include <map>

#include "expression/broadcasting.hpp"
#include "expression/integer.hpp"
#include "expression/shapes.hpp"
#include "graft/cxx/graph.hpp"

namespace graft::onnx {

class Builder;

// A default-made one is false, and stands for an optional operand that is left out.
class Tensor : public Value {
 public:
  Tensor() = default;
  Tensor(Value value, Builder& builder) : Value(value), builder_(&builder) {}

  Builder& builder() const { return *builder_; }

 private:
  Builder* builder_ = nullptr;
};

using Tensors = std::vector<Tensor>;

class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  Graph& graph() const { return graph_; }

  // Open extents that the op needs to be equal, or to broadcast, are taken to, and a run checks it.
  Tensor add(std::string_view op, const Tensors& inputs, const Attributes& attributes = {});

  // Binds no input: throws `unsupported` if the tensor depends on one that is not bound yet.
  Tensor evaluate(Tensor tensor) { return {graph_.evaluate(tensor), *this}; }
  // A constant if it can be one, and otherwise the tensor itself.
  Tensor fold(Tensor tensor);

  // Numbers saturate where they do not fit the type.
  Tensor constant(DType dtype, const Dims& dims, const std::vector<double>& numbers);
  Tensor scalar(DType dtype, double number);
  Tensor full(DType dtype, const Shape& shape, double number);

  // These are of type i64.
  Tensor integers(const Dims& dims, const Dims& numbers);
  Tensor integers(const Dims& numbers) { return integers({std::ssize(numbers)}, numbers); }
  Tensor iota(Extent count);
  Tensor number(Extent extent) { return number(Integer(extent)); }
  Tensor number(const Integer& integer);
  Tensor list(const Integers& integers);
  Tensor list(const Shape& shape) { return list(Integers(shape.begin(), shape.end())); }

  // What a run has to check. Its messages start with the subject.
  void set_subject(std::string subject) { subject_ = std::move(subject); }
  void require_equal(Extent a, Extent b, std::string_view reason);
  void require_at_most(Extent a, Extent b, std::string_view reason);

  // One i64 as an extent: a number if it is constant, and otherwise a new symbol.
  Extent measure(Tensor count, std::string_view stem, Bounds bounds);
  // States what always holds, for a library, whose caller has to know how much room it can need.
  void note_bound(Extent measured, Extent most);
  bool notes_bounds = false;

  // A symbol with the value of an extent.
  Extent abbreviate(Extent extent);

  // What two extents broadcast to.
  Extent common(Extent a, Extent b) { return broadcasts.common(*this, a, b); }

  // Whether any extent so far is a symbol.
  bool is_open() const { return is_open_; }
  void set_open() { is_open_ = true; }

  // Counts a table that is about to be computed against the limit for the model.
  void plan_table(int64_t rows, int64_t columns = 1);

  // What means nothing outside the body that it comes from.
  struct Local {
    std::map<graft_extent, Extent> abbreviations;
    Tensors steps;  // The number of the step in each loop around the node.
    int64_t table_entries_left = kMaxTableEntries;
  };
  Local local;
  Broadcasts broadcasts;
  int64_t random_streams = 0;

 private:
  Graph& graph_;
  std::string subject_;
  bool is_open_ = false;
  std::map<std::pair<DType, uint64_t>, Tensor> scalars_;  // By the number's bits.
};

// A tensor, or a number that takes the type of the tensor that it meets.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(tensor) {}
  Operand(double number) : number_(number) {}

  Tensor beside(const Operand& other) const;

 private:
  Tensor tensor_;
  double number_ = 0;
};

Tensor unary(std::string_view op, Tensor x, const Attributes& attributes = {});
Tensor binary(std::string_view op, Operand a, Operand b);

Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);
Tensor operator<(Operand a, Operand b);
Tensor operator<=(Operand a, Operand b);
Tensor operator>(Operand a, Operand b);
Tensor operator>=(Operand a, Operand b);
Tensor operator&(Operand a, Operand b);
Tensor operator|(Operand a, Operand b);
Tensor operator-(Tensor x);
Tensor operator~(Tensor x);

Tensor equal(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);
Tensor maximum(Operand a, Operand b);
Tensor pow(Operand base, Operand exponent);
Tensor clamp(Tensor x, Operand low, Operand high);
Tensor select(Tensor condition, Operand a, Operand b);

Tensor abs(Tensor x);
Tensor exp(Tensor x);
Tensor log(Tensor x);
Tensor sqrt(Tensor x);
Tensor tanh(Tensor x);
Tensor floor(Tensor x);
Tensor ceil(Tensor x);
Tensor round(Tensor x);
Tensor sigmoid(Tensor x);
Tensor softplus(Tensor x);
Tensor is_nan(Tensor x);
Tensor is_infinite(Tensor x);

// Both pass a false tensor through.
Tensor cast(Tensor x, DType to);
Tensor widen(Tensor x);  // f16 and bf16 become f32.

constexpr bool is_narrow_float(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

// The axes stay, with extent 1. They may be negative and in any order.
Tensor reduce(std::string_view kind, Tensor x, const Dims& axes);
// The first position of the largest or smallest element along an axis, which stays.
Tensor position_of_extreme(Tensor x, int64_t axis, bool largest);
Tensor running_sum(Tensor x, int64_t axis);
Tensor softmax(Tensor x, int64_t axis);
Tensor matmul(Tensor a, Tensor b, Tensor bias = {});

// `what` names the tensor in the message.
void require_rank(Tensor x, int64_t rank, std::string_view what);
// `x` in that shape, which a run checks if it is open. Passes a false tensor through.
[[nodiscard]] Tensor with_shape(Tensor x, const Shape& shape, std::string_view what);

}  // namespace graft::onnx
