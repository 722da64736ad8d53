// The ways to combine many elements into one, and the loop that does it along a line.
#pragma once

#include <functional>
#include <string_view>

#include "kernelgen/program/kernel_writer.hpp"

namespace graft::kernelgen {

struct Reduction {
  DType dtype;    // Of the running result.
  Expr identity;  // A literal.
  Combine combine;
  std::string_view in_sub_group;  // As `Op::fold_sub_group` names it, if that can.

  // `kind` is the graph's name for it. A mean or average is a sum here.
  static Reduction of(std::string_view kind, DType dtype);
  // A sum of so many f32 terms that it would lose precision is kept in f64, where there is that.
  static Reduction of(std::string_view kind, DType dtype, const Size& terms,
                      const Machine& machine);

  // Combines `count` vectors of `lanes`, lane by lane.
  Expr across(KernelWriter& k, const Size& count, int64_t lanes,
              const std::function<Expr(const Expr& index)>& term) const;

  // The same, shared by the workers of the task, which all get the result.
  Expr across_workers(KernelWriter& k, const Size& count, int64_t lanes,
                      const std::function<Expr(const Expr& index)>& term) const;

  // Combines a line of `extent` elements into a scalar. `term` yields each element exactly once.
  // The workers of the task share the line, and all get the result.
  Expr along(KernelWriter& k, const Size& extent,
             const std::function<Expr(const Expr& first, int64_t lanes)>& term) const;

  // Combines a value of each worker, lane by lane. Their number is a power of two.
  Expr among_workers(KernelWriter& k, const Expr& own) const {
    return among_workers(k, std::vector{own})[0];
  }
  // The same for several of one type, at the price of one.
  std::vector<Expr> among_workers(KernelWriter& k, const std::vector<Expr>& own) const;

  // `across`, with no regard for precision.
  Expr in_chains(KernelWriter& k, const Size& count, int64_t lanes,
                 const std::function<Expr(const Expr& index)>& term) const;
};

}  // namespace graft::kernelgen
