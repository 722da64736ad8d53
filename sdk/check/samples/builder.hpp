// Builds a sample node by node, and keeps it fit for comparing backends.
//
// Each node is run on the reference backend as it is added, once on its operands and once on copies
// that carry noise the size of a backend's rounding errors. A node that magnifies the noise, or
// that is discontinuous in a value which has any, is rejected. So a comparison that fails shows a
// fault.
#pragma once

#include <exception>
#include <string>
#include <vector>

#include "samples/random.hpp"
#include "samples/sample.hpp"

namespace graft::samples {

struct Value {
  int64_t rank() const { return std::ssize(dims); }
  int64_t size() const { return element_count(dims); }

  size_t id;
  DType dtype;
  Dims dims;
};

// What was being built does not suit the value at hand; the generator tries something else.
struct Rejected : std::exception {};

inline void require(bool condition) {
  if (!condition) throw Rejected();
}

class Builder : public Random {
 public:
  using Random::Random;

  Value input(Tensor data) { return declare("input", std::move(data)); }
  Value constant(Tensor data) { return declare("const", std::move(data)); }
  Value scalar(DType dtype, double number) { return constant(Tensor::of(dtype, {}, {number})); }
  // Usually a constant, and otherwise an input.
  Value parameter(Tensor data) {
    return declare(chance(0.85) ? "const" : "input", std::move(data));
  }
  // A parameter that keeps the magnitude of what it multiplies, in sums of `depth` terms.
  Value weights(DType dtype, const Dims& dims, int64_t depth);

  Value add(const std::string& op, const std::vector<Value>& operands,
            const std::string& attributes = {}, size_t result = 0);

  // An earlier value of the same type as `x` if there is one, or else a new input.
  Value sibling(const Value& x);
  // `x` if every backend computes it exactly, or else a new input of its type.
  Value exact_like(const Value& x);
  // `x`, scaled down if it has grown large. Rejects infinities and NaN.
  Value tamed(const Value& x);

  Value value(size_t id) const;
  const Definition& definition(const Value& x) const { return values_[x.id]; }
  const std::vector<Definition>& values() const { return values_; }
  void truncate(size_t count);

 private:
  Value declare(const std::string& kind, Tensor data);
  void add_rounding_noise(Tensor& data);

  std::vector<Definition> values_;
  Tensors noisy_;
};

}  // namespace graft::samples
