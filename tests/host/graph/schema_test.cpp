#include "sample.hpp"
#include "support/run.hpp"

namespace graft::test {
namespace {

// The type of `op` on inputs of those types, or the message that refuses it.
struct Case {
  std::string_view op;
  std::vector<std::string_view> inputs;
  std::string_view attributes;
  std::string_view result;
};

std::string infer(const Case& one) {
  std::string text = "symbol n: 1..8 symbol h: 7..64\n";
  std::string operands;
  for (size_t i = 0; i < one.inputs.size(); ++i) {
    text += concat("input %", i, ": ", one.inputs[i], '\n');
    operands += concat(i ? ", %" : "%", i);
  }
  const host::Graph graph = parse(concat(text, one.op == "top_k" ? "%best, " : "", "%y = ", one.op,
                                         '(', operands, ") {", one.attributes, "} output y = %y"));
  return graph.extents().to_text(graph.type(graph.outputs()[0]));
}

// clang-format off
TEST(Schemas, InferTypes) {
  const std::vector<Case> cases{
      {"add", {"i8[n, 1, 0]", "i8[3, 1]"}, "", "i8[n, 3, 0]"},
      {"less", {"f16[]", "f16[2]"}, "", "bool[2]"},
      {"select", {"bool[2, 1]", "u8[3]", "u8[]"}, "", "u8[2, 3]"},
      {"bitcast", {"f32[2]"}, "to = u32", "u32[2]"},
      {"wrap_index", {"i32[2]"}, "extent = [n]", "i64[2]"},
      {"reshape", {"f32[n, h, 6]"}, "shape = [2 * h, 3 * n]", "f32[2 * h, 3 * n]"},
      {"transpose", {"f32[2, 3, 4]"}, "perm = [2, 0, 1]", "f32[4, 2, 3]"},
      {"slice", {"f32[5]"}, "starts = [4], shape = [3], steps = [-2]", "f32[3]"},
      {"slice", {"f32[5]"}, "starts = [5], shape = [0]", "f32[0]"},
      {"pad", {"f32[n]", "f32[]"}, "before = [1], after = [n]", "f32[2 * n + 1]"},
      {"concat", {"f32[2, n]", "f32[2, 0]", "f32[2, 3]"}, "axis = 1", "f32[2, n + 3]"},
      {"gather", {"f32[2, 3, 4]", "i32[5, 6]"}, "axis = 1", "f32[2, 5, 6, 4]"},
      {"scatter", {"f32[4, 2]", "i64[3]", "f32[3, 2]"}, "", "f32[4, 2]"},
      {"reduce", {"f32[2, 3, 4]"}, "kind = mean, axes = [0, 2]", "f32[1, 3, 1]"},
      {"top_k", {"f32[2, 5]"}, "axis = 1, k = 3", "i64[2, 3]"},
      {"matmul", {"f32[5, 1, 2, 3]", "f32[n, 3, 4]", "f32[4]"}, "", "f32[5, n, 2, 4]"},
      {"conv", {"f32[n, 4, h, 9]", "f32[6, 2, 3, 3]"},
       "groups = 2, strides = [2, 1], dilations = [1, 2], pads_before = [1, 0], pads_after = [1, 1]",
       "f32[n, 6, (h + 1) / 2, 6]"},
      {"conv_transpose", {"f32[1, 4, h]", "f32[4, 3, 3]", "f32[6]"},
       "groups = 2, strides = [2], pads_before = [1], pads_after = [-1]", "f32[1, 6, 2 * h + 1]"},
      {"pool", {"u8[1, 2, 7]"}, "kind = max, window = [2], strides = [2]", "u8[1, 2, 3]"},
      {"attention", {"f32[n, 3, 4]", "f32[n, h, 4]", "f32[n, h, 2]", "f32[h]"}, "scale = 1", "f32[n, 3, 2]"},
      {"quantize", {"f32[2]", "f32[]", "u16[]"}, "", "u16[2]"},
      {"dequantize", {"i32[2]", "f16[]", "i32[]"}, "", "f16[2]"},
  };
  for (const Case& one : cases) EXPECT_EQ(infer(one), one.result) << one.op;
}

TEST(Schemas, NameWhatIsWrong) {
  const std::vector<Case> cases{
      {"frobnicate", {}, "", "unknown op 'frobnicate'"},
      {"matmul", {"f32[1, 1]"}, "", "matmul takes 2 or 3 inputs, not 1"},
      {"exp", {"i32[]"}, "", "exp takes floats, not i32"},
      {"exp", {"f32[]"}, "axis = 1", "exp has no attribute 'axis'"},
      {"softmax", {"f32[2]"}, "", "'axis' of softmax is missing"},
      {"softmax", {"f32[2]"}, "axis = 0, axis = 0", "'axis' of softmax is given twice"},
      {"softmax", {"f32[2]"}, "axis = -1", "a tensor of rank 1 has no axis -1"},
      {"scan", {"f32[2]"}, "kind = max, axis = 0", "'kind' of scan is 'max', not one of [sum, prod]"},
      {"add", {"f32[]", "f64[]"}, "", "add cannot mix f32 and f64"},
      {"add", {"f32[n]", "f32[3]"}, "", "shapes [n] and [3] do not broadcast"},
      {"bitcast", {"f32[]"}, "to = i64", "the bits of f32 cannot be read as i64"},
      {"reshape", {"f32[6]"}, "shape = [4]", "shape [6] cannot be reshaped to [4]"},
      {"reshape", {"f32[0]"}, "shape = [4294967296, 4294967296]", "does not fit 64 bits"},
      {"transpose", {"f32[2, 3]"}, "perm = [1, 1]", "[1, 1] is no permutation"},
      {"broadcast", {"f32[2]"}, "shape = [1]", "shape [2] does not broadcast to [1]"},
      {"slice", {"f32[5]"}, "starts = [1], shape = [3], steps = [2]", "leaves axis 0 of shape [5]"},
      {"slice", {"f32[5]"}, "starts = [1], shape = [3], steps = [-1]", "leaves axis 0 of shape [5]"},
      {"slice", {"f32[n]"}, "starts = [1], shape = [n]", "leaves axis 0 of shape [n]"},
      {"pad", {"f32[2]", "f32[1]"}, "before = [0], after = [0]", "value of pad has shape [1], not []"},
      {"concat", {"f32[2, 3]", "f32[2]"}, "axis = 1", "cannot be joined along axis 1"},
      {"gather", {"f32[2]", "u8[]"}, "", "indices are i32 or i64, not u8"},
      {"scatter", {"f32[4, 2]", "i64[3]", "f32[3]"}, "", "has shape [3], not [3, 2]"},
      {"reduce", {"f32[2, 3]"}, "kind = sum, axes = [1, 0]", "the axes [1, 0] do not ascend"},
      {"reduce", {"i32[2]"}, "kind = mean, axes = [0]", "a mean takes floats"},
      {"top_k", {"f32[n]"}, "axis = 0, k = 9", "has no top 9"},
      {"matmul", {"f32[2, 3]", "f32[3]"}, "", "cannot be multiplied as matrices"},
      {"conv", {"f32[1, 64, 8]", "f32[3, 21, 1]"}, "groups = 3", "group 3 does not divide 64 channels"},
      {"conv", {"f32[1, 4, 8]", "f32[3, 2, 1]"}, "", "take 2 channels, but the input has 4"},
      {"conv", {"f32[1, 1, 2]", "f32[1, 1, 3]"}, "", "a window of 3 cells does not fit the 2 cells"},
      {"conv", {"f32[1, 1, 2]", "f32[1, 1, 1]"}, "strides = [0]", "the strides [0] are not positive"},
      {"conv", {"f32[1, 1, 2]", "f32[1, 1, 1]"}, "strides = [1, 1]", "has length 2, not 1"},
      {"batch_norm", {"f32[1, 2]", "f32[2]", "f32[2]", "f32[3]", "f32[2]"}, "epsilon = 0",
       "the mean of batch_norm has shape [3], not [2]"},
      {"attention", {"f32[2, 3, 4]", "f32[1, 5, 4]", "f32[2, 5, 4]"}, "scale = 1",
       "the key of attention has shape [1, 5, 4], not [2, 5, 4]"},
  };
  for (const Case& one : cases)
    EXPECT_THAT(error_of([&] { infer(one); }), Is(GRAFT_INVALID_INPUT, one.result));
}

TEST(Schemas, CallWhatIsPastALimitUnsupported) {
  const std::string deep = concat("f32", Dims(host::kMaxRank + 1, 1));
  const std::vector<Case> cases{
      {"neg", {deep}, "", "rank 33 is past the limit of 32"},
      {"mul", {"f32[1000000, 1]", "f32[1000000]"}, "", "past the limit of 1024 GiB"},
      {"neg", {"f32[0, 4294967296, 4294967296]"}, "", "past the limit of 1024 GiB"},
      {"pool", {"f32[1, 1, 2]"}, "kind = max, window = [1], pads_after = [9223372036854775807]",
       "'pads_after' of pool is past the limit"},
      {"pool", {"f32[1, 1, 1, 1, 1, 1]"}, "kind = max, window = [1, 1, 1, 1]", "1 to 3 spatial axes"},
  };
  for (const Case& one : cases)
    EXPECT_THAT(error_of([&] { infer(one); }), Is(GRAFT_UNSUPPORTED, one.result));
}
// clang-format on

}  // namespace
}  // namespace graft::test
