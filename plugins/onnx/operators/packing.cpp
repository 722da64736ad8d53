// Pack and Unpack. Both are changes of base along one axis: from codes to groups, from groups to
// runs of bits, and from those to words.
#include <bit>
#include <numeric>

#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

// How many digits of what radix make one number.
struct Base {
  int64_t radix;
  int64_t digits;

  Tensor powers(Builder& builder) const {
    Dims powers{1};
    while (std::ssize(powers) < digits) powers.push_back(powers.back() * radix);
    return builder.integers(powers);
  }

  // Along the last axis, the least significant digit first. Missing digits at the end are 0.
  Tensor join(Tensor x) const {
    const Integer length(x.extent(-1));
    const Integer numbers = Integer::ceil_div(length, digits);
    x = pad_axis(x, -1, 0, Integer::max((numbers * digits) - length, 0).extent(), 0);
    x = reshape(x, with_extent(x.shape(), -1, numbers.extent()) + Shape{digits});
    return squeeze(reduce("sum", x * powers(x.builder()), {-1}), -1);
  }

  Tensor split(Tensor x, const Integer& kept) const {
    const Tensor all = binary("rem", unsqueeze(x, -1) / powers(x.builder()), radix);
    return slice(reshape(all, with_extent(x.shape(), -1, x.extent(-1) * digits)), -1, 0,
                 kept.extent());
  }
};

struct PackedForm {
  Base codes_of_group;
  Base runs_of_group;
  Base runs_of_word;
};

PackedForm read_packed_form(Op& op, DType word) {
  require(word == DType::u8 || word == DType::u32, "words are ", word,
          ", and have to be u8 or u32");
  require(op.has("bits") != (op.has("radix") || op.has("group_size")),
          "it needs either bits, or radix and group_size");
  const int64_t bits = op.get_int("bits", 1);
  require(bits >= 1 && bits <= 8, "bits is ", bits);
  const Base codes = op.has("bits") ? Base{int64_t{1} << bits, 1}
                                    : Base{op.get_int("radix"), op.get_int("group_size")};
  require(codes.radix >= 2 && codes.radix <= 256 && codes.digits > 0, "radix is ", codes.radix,
          " and group_size ", codes.digits);
  int64_t groups = 1;
  for (int64_t digit = 0; digit < codes.digits; ++digit)
    require(!__builtin_mul_overflow(groups, codes.radix, &groups), "a group does not fit 63 bits");

  // A run is the most bits that never cross the end of a group or a word.
  const int64_t group_bits = std::bit_width(static_cast<uint64_t>(groups - 1));
  const int64_t run = std::gcd<int64_t>(group_bits, bit_width(word));
  const int64_t radix = int64_t{1} << run;
  return {codes, {radix, group_bits / run}, {radix, bit_width(word) / run}};
}

Tensor lower_pack(Op& op) {
  require(op.input(0).dtype() == DType::u8, "codes are ", op.input(0).dtype(), ", not u8");
  const int64_t axis = op.get_int("axis", -1);
  const DType word = op.get_dtype("output_type", DType::u8);
  const PackedForm form = read_packed_form(op, word);
  const Tensor groups =
      form.codes_of_group.join(cast(move_axis(op.input(0), axis, -1), DType::i64));
  const Tensor runs =
      form.runs_of_group.split(groups, Integer(groups.extent(-1)) * form.runs_of_group.digits);
  return move_axis(cast(form.runs_of_word.join(runs), word), -1, axis);
}

Tensor lower_unpack(Op& op) {
  const int64_t axis = op.get_int("axis", -1);
  const Tensor words = move_axis(op.input(0), axis, -1);
  const PackedForm form = read_packed_form(op, words.dtype());
  const Shape counts = op.sizes(1);
  require(counts.size() == 1, "the count is ", counts, ", and has to be one number");
  const Integer count(counts[0]);
  const Integer run_count =
      Integer::ceil_div(count, form.codes_of_group.digits) * form.runs_of_group.digits;
  op.builder().require_equal(words.extent(-1),
                             Integer::ceil_div(run_count, form.runs_of_word.digits).extent(),
                             "the words do not fit the count");
  const Tensor runs = form.runs_of_word.split(cast(words, DType::i64), run_count);
  const Tensor codes = form.codes_of_group.split(form.runs_of_group.join(runs), count);
  return move_axis(cast(codes, DType::u8), -1, axis);
}

}  // namespace

Operators packing_operators() { return {{"Pack", 29, lower_pack}, {"Unpack", 29, lower_unpack}}; }

}  // namespace graft::onnx
