// The rules that give an op's output types. The table in schema.cpp says which op has which.
#pragma once

#include <span>
#include <vector>

#include "graph/schema.hpp"

namespace graft::host {

// What a rule works on. The number of inputs and the first one's type class are checked already.
class Operands {
 public:
  Operands(const Operation& operation, std::span<const Type* const> types, ExtentTable& extents)
      : operation_(operation), types_(types), extents_(extents) {}

  const Operation& op() const { return operation_; }
  ExtentTable& extents() const { return extents_; }
  size_t size() const { return types_.size(); }
  const Type& operator[](size_t index) const { return *types_[index]; }

 private:
  const Operation& operation_;
  std::span<const Type* const> types_;
  ExtentTable& extents_;
};

namespace infer {

using Types = std::vector<Type>;

Types elementwise(const Operands& in);
Types comparison(const Operands& in);
Types select(const Operands& in);
Types cast(const Operands& in);
Types bitcast(const Operands& in);
Types wrap_index(const Operands& in);

Types reshape(const Operands& in);
Types transpose(const Operands& in);
Types broadcast(const Operands& in);
Types slice(const Operands& in);
Types pad(const Operands& in);
Types concatenate(const Operands& in);
Types gather(const Operands& in);
Types scatter(const Operands& in);
Types iota(const Operands& in);

Types extent(const Operands& in);
Types reduce(const Operands& in);
Types along_axis(const Operands& in);
Types top_k(const Operands& in);
Types sort(const Operands& in);
Types rank_rows(const Operands& in);
Types suppress_boxes(const Operands& in);
Types branch(const Operands& in);
Types loop(const Operands& in);
Types matmul(const Operands& in);
Types conv(const Operands& in);
Types conv_transpose(const Operands& in);
Types pool(const Operands& in);

Types batch_norm(const Operands& in);
Types normalization(const Operands& in);
Types attention(const Operands& in);
Types quantize(const Operands& in);
Types dequantize(const Operands& in);

}  // namespace infer
}  // namespace graft::host
