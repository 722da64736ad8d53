#include "kernelgen/ir/expr.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <numeric>
#include <optional>

#include "kernelgen/ir/builder.hpp"

namespace graft::kernelgen {
namespace {

// The builder and the type that operands have in common.
struct Common {
  Builder* builder = nullptr;
  Type type;
};

Common common(std::initializer_list<Expr> operands) {
  Common result;
  for (const Expr& operand : operands) {
    if (operand.is_literal()) continue;
    if (result.builder && result.type.dtype != operand.dtype()) {
      throw internal_error("a kernel mixes ", result.type.dtype, " with ", operand.dtype());
    }
    result = {operand.builder(), {operand.dtype(), std::max(result.type.lanes, operand.lanes())}};
  }
  return result;
}

Expr apply(Op op, std::initializer_list<Expr> operands, std::string_view name = {}) {
  const auto [builder, type] = common(operands);
  if (!builder) throw internal_error("a kernel computes on literals alone");
  const bool compares = op == Op::equal || op == Op::less || op == Op::less_equal;
  Instruction instruction{.op = op,
                          .type = {compares ? DType::boolean : type.dtype, type.lanes},
                          .name = std::string(name)};
  std::transform(operands.begin(), operands.end(), instruction.operands.begin(),
                 [&](const Expr& operand) { return builder->materialize(operand, type); });
  return builder->emit(std::move(instruction));
}

Expr retype(Op op, const Expr& value, Type to) {
  Builder& builder = *value.builder();
  return builder.emit({.op = op,
                       .type = to,
                       .operands = {builder.materialize(value, value.type()), kNoRef, kNoRef}});
}

bool known(const Expr& a, const Expr& b) { return a.is_known() && b.is_known(); }

Expr with_addend(const Expr& index, int64_t addend) {
  return {index.builder(), index.ref(), index.type(), addend};
}

// Data of type i64 takes the same path as indices, and may wrap.
int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
}
int64_t wrapping_mul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
}

bool is_condition(const Expr& value) { return value.dtype() == DType::boolean; }

// Saturates, with NaN as 0.
Expr float_to_integer(const Expr& x, DType to) {
  const bool is_signed = is_signed_integer(to);
  const int value_bits = bit_width(to) - (is_signed ? 1 : 0);
  const double limit = std::ldexp(1.0, value_bits);
  const Expr raised = at_least(x, is_signed ? -limit : 0.0);
  const Expr number = select(equal(x, x), raised, 0);
  const Expr truncated = retype(Op::convert, number, {to, x.lanes()});
  return select(number < limit, truncated, UINT64_MAX >> (64 - value_bits));
}

}  // namespace

Expr::Expr(const Size& size)
    : Expr(size.is_fixed() ? Expr(size.number()) : Builder::current().open_size(size)) {}

Expr operator+(const Expr& a, const Expr& b) {
  if (!a.is_index() || !b.is_index()) return apply(Op::add, {a, b});
  const int64_t addend = wrapping_add(a.number(), b.number());
  if (a.is_known()) return with_addend(b, addend);
  if (b.is_known()) return with_addend(a, addend);
  return with_addend(apply(Op::add, {with_addend(a, 0), with_addend(b, 0)}), addend);
}

Expr operator-(const Expr& a, const Expr& b) {
  return a.is_index() && b.is_known() ? a + wrapping_mul(b.number(), -1) : apply(Op::sub, {a, b});
}

Expr operator*(const Expr& a, const Expr& b) {
  if (a.is_known() && !b.is_literal()) return b * a;
  if (!a.is_index() || !b.is_known()) return apply(Op::mul, {a, b});
  const int64_t addend = wrapping_mul(a.number(), b.number());
  if (a.is_known() || b.is(0)) return addend;
  return b.is(1) ? a : with_addend(apply(Op::mul, {with_addend(a, 0), b}), addend);
}

Expr operator/(const Expr& a, const Expr& b) {
  if (known(a, b)) return a.number() / b.number();
  return b.is(1) ? a : apply(Op::div, {a, b});
}

Expr operator%(const Expr& a, const Expr& b) {
  if (known(a, b)) return a.number() % b.number();
  return a.is_index() && b.is(1) ? Expr(0) : apply(Op::rem, {a, b});
}

Expr operator-(const Expr& a) { return a.is_known() ? Expr(-a.number()) : apply(Op::neg, {a}); }

Expr operator&(const Expr& a, const Expr& b) {
  if (known(a, b)) return a.number() & b.number();
  if (a.is_known() && is_condition(b)) return a.is(0) ? a : b;
  if (b.is_known() && is_condition(a)) return b.is(0) ? b : a;
  return apply(Op::bit_and, {a, b});
}

Expr operator|(const Expr& a, const Expr& b) {
  return known(a, b) ? Expr(a.number() | b.number()) : apply(Op::bit_or, {a, b});
}
Expr operator^(const Expr& a, const Expr& b) {
  return known(a, b) ? Expr(a.number() ^ b.number()) : apply(Op::bit_xor, {a, b});
}
Expr operator<<(const Expr& a, const Expr& b) { return apply(Op::shift_left, {a, b}); }
Expr operator>>(const Expr& a, const Expr& b) { return apply(Op::shift_right, {a, b}); }
Expr operator!(const Expr& condition) { return condition ^ 1; }
Expr operator<(const Expr& a, const Expr& b) {
  return known(a, b) ? Expr(a.number() < b.number()) : apply(Op::less, {a, b});
}
Expr operator<=(const Expr& a, const Expr& b) {
  return known(a, b) ? Expr(a.number() <= b.number()) : apply(Op::less_equal, {a, b});
}
Expr equal(const Expr& a, const Expr& b) {
  return known(a, b) ? Expr(a.number() == b.number()) : apply(Op::equal, {a, b});
}

Expr multiply_add(const Expr& a, const Expr& b, const Expr& c) {
  return is_float(common({a, b, c}).type.dtype) ? apply(Op::multiply_add, {a, b, c}) : a * b + c;
}

Expr multiply_add_in_f16(const Expr& a, const Expr& b, const Expr& c) {
  return apply(Op::multiply_add_in_f16, {a, b, c});
}

Expr fold_sub_group(std::string_view how, const Expr& value) {
  return apply(Op::fold_sub_group, {value}, how);
}

Expr dot(const Expr& a, const Expr& b, const Expr& sums) {
  return sums.builder()->emit(
      {.op = Op::dot, .type = sums.type(), .operands = {a.ref(), b.ref(), sums.ref()}});
}

Expr matrix_dot(const Expr& a, const Expr& b, const Expr& sums) {
  return sums.builder()->emit(
      {.op = Op::matrix_dot, .type = sums.type(), .operands = {a.ref(), b.ref(), sums.ref()}});
}

Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  if (condition.is_known()) return condition.is(0) ? b : a;
  Builder& builder = *condition.builder();
  Type type = common({a, b}).type;
  type.lanes = std::max(type.lanes, condition.lanes());
  return builder.emit(
      {.op = Op::select,
       .type = type,
       .operands = {condition.ref(), builder.materialize(a, type), builder.materialize(b, type)}});
}

Expr cast(const Expr& value, DType to) {
  if (value.dtype() == to || value.is_literal()) return value;
  const bool is_narrow = computed_as(to) != to || computed_as(value.dtype()) != value.dtype();
  if (is_narrow && to != DType::f32 && value.dtype() != DType::f32)
    return cast(cast(value, DType::f32), to);
  if (value.dtype() == DType::bf16)
    return bitcast(cast(bitcast(value, DType::u16), DType::u32) << 16, to);
  if (to == DType::bf16) {
    const Expr bits = bitcast(value, DType::u32);
    const Expr to_nearest_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    return bitcast(cast(select(is_nan(value), 0x7fc0, to_nearest_even), DType::u16), to);
  }
  if (is_float(value.dtype()) && !is_float(to) && to != DType::boolean)
    return float_to_integer(value, to);
  return retype(Op::convert, value, {to, value.lanes()});
}

Expr cast_whole(const Expr& value, DType to) {
  return value.dtype() == to ? value : retype(Op::convert, value, {to, value.lanes()});
}

Expr bitcast(const Expr& value, DType to) { return bitcast(value, {to, value.lanes()}); }
Expr bitcast(const Expr& value, Type to) { return retype(Op::bitcast, value, to); }

Expr call(std::string_view function, const Expr& a) { return apply(Op::call, {a}, function); }
Expr call(std::string_view function, const Expr& a, const Expr& b) {
  return apply(Op::call, {a, b}, function);
}

Expr splat(const Expr& scalar, int64_t lanes) {
  if (scalar.is_literal() || scalar.lanes() == lanes) return scalar;
  if (scalar.lanes() != 1)
    throw internal_error("a kernel mixes ", scalar.lanes(), " lanes with ", lanes);
  return retype(Op::splat, scalar, {scalar.dtype(), lanes});
}

Expr shuffle(const Expr& a, const Expr& b, std::vector<int32_t> lanes) {
  const auto [builder, type] = common({a, b});
  return builder->emit(
      {.op = Op::shuffle,
       .type = {type.dtype, static_cast<int64_t>(lanes.size())},
       .operands = {builder->materialize(a, type), builder->materialize(b, type), kNoRef},
       .lanes = std::move(lanes)});
}

Expr take_lanes(const Expr& vector, int64_t first, int64_t count) {
  if (count == vector.lanes()) return vector;
  std::vector<int32_t> lanes(count);
  std::iota(lanes.begin(), lanes.end(), first);
  return shuffle(vector, vector, std::move(lanes));
}

Expr join_lanes(const Expr& first, const Expr& second) {
  std::vector<int32_t> lanes(2 * first.lanes());
  std::iota(lanes.begin(), lanes.end(), 0);
  return shuffle(first, second, std::move(lanes));
}

Expr widen(const Expr& vector, int64_t lanes, const Expr& fill) {
  if (lanes == vector.lanes()) return vector;
  std::vector<int32_t> picked(lanes, static_cast<int32_t>(vector.lanes()));
  std::iota(picked.begin(), picked.begin() + vector.lanes(), 0);
  return shuffle(vector, fill, std::move(picked));
}

Expr fold_lanes(const Expr& vector, Combine combine) {
  Expr rest = vector;
  std::optional<Expr> odd_ones;
  while (rest.lanes() > 1) {
    const int64_t half = rest.lanes() / 2;
    if (rest.lanes() % 2 != 0) {
      const Expr last = take_lanes(rest, 2 * half, 1);
      odd_ones = odd_ones ? combine(*odd_ones, last) : last;
    }
    const Expr low = take_lanes(rest, 0, half);
    rest = combine(low, take_lanes(rest, half, half));
  }
  return odd_ones ? combine(rest, *odd_ones) : rest;
}

std::vector<Expr> interleave(const std::vector<Expr>& vectors) {
  const auto count = static_cast<int32_t>(vectors.size());
  const auto lanes = static_cast<int32_t>(vectors[0].lanes());
  std::vector<Expr> parts(count, vectors[0]);
  for (int32_t part = 0; part < count; ++part) {
    for (int32_t source = 1; source < count; ++source) {
      std::vector<int32_t> picked(lanes);
      for (int32_t lane = 0; lane < lanes; ++lane) {
        const int32_t cell = part * lanes + lane;
        picked[lane] = cell % count == source ? lanes + cell / count
                       : source == 1          ? cell / count
                                              : lane;
      }
      parts[part] = shuffle(parts[part], vectors[source], std::move(picked));
    }
  }
  return parts;
}

std::vector<Expr> transpose_square(std::vector<Expr> rows) {
  const auto side = static_cast<int32_t>(rows.size());
  // Each round swaps the off-diagonal quarters of all squares with a side of twice `step`.
  for (int32_t step = 1; step < side; step *= 2) {
    std::vector<int32_t> upper(side);
    std::vector<int32_t> lower(side);
    for (int32_t lane = 0; lane < side; ++lane) {
      upper[lane] = (lane & step) ? side + lane - step : lane;
      lower[lane] = upper[lane] + step;
    }
    for (int32_t row = 0; row < side; ++row) {
      if (row & step) continue;
      const Expr first = rows[row];
      rows[row] = shuffle(first, rows[row + step], upper);
      rows[row + step] = shuffle(first, rows[row + step], lower);
    }
  }
  return rows;
}

}  // namespace graft::kernelgen
