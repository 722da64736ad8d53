#include "kernelgen/plan/multiplier.hpp"

namespace graft::kernelgen {
namespace {

// Each vector of the right operand stays in a register while the rows pass.
template <Expr (*PrepareLeft)(const Expr&, int64_t),
          Expr (*Accumulate)(const Expr&, const Expr&, const Expr&)>
void outer_product(Sums& sums, const Fragment& left, const Fragment& right) {
  std::vector<Expr> vectors(sums[0].size());
  for (int64_t i = 0; i < std::ssize(vectors); ++i) vectors[i] = promote(right(i));
  for (int64_t row = 0; row < std::ssize(sums); ++row) {
    const Expr factor = PrepareLeft(left(row), vectors[0].lanes());
    for (size_t i = 0; i < vectors.size(); ++i)
      sums[row][i].set(Accumulate(factor, vectors[i], sums[row][i].get()));
  }
}

Expr repeat_element(const Expr& element, int64_t lanes) { return splat(promote(element), lanes); }

Expr repeat_group(const Expr& group, int64_t lanes) {
  std::vector<int32_t> picked(lanes);
  for (int32_t lane = 0; lane < lanes; ++lane) picked[lane] = lane % group.lanes();
  return shuffle(group, group, std::move(picked));
}

constexpr Multiplier kPairsOfShorts{
    {DType::i16, 2}, {DType::i16, 2}, DType::i32, outer_product<repeat_group, dot>};

}  // namespace

std::string to_string(const Multiplier& multiplier) {
  const int64_t group = multiplier.left.depth_group;
  return concat(group > 1 ? concat(group, ' ') : "", multiplier.left.stored, '*',
                multiplier.right.stored);
}

Multiplier widening_multiplier(DType left, DType right) {
  return {{left}, {right}, computed_as(left), outer_product<repeat_element, multiply_add>};
}

Multiplier choose_multiplier(const Machine& machine, const Factors& factors) {
  if (factors.dtype == DType::i32 && factors.are_short && machine.has_dot &&
      factors.depth_run.is_fixed() && factors.depth_run % 2 == 0 && factors.depth_run != 0)
    return kPairsOfShorts;
  // A left element is used for every panel, so it is widened once beforehand if that takes no
  // launch.
  return widening_multiplier(machine.has_dear_launches ? factors.dtype : computed_as(factors.dtype),
                             factors.narrowest_right);
}

}  // namespace graft::kernelgen
