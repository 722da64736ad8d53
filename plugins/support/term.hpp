// Values with arithmetic, so that an expansion reads like its formula.
#pragma once

#include "graft/op.hpp"

namespace graft::terms {

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) throw invalid_input(parts...);
}

class Term : public Value {
 public:
  Term(Graph& graph, Value value) : Value(value), graph_(&graph) {}

  Graph& graph() const { return *graph_; }

  Term op(std::string_view name, std::vector<Value> others = {},
          const Attributes& attributes = {}) const {
    others.insert(others.begin(), *this);
    return {*graph_, graph_->add(name, others, attributes)};
  }

  // Constants of its own type.
  Term like(double number) const { return {*graph_, graph_->scalar(dtype(), number)}; }
  static Term like(Term other) { return other; }
  template <class Number>
  Term table(const Dims& dims, const std::vector<Number>& numbers) const {
    return {*graph_, graph_->constant(dtype(), dims, numbers)};
  }
  template <class Number>
  Term row(const std::vector<Number>& numbers) const {
    return table({std::ssize(numbers)}, numbers);
  }

  Term as(DType to) const { return dtype() == to ? *this : op("cast", {}, {{"to", to}}); }
  Term reshaped(const Shape& shape) const { return op("reshape", {}, {{"shape", shape}}); }
  Term with_last_axis() const {
    Shape longer = shape();
    longer.emplace_back(1);
    return reshaped(longer);
  }
  Term transposed() const { return op("transpose", {}, {{"perm", Dims{1, 0}}}); }
  Term transposed(const Dims& perm) const { return op("transpose", {}, {{"perm", perm}}); }
  Term at(Value indices, int64_t axis = 0) const {
    return op("gather", {indices}, {{"axis", axis}});
  }

  // These work on the last axis.
  Term columns(Extent first, Extent count) const {
    Shape starts(rank(), Extent(0));
    Shape part = shape();
    starts.back() = first;
    part.back() = count;
    return op("slice", {}, {{"starts", starts}, {"shape", part}});
  }
  Term beside(Term other) const { return op("concat", {other}, {{"axis", rank() - 1}}); }
  Term reduced(std::string_view kind) const {
    return op("reduce", {}, {{"kind", kind}, {"axes", Dims{rank() - 1}}});
  }
  Term first_largest() const {
    return {*graph_,
            graph_->add_node("top_k", {*this}, {{"axis", rank() - 1}, {"k", 1}}).output(1)};
  }

  Term operator-() const { return op("neg"); }
  Term operator+(auto other) const { return op("add", {like(other)}); }
  Term operator-(auto other) const { return op("sub", {like(other)}); }
  Term operator*(auto other) const { return op("mul", {like(other)}); }
  Term operator/(auto other) const { return op("div", {like(other)}); }
  Term is_below(auto other) const { return op("less", {like(other)}); }
  Term is_above(auto other) const { return like(other).op("less", {*this}); }
  Term equals(auto other) const { return op("equal", {like(other)}); }
  Term is_nan() const { return equals(*this).op("not"); }
  Term choose(Term yes, auto no) const { return op("select", {yes, yes.like(no)}); }

 private:
  Graph* graph_;
};

}  // namespace graft::terms
