#include "kernelgen/plan/multiplier.hpp"

namespace graft::kernelgen {
namespace {

DType sum_of(DType dtype) {
  return is_integer(dtype) && bit_width(dtype) < 32 ? DType::i32 : computed_as(dtype);
}

Expr widened(const Expr& x) { return cast(x, sum_of(x.dtype())); }
Expr as_shorts(const Expr& x) { return cast(x, DType::i16); }
Expr as_stored(const Expr& x) { return x; }

Expr repeat_element(const Expr& element, int64_t lanes) { return splat(widened(element), lanes); }

// Each vector of the right operand stays in a register while the rows pass.
template <Expr (*PrepareLeft)(const Expr&, int64_t), Expr (*PrepareRight)(const Expr&),
          Expr (*Accumulate)(const Expr&, const Expr&, const Expr&)>
void outer_product(Sums& sums, const Fragment& left, const Fragment& right) {
  std::vector<Expr> vectors(sums[0].size());
  for (int64_t i = 0; i < std::ssize(vectors); ++i) vectors[i] = PrepareRight(right(i));
  for (int64_t row = 0; row < std::ssize(sums); ++row) {
    const Expr factor = PrepareLeft(left(row), vectors[0].lanes());
    for (size_t i = 0; i < vectors.size(); ++i)
      sums[row][i].set(Accumulate(factor, vectors[i], sums[row][i].get()));
  }
}

// Of two rows and four columns, the first row's register holds two columns of both, and the
// second's the other two.
void swap_corners(Sums& sums) {
  for (size_t row = 0; row < sums.size(); row += 2) {
    for (size_t i = 0; i < sums[row].size(); ++i) {
      const Expr upper = sums[row][i].get();
      const Expr lower = sums[row + 1][i].get();
      sums[row][i].set(shuffle(upper, lower, {0, 1, 4, 5}));
      sums[row + 1][i].set(shuffle(upper, lower, {2, 3, 6, 7}));
    }
  }
}

void product_of_squares(Sums& sums, const Fragment& left, const Fragment& right) {
  constexpr int64_t kHalf = 16;
  std::vector<Expr> vectors(sums[0].size());
  for (int64_t i = 0; i < std::ssize(vectors); ++i) vectors[i] = right(i);
  for (int64_t row = 0; row < std::ssize(sums); row += 2) {
    const Expr upper = left(row);
    const Expr rows = join_lanes(upper, left(row + 1));
    for (size_t i = 0; i < vectors.size(); ++i) {
      for (const int64_t half : {0, 1}) {
        const Variable& square = sums[row + half][i];
        square.set(matrix_dot(rows, take_lanes(vectors[i], half * kHalf, kHalf), square.get()));
      }
    }
  }
}

constexpr auto kDotsOfGroups = outer_product<repeat_group, as_stored, dot>;

constexpr Multiplier kQuadsOfBytes{{DType::u8, 4}, {DType::i8, 4}, DType::i32, kDotsOfGroups};
constexpr Multiplier kQuadsOfSignedBytes{
    {DType::u8, 4}, {DType::i8, 4}, DType::i32, kDotsOfGroups, {1, 1, 0}, 4, true};
constexpr Multiplier kSquaresOfBytes{
    {DType::u8, 8}, {DType::i8, 8}, DType::i32, product_of_squares, {0, 2, 1}, 0,
    false,          swap_corners};
constexpr Multiplier kPairsOfBf16{{DType::bf16, 2}, {DType::bf16, 2}, DType::f32, kDotsOfGroups};

Expr repeat_word(const Expr& word, int64_t lanes) {
  return bitcast(splat(word, lanes / 4), {DType::u8, lanes});
}
Expr as_signed_bytes(const Expr& words) { return bitcast(words, {DType::i8, 4 * words.lanes()}); }

Multiplier halves(DType left, DType right) {
  constexpr int64_t kShortSum = 16;
  return {.left = {left},
          .right = {right},
          .sum = DType::f32,
          .step = outer_product<repeat_element, widened, multiply_add_in_f16>,
          .unroll = kShortSum,
          .has_short_sums = true};
}

// No sum of two products of bytes fits 16 bits, so without VNNI they are multiplied as i16.
Multiplier pairs_of_shorts(const Machine& machine, DType right) {
  Multiplier pairs{
      {DType::i16, 2}, {right, 2}, DType::i32, outer_product<repeat_group, as_shorts, dot>};
  if (machine.byte_dot == ByteDot::none) {
    // The products pass through a register. LLVM would add up those of two steps first, and spill.
    pairs.registers.others = 2;
    pairs.unroll = 1;
  }
  return pairs;
}

// The best first.
std::vector<Multiplier> grouped_multipliers(const Machine& machine, const Factors& factors) {
  std::vector<Multiplier> all;
  if (factors.left == DType::u8 && factors.right == DType::i8) {
    if (machine.byte_dot == ByteDot::matrix && factors.columns.lowest() >= 4)
      all.push_back(kSquaresOfBytes);
    if (machine.has_mixed_dot()) all.push_back(kQuadsOfBytes);
    if (machine.byte_dot == ByteDot::signed_only && factors.is_right_constant)
      all.push_back(kQuadsOfSignedBytes);
  }
  const bool is_narrow = is_integer(factors.left) && bit_width(factors.left) <= 16;
  if (is_narrow && machine.has_short_dot) all.push_back(pairs_of_shorts(machine, factors.right));
  if (computed_as(factors.left) == DType::f32 && machine.multiplies_bf16)
    all.push_back(kPairsOfBf16);
  return all;
}

}  // namespace

// As one word, which a load can repeat.
Expr repeat_group(const Expr& group, int64_t lanes) {
  return bitcast(splat(bitcast(group, {DType::u32, 1}), lanes / group.lanes()),
                 {group.dtype(), lanes});
}

std::string to_string(const Multiplier& multiplier) {
  const int64_t group = multiplier.left.depth_group;
  return concat(group > 1 ? concat(group, ' ') : "",
                multiplier.flips_left ? DType::i8 : multiplier.left.stored, '*',
                multiplier.right.stored, multiplier.has_short_sums ? " in f16" : "");
}

Multiplier widening_multiplier(DType left, DType right) {
  return {{left}, {right}, sum_of(left), outer_product<repeat_element, widened, multiply_add>};
}

Multiplier staged_multiplier(const Multiplier& multiplier) {
  const DType sum = multiplier.sum;
  if (multiplier.left.depth_group > 1)
    return {{sum}, {sum}, sum, outer_product<repeat_word, as_signed_bytes, dot>};
  return multiplier.has_short_sums ? halves(sum, sum) : widening_multiplier(sum, sum);
}

std::vector<Multiplier> multipliers_for(const Machine& machine, const Factors& factors) {
  std::vector<Multiplier> all = grouped_multipliers(machine, factors);
  std::erase_if(all, [&](const Multiplier& multiplier) {
    return factors.fixed_run.value_or(0) % multiplier.left.depth_group != 0;
  });
  // A left element is used for every panel, so it is widened once beforehand if that takes no
  // launch.
  const DType left = machine.has_dear_launches ? factors.left : sum_of(factors.left);
  if (machine.multiplies_f16 && factors.fits_f16 && computed_as(left) == DType::f32)
    all.push_back(halves(left, factors.right));
  all.push_back(widening_multiplier(left, factors.right));
  if (factors.is_right_constant && computed_as(factors.right) != factors.right)
    all.push_back(widening_multiplier(left, computed_as(factors.right)));
  return all;
}

}  // namespace graft::kernelgen
