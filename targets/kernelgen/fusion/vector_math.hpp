// Transcendental functions. On f32, with `approximate` set, they are polynomials on whole vectors,
// with the errors that docs/cpu.md gives; otherwise each lane calls the C library.
#pragma once

#include "kernelgen/ir/expr.hpp"

namespace graft::kernelgen {

struct VectorMath {
  bool approximate;
  bool avoids_f64 = false;  // Angles and powers, which take that, are then left to the library.

  Expr exp(const Expr& x) const;
  // Cheaper than `exp`. Results below 1e-38 may be 0.
  Expr exp_of_nonpositive(const Expr& x) const;
  Expr expm1(const Expr& x) const;
  Expr log(const Expr& x) const;
  Expr log1p(const Expr& x) const;
  Expr erf(const Expr& x) const;
  Expr tanh(const Expr& x) const;
  // numerator / (1 + exp(-x)), which is the sigmoid and its multiples.
  Expr times_sigmoid(const Expr& numerator, const Expr& x) const;
  Expr gelu(const Expr& x) const;
  Expr gelu_by_tanh(const Expr& x) const;
  Expr sin(const Expr& x) const;
  Expr cos(const Expr& x) const;
  Expr tan(const Expr& x) const;
  Expr asin(const Expr& x) const;
  Expr acos(const Expr& x) const;
  Expr atan(const Expr& x) const;
  Expr pow(const Expr& x, const Expr& y) const;

 private:
  bool prefers_library(const Expr& x) const { return avoids_f64 || is_exact(x); }
  bool is_exact(const Expr& x) const { return !approximate || x.dtype() != DType::f32; }
};

}  // namespace graft::kernelgen
