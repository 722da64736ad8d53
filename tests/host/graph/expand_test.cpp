// `reference` computes composites from their formulas, so it is an oracle for their expansions.
#include <map>

#include "graph/schema.hpp"
#include "sample.hpp"
#include "support/compare.hpp"
#include "support/run.hpp"

namespace graft::test {
namespace {

// T stands for the element type.
constexpr std::string_view kOperands = R"(
  input %x: T[2, 3, 4]
  input %row: T[4]
  input %square: T[3, 3]
  input %bytes: i8[2, 3, 4]
  const %a: T[3] = [0.5, 2, 300]
  const %b: T[3] = [-1, 0, 1]
  const %step: T[3, 1] = [0.25, 0.001, 3]
  const %zero_point: i8[] = [-3]
  const %large: T[] = [1000]
  %wide = mul(%x, %large))";

const std::map<std::string_view, std::vector<std::string_view>>& calls() {
  static const std::map<std::string_view, std::vector<std::string_view>> table{
      {"extent", {"() {value = [5]}"}},
      {"relu", {"(%x)", "(%bytes)"}},
      {"clip", {"(%x) {min = -0.3, max = 0.1}", "(%x) {min = -inf, max = 0}"}},
      {"leaky_relu", {"(%x) {alpha = -2}"}},
      {"sigmoid", {"(%x)", "(%wide)"}},
      {"silu", {"(%x)", "(%wide)"}},
      {"hard_sigmoid", {"(%x) {alpha = 2, beta = 0.25}"}},
      {"hard_swish", {"(%x)", "(%wide)"}},
      {"gelu", {"(%x)", "(%x) {approximation = tanh}", "(%wide) {approximation = tanh}"}},
      {"softmax", {"(%x) {axis = 1}", "(%wide) {axis = 2}"}},
      {"log_softmax", {"(%x) {axis = 0}", "(%wide) {axis = 2}"}},
      {"batch_norm", {"(%x, %b, %a, %b, %a) {epsilon = 0.1}"}},
      {"layer_norm", {"(%wide, %row, %step) {axis = 1, epsilon = 0.1}"}},
      {"rms_norm", {"(%wide, %row) {axis = 2, epsilon = 0.1}"}},
      {"attention", {"(%x, %x, %wide) {scale = 0.5}", "(%x, %x, %x, %square) {scale = 2}"}},
      {"quantize", {"(%x, %step, %zero_point)"}},
      {"dequantize", {"(%bytes, %step, %zero_point)"}},
  };
  return table;
}

void check_expansion(std::string_view op, std::string_view call, DType dtype, double tolerance) {
  std::string text;
  for (const char c : kOperands) text += c == 'T' ? concat(dtype) : concat(c);
  Sample sample(concat(text, "\n%y = ", op, call, " from \"origin\" output y = %y"));
  const embed::Model whole = compile_graph(sample.graph.to_text());
  sample.graph.expand(sample.first(op));
  for (const Node node : sample.graph.nodes()) EXPECT_FALSE(node.is_composite());
  EXPECT_THAT(sample.output().producer().sources(), testing::ElementsAre("origin"));
  const embed::Model expanded = compile_graph(sample.graph.to_text());

  Tensors inputs = random_inputs(whole);
  for (const double special : {0.0, HUGE_VAL, -HUGE_VAL, double{NAN}}) {
    inputs[0].set(0, special);
    EXPECT_TRUE(
        is_close(run_model(expanded, inputs), run_model(whole, inputs), {.of_scale = tolerance}))
        << op << call << " in " << to_string(dtype) << " with " << special;
  }
}

TEST(Expansions, ComputeWhatEveryCompositeDoes) {
  for (const host::Schema& schema : host::all_schemas()) {
    if (!schema.is_composite) continue;
    for (const std::string_view call : calls().at(schema.name)) {
      check_expansion(schema.name, call, DType::f64, 1e-14);
      check_expansion(schema.name, call, DType::f32, 1e-6);
      // Squares of %wide overflow this type, unless the steps are computed in f32.
      check_expansion(schema.name, call, DType::f16, 1e-3);
    }
  }
}

}  // namespace
}  // namespace graft::test
