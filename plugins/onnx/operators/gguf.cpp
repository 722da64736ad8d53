// DequantizePacked: the block formats of GGUF files. Each tensor here has one row for each block.
#include <cmath>

#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

Tensor real(Tensor codes) { return cast(codes, DType::f32); }

Tensor in_runs(Tensor x, int64_t length) {
  return reshape(x, {x.extent(0), x.dim(1) / length, length});
}

// The fields of all blocks, by their offsets in bytes.
class Blocks {
 public:
  explicit Blocks(Tensor bytes) : bytes_(bytes) {}

  Tensor bytes(int64_t offset, int64_t count) const { return slice(bytes_, 1, offset, count); }
  Tensor signed_bytes(int64_t offset, int64_t count) const {
    return real(cast(bytes(offset, count), DType::i8));
  }
  Tensor half(int64_t offset) const { return real(number(offset, DType::u16, DType::f16)); }
  Tensor single(int64_t offset) const { return number(offset, DType::u32, DType::f32); }

  // `count` codes of `bits` each. Each run of bytes gives all its lowest codes first.
  Tensor codes(int64_t offset, int64_t count, int64_t bits, int64_t run) const {
    std::vector<double> shifts;
    for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
    const Tensor runs = unsqueeze(in_runs(bytes(offset, count * bits / 8), run), 2);
    const Tensor distances = bytes_.builder().constant(DType::u8, {8 / bits, 1}, shifts);
    return as_matrix(binary("shift_right", runs, distances) & ((1 << bits) - 1), 1);
  }

 private:
  Tensor number(int64_t offset, DType bits, DType dtype) const {
    Tensor word;
    for (int64_t byte = byte_width(bits); byte-- > 0;) {
      const Tensor next = cast(bytes(offset + byte, 1), bits);
      word = word ? (word * 256) | next : next;
    }
    return unary("bitcast", word, {{"to", dtype}});
  }

  Tensor bytes_;
};

// Each of `scales` and `minima` is for an equal share of the block's values.
Tensor scale_shares(Tensor values, Tensor scales, Tensor minima = {}) {
  const Tensor scaled = in_runs(values, values.dim(1) / scales.dim(1)) * unsqueeze(scales, 2);
  return as_matrix(minima ? scaled - unsqueeze(minima, 2) : scaled, 1);
}

Tensor look_up_codes(Tensor codes, const std::vector<double>& table) {
  return gather(codes.builder().constant(DType::f32, {std::ssize(table)}, table),
                cast(codes, DType::i32), 0);
}

Tensor nonlinear(Tensor codes) {
  return look_up_codes(codes,
                       {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
}

// Twice the values of float4e2m1, so the scales of those formats are halved.
Tensor doubled_fp4(Tensor codes) {
  return look_up_codes(codes, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12});
}

Tensor five_bits(const Blocks& b, int64_t offset) {
  return real(b.codes(offset + 4, 32, 4, 16) + 16 * b.codes(offset, 32, 1, 1));
}

Tensor decode_q2_k(const Blocks& b) {
  const Tensor pairs = b.bytes(0, 16);
  return scale_shares(real(b.codes(16, 256, 2, 32)), b.half(80) * real(pairs & 15),
                      b.half(82) * real(pairs / 16));
}

Tensor decode_q3_k(const Blocks& b) {
  const Tensor scales = real(b.codes(96, 16, 4, 8) + 16 * b.codes(104, 16, 2, 4)) - 32;
  return scale_shares(real(b.codes(32, 256, 2, 32) + 4 * b.codes(0, 256, 1, 32)) - 4,
                      b.half(108) * scales);
}

// Q4_K and Q5_K hold eight scales and eight minima of six bits in twelve bytes.
Tensor with_six_bit_scales(const Blocks& b, Tensor codes) {
  const auto eight = [](Tensor first_four, Tensor low_bits_of_rest) {
    return real(join({first_four & 63, low_bits_of_rest + 16 * (first_four / 64)}, 1));
  };
  const Tensor shared = b.bytes(12, 4);
  return scale_shares(real(codes), b.half(0) * eight(b.bytes(4, 4), shared & 15),
                      b.half(2) * eight(b.bytes(8, 4), shared / 16));
}

Tensor decode_q6_k(const Blocks& b) {
  return scale_shares(real(b.codes(0, 256, 4, 64) + 16 * b.codes(128, 256, 2, 32)) - 32,
                      b.half(208) * b.signed_bytes(192, 16));
}

Tensor decode_iq4_xs(const Blocks& b) {
  const Tensor scales = real(b.codes(4, 8, 4, 1) + 16 * b.codes(2, 8, 2, 1)) - 32;
  return scale_shares(nonlinear(b.codes(8, 256, 4, 16)), b.half(0) * scales);
}

// A byte is a fraction in base 3. Multiplying, with its wrap, brings each digit to the front.
Tensor decode_tq1_0(const Blocks& b) {
  Tensors digits;
  for (const auto [offset, count, each] : {std::array{0, 32, 5}, {32, 16, 5}, {48, 4, 4}}) {
    for (int digit = 0, power = 1; digit < each; ++digit, power *= 3)
      digits.push_back(b.bytes(offset, count) * power);
  }
  return b.half(52) * (floor(real(join(digits, 1)) * (3.0 / 256)) - 1);
}

Tensor decode_mxfp4(const Blocks& b) {
  std::vector<double> scales(256);
  for (int exponent = 0; exponent < 256; ++exponent)
    scales[exponent] = std::ldexp(1, exponent - 128);
  return look_up_codes(b.bytes(0, 1), scales) * doubled_fp4(b.codes(1, 32, 4, 16));
}

// The scales are float8e4m3fn without the sign, and its NaN counts as 0.
Tensor decode_nvfp4(const Blocks& b) {
  std::vector<double> scales(256);
  for (int byte = 0; byte < 256; ++byte) {
    const int exponent = (byte / 8) % 16;
    scales[byte] = std::ldexp((byte % 8) + (exponent > 0 ? 8 : 0), std::max(exponent, 1) - 11);
  }
  scales[127] = 0;
  return scale_shares(doubled_fp4(b.codes(4, 64, 4, 8)), look_up_codes(b.bytes(0, 4), scales));
}

struct BlockFormat {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Tensor (*decode)(const Blocks&);
};

constexpr BlockFormat kBlockFormats[] = {
    {"gguf:q1_0", 128, 18,
     [](const Blocks& b) { return b.half(0) * (2 * real(b.codes(2, 128, 1, 1)) - 1); }},
    {"gguf:q2_0", 64, 18,
     [](const Blocks& b) { return b.half(0) * (real(b.codes(2, 64, 2, 1)) - 1); }},
    {"gguf:q4_0", 32, 18,
     [](const Blocks& b) { return b.half(0) * (real(b.codes(2, 32, 4, 16)) - 8); }},
    {"gguf:q4_1", 32, 20,
     [](const Blocks& b) { return b.half(0) * real(b.codes(4, 32, 4, 16)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](const Blocks& b) { return b.half(0) * (five_bits(b, 2) - 16); }},
    {"gguf:q5_1", 32, 24, [](const Blocks& b) { return b.half(0) * five_bits(b, 4) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](const Blocks& b) { return b.half(0) * b.signed_bytes(2, 32); }},
    {"gguf:q8_1", 32, 36, [](const Blocks& b) { return b.half(0) * b.signed_bytes(4, 32); }},
    {"gguf:q2_k", 256, 84, decode_q2_k},
    {"gguf:q3_k", 256, 110, decode_q3_k},
    {"gguf:q4_k", 256, 144,
     [](const Blocks& b) { return with_six_bit_scales(b, b.codes(16, 256, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](const Blocks& b) {
       return with_six_bit_scales(b, b.codes(48, 256, 4, 32) + 16 * b.codes(16, 256, 1, 32));
     }},
    {"gguf:q6_k", 256, 210, decode_q6_k},
    {"gguf:q8_k", 256, 292, [](const Blocks& b) { return b.single(0) * b.signed_bytes(4, 256); }},
    {"gguf:iq4_nl", 32, 18,
     [](const Blocks& b) { return b.half(0) * nonlinear(b.codes(2, 32, 4, 16)); }},
    {"gguf:iq4_xs", 256, 136, decode_iq4_xs},
    {"gguf:tq1_0", 256, 54, decode_tq1_0},
    {"gguf:tq2_0", 256, 66,
     [](const Blocks& b) { return b.half(64) * (real(b.codes(0, 256, 2, 32)) - 1); }},
    {"gguf:mxfp4", 32, 17, decode_mxfp4},
    {"gguf:nvfp4", 64, 36, decode_nvfp4},
};

Tensor lower_dequantize_packed(Op& op) {
  const std::string name = op.get_string("format");
  const auto* format = std::ranges::find(kBlockFormats, name, &BlockFormat::name);
  if (format == std::end(kBlockFormats))
    throw unsupported("the format '", name, "' is not supported");
  const Shape shape = to_shape(op.get_ints("shape"));
  require(!shape.empty() && shape.back().number() % format->elements == 0, "the shape ", shape,
          " does not end in whole blocks of ", format->elements);
  const Extent count = product(shape).number() / format->elements;
  require(op.input(0).dtype() == DType::u8, "the payload is ", op.input(0).dtype(), ", not u8");
  const Tensor payload = conform(op.input(0), {count * format->bytes});
  const Tensor values = format->decode(Blocks(reshape(payload, {count, format->bytes})));
  return cast(reshape(values, shape), op.get_dtype("output_dtype", DType::f32));
}

}  // namespace

Operators gguf_operators() {
  return {
      {"DequantizePacked", 29, lower_dequantize_packed, "Not the `iq1`, `iq2` and `iq3` formats"}};
}

}  // namespace graft::onnx
