// Fused elementwise work that ends in a store. A schedule hands it each vector of its own result; a
// kernel of elementwise work alone is an epilogue that follows nothing.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernelgen/fusion/elementwise.hpp"
#include "kernelgen/ir/builder.hpp"
#include "kernelgen/program/tensor.hpp"

namespace graft::kernelgen {

class KernelWriter;

// A run of elements along one axis. It has the same meaning in all tensors of one shape.
struct Place {
  // A row-major index into some of the axes. Parts add up.
  struct Part {
    Axes axes;
    Expr index;
  };
  std::vector<Part> parts;
  int64_t lane_axis = 0;
  int64_t lanes = 1;
  Expr foreign_lanes = 0;  // The leading ones, which another task stores.

  Pointer in(KernelWriter& k, const Tensor& tensor) const;
  Size lane_stride(const Tensor& tensor) const {
    return lanes == 1 ? 0 : tensor.strides[lane_axis];
  }
  // A scalar if the tensor is the same in all lanes.
  Expr load(KernelWriter& k, const Tensor& tensor) const;
  void store(KernelWriter& k, const Tensor& tensor, const Expr& value) const;
};

class Epilogue {
 public:
  using Term = size_t;

  // Each of these adds a term. The last one is what is stored.
  Term add_result(DType dtype);
  Term add_operand(const Tensor& tensor);
  Term add_scalar(DType dtype, int64_t bits);
  Term add_function(ElementFunction function, std::vector<Term> operands);
  // Reads `table`, `stride` elements further on for each step of the term `index`. An index that
  // is not known to lie on the axis is wrapped and checked.
  Term add_lookup(const Tensor& table, Term index, Step axis, bool is_on_axis);
  // Of the 256 bytes that start at the rank-0 `table`.
  Term add_byte_lookup(const Tensor& table, Term index);

  bool empty() const { return entries_.empty(); }
  Term last_term() const { return entries_.size() - 1; }

  // Operands are broadcast to the output's shape.
  void set_output(const Tensor& output);
  const Tensor& output() const { return output_; }

  // The same work, with every tensor seen through `view`.
  Epilogue viewed(const std::function<Tensor(const Tensor&)>& view) const;
  // The output comes first.
  std::vector<Tensor> tensors() const;
  int64_t cost() const;
  bool has_lookups() const;

  // Fetches what a `store` at that place will touch, of tensors that outgrow the first-level cache.
  void prefetch(KernelWriter& k, const Place& place) const;
  Expr evaluate(KernelWriter& k, const Place& place, const Expr& result) const;
  // Returns what it stored.
  Expr store(KernelWriter& k, const Place& place, const Expr& result = {}) const;

 private:
  struct Entry {
    enum class Kind : uint8_t { result, operand, scalar, function, lookup, byte_lookup };
    Kind kind;
    DType dtype = DType::f32;
    std::optional<Tensor> tensor;
    int64_t bits = 0;
    ElementFunction function;
    std::vector<Term> operands;
    Step axis{};
    bool is_on_axis = false;
  };

  Term add(Entry entry);
  static Expr look_up(KernelWriter& k, const Place& place, const Entry& entry, const Expr& index);

  std::vector<Entry> entries_;
  Tensor output_;
};

// The same work, which is all of one shape, in the memory order of the first output, and with axes
// joined where every tensor allows it.
std::vector<Epilogue> flattened(std::vector<Epilogue> works);

}  // namespace graft::kernelgen
