// Models that are valid but unsupported, malformed, or past a limit.
#include <gmock/gmock.h>

#include "plugins/onnx/models.hpp"

namespace graft::test {
namespace {

using testing::HasSubstr;

struct Refusal {
  std::string name;
  graft_code code;
  std::string body;  // Its input is f32[1, 2, 4].
  std::string message;
  int opset = 21;

  friend void PrintTo(const Refusal& refusal, std::ostream* stream) { *stream << refusal.name; }
};

std::string function(std::string_view name, std::string_view nodes) {
  return concat(R"(<domain: "local", opset_import: ["": 21]>)", name, " (x) => (r) {", nodes, "}");
}

// Each function calls the next twice, so the last is inlined 2^25 times.
std::string doubling_functions() {
  constexpr int kDepth = 25;
  std::string body = "{ y = local.F0(a) }";
  for (int i = 0; i < kDepth; ++i)
    body += function(concat('F', i), concat("t = local.F", i + 1, "(x) r = local.F", i + 1, "(t)"));
  return body + function(concat('F', kDepth), "r = Identity(x)");
}

std::vector<Refusal> unsupported_models() {
  constexpr graft_code kCode = GRAFT_UNSUPPORTED;
  return {
      {"AllOperatorsAtOnce", kCode,
       "{ t = ImageDecoder(a) u = ImageDecoder(t) v = local.F(u) y = StringConcat(v, v) }" +
           function("F", "r = acme.Magic(x)"),
       "unsupported operators: ImageDecoder (2 nodes, first 't': it decodes files), "
       "StringConcat (1 node, 'y': it works on text), acme.Magic (1 node, 'r')"},
      {"AnOperatorInTheBranchTaken", kCode,
       R"(<int64 one = {1}> { yes = Equal(one, one)
            y = If <then_branch = g () => (float r) { r = ImageDecoder(a) },
                    else_branch = h () => (float a) {}> (yes) })",
       "ImageDecoder (1 node, 'r'"},
      {"AnOlderDefinition", kCode, "{ y = Relu(a) }", "from opset 6", 5},
      {"AnUnknownAttribute", kCode, "{ y = Relu <leak = 0.5> (a) }",
       "node 'y' (Relu): the attribute 'leak' is not supported"},
      {"AnAttributeThatBecameAnInput", kCode, "{ y = ReduceSum <axes = [0]> (a) }", "'axes'"},
      {"AnUnknownChoice", kCode, R"({ y = Gelu <approximate = "cubic"> (a) })", "'cubic'"},
      {"AnUnknownInput", kCode, "{ y = Relu(a, a) }", "input 1"},
      {"AComplexNumber", kCode, "{ y = Cast <to = 14> (a) }", "complex64"},
      {"RandomDropout", kCode, "<int64 one = {1}> { on = Equal(one, one) y = Dropout(a, _, on) }",
       "for training"},
      {"ARecursiveFunction", kCode, "{ y = local.F(a) }" + function("F", "r = local.F(x)"),
       "nest past the limit"},
      {"ExponentialInlining", kCode, doubling_functions(), "would pass the limit"},
      {"AHugeResize", kCode, "<float[3] s = {1, 1, 1000000000.0}> { y = Resize(a, _, s) }",
       "past the limit"},
  };
}

std::vector<Refusal> malformed_models() {
  constexpr graft_code kCode = GRAFT_INVALID_INPUT;
  return {
      {"TheBranchOfAnotherRankThanTheOutput", kCode,
       R"({ sum = ReduceSum <keepdims = 0> (a) no = Less(sum, sum)
            y = If <then_branch = g () => (float r) { r = Flatten(a) },
                    else_branch = h () => (float a) {}> (no) })",
       "f32[1, 8] or f32[1, 2, 4]"},
      {"ACycle", kCode, "{ t = Neg(y) y = Neg(t) }", "depends on its own output"},
      {"AnUndefinedName", kCode, "{ y = Neg(ghost) }", "nothing in the model is named 'ghost'"},
      {"ANameDefinedTwice", kCode, "{ y = Neg(a) y = Abs(a) }", "'y' is defined twice"},
      {"AMissingInput", kCode, "{ y = Add(a) }", "node 'y' (Add): input 1 is missing"},
      {"AMissingAttribute", kCode, "{ y = Concat(a, a) }", "'axis' is missing"},
      {"AnAttributeOfTheWrongType", kCode, "{ y = Softmax <axis = 1.0> (a) }", "wrong type"},
      {"AnAxisOutOfRange", kCode, "{ y = Softmax <axis = 3> (a) }", "has no axis 3"},
      {"AZeroStride", kCode, "{ y = MaxPool <kernel_shape = [2], strides = [0]> (a) }", "strides"},
      {"AShapeThatDoesNotFit", kCode, "<int64[2] s = {3, -1}> { y = Reshape(a, s) }", "[3, -1]"},
      {"AConstantIndexOutOfRange", kCode, "<int64 i = {1}> { y = Gather(a, i) }", "out of range"},
      {"TooFewElements", kCode, "<float[1000000000000] w = {1}> { y = Identity(w) }",
       "initializer 'w': 1 elements do not fit"},
  };
}

class OnnxRefuses : public testing::TestWithParam<Refusal> {};

TEST_P(OnnxRefuses, AndNamesTheCause) {
  const Tensors inputs{counting({1, 2, 4})};
  const auto model = make_model(GetParam().body, inputs, GetParam().opset);
  const Error error = error_of([&] { run_onnx(model, inputs); });
  EXPECT_EQ(error.code(), GetParam().code);
  EXPECT_THAT(error.what(), HasSubstr(GetParam().message));
}

INSTANTIATE_TEST_SUITE_P(Unsupported, OnnxRefuses, testing::ValuesIn(unsupported_models()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Malformed, OnnxRefuses, testing::ValuesIn(malformed_models()),
                         testing::PrintToStringParamName());

TEST(OnnxFile, IsInvalidWhereverItIsTruncated) {
  const std::string content =
      make_model("<float[2] w = {1, 2}> { y = Add(a, w) }", {counting({2})}).SerializeAsString();
  for (size_t length = 0; length < content.size(); ++length) {
    EXPECT_EQ(error_of([&] { compile_graph(content.substr(0, length)); }).code(),
              GRAFT_INVALID_INPUT)
        << "at " << length << " bytes";
  }
}

}  // namespace
}  // namespace graft::test
