// Each row of the pattern table: what it makes of nodes that fit, and of nodes that do not.
#include <nlohmann/json.hpp>

#include "targets/clml/fixture.hpp"

namespace graft::test {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

// In both graphs the result is %y.
struct Row {
  std::string type;
  std::string fitting;
  std::string tensors;  // A constant is {"shape", "offset"}, and any other just its shape.
  std::string op;       // Without its type, and its output, which is the last tensor.
  std::string unfit;
  std::string demand;
  int level = 0;

  friend std::ostream& operator<<(std::ostream& stream, const Row& row) {
    return stream << row.type;
  }
};

std::string image() { return input("x", {1, 2, 5, 6}); }
constexpr const char* kZero = "const %zero: f32[] = [0]\n";

Row convolution() {
  return {"conv2d",
          image() + kZero + constant("w", {3, 2, 3, 2}) + constant("b", {3, 1, 1}) + R"(
            %p = pad(%x, %zero) {before = [0, 0, 1, 0], after = [0, 0, 0, 2]} from "pad"
            %c = conv(%p, %w) {strides = [2, 1], pads_before = [1, 1]} from "conv"
            %a = add(%b, %c)
          )" + norm("n", "a", 3) +
              R"(%y = relu(%n) from "relu")",
          R"([[1, 2, 5, 6], {"shape": [3, 1, 1], "offset": 0}, {"shape": [3], "offset": 64},
              {"shape": [3], "offset": 128}, {"shape": [3], "offset": 192},
              {"shape": [3], "offset": 256}, {"shape": [3, 2, 3, 2], "offset": 320}, [1, 3, 3, 8]])",
          R"({"inputs": [0], "sources": "pad, conv, relu",
              "attributes": {"strides": [2, 1], "dilations": [1, 1], "groups": [1],
                             "pads_before": [2, 1], "pads_after": [0, 2],
                             "epsilon": [0.125], "clamp": [0, "inf"]},
              "parameters": {"bias": 1, "mean": 2, "scale": 3, "shift": 4, "variance": 5,
                             "weights": 6}})",
          image() + input("w", {3, 2, 1, 1}) + "%y = conv(%x, %w)",
          "constant parameters"};
}

Row depthwise_convolution() {
  return {"depthwise_conv2d",
          image() + constant("w", {4, 1, 2, 2}) + constant("b", {4}) + R"(
            %c = conv(%x, %w, %b) {groups = 2, dilations = [1, 2]}
            %y = clip(%c) {min = -0.5, max = 1})",
          R"([[1, 2, 5, 6], {"shape": [4], "offset": 0}, {"shape": [4, 1, 2, 2], "offset": 64},
              [1, 4, 4, 4]])",
          R"({"inputs": [0], "parameters": {"bias": 1, "weights": 2},
              "attributes": {"strides": [1, 1], "dilations": [1, 2], "groups": [2],
                             "pads_before": [0, 0], "pads_after": [0, 0], "clamp": [-0.5, 1]}})",
          input("x", {1, 2, 9}) + constant("w", {2, 1, 3}) + "%y = conv(%x, %w) {groups = 2}",
          "two spatial axes"};
}

Row transposed_convolution() {
  return {"conv2d_transpose",
          image() + kZero + constant("w", {2, 3, 2, 3}) + R"(
            %p = pad(%x, %zero) {before = [0, 0, 1, 0], after = [0, 0, 0, 1]}
            %c = conv_transpose(%p, %w) {strides = [2, 2], pads_before = [0, 1]}
            %y = relu(%c))",
          R"([[1, 2, 5, 6], {"shape": [2, 3, 2, 3], "offset": 0}, [1, 3, 12, 14]])",
          R"({"inputs": [0], "parameters": {"weights": 1},
              "attributes": {"strides": [2, 2], "dilations": [1, 1], "groups": [1],
                             "pads_before": [-2, 1], "pads_after": [0, -2], "clamp": [0, "inf"]}})",
          input("x", {1, 1, 1, 1}) + constant("w", {1, 1, 1, 1}) +
              "%y = conv_transpose(%x, %w) {strides = [2000000, 1]}",
          "strides, dilations and pads of at most 2^20"};
}

Row pool(const std::string& kind) {
  const std::string node = concat("%y = pool(%x) {kind = ", kind, ", ");
  return {
      kind + "_pool2d",
      image() + node + "window = [2, 3], strides = [2, 2], pads_after = [1, 1]}",
      "[[1, 2, 5, 6], [1, 2, 3, 3]]",
      R"({"inputs": [0], "attributes": {"window": [2, 3], "strides": [2, 2], "dilations": [1, 1],
                                            "pads_before": [0, 0], "pads_after": [1, 1]}})",
      image() + node + "window = [1, 1], strides = [9000, 9000], pads_after = [20000, 20000]}",
      "a padded input of at most 2^28 elements"};
}

Row global_pool(const std::string& type, std::string_view kind) {
  const std::string node = concat(image(), "%y = reduce(%x) {kind = ", kind, ", axes = ");
  return {type,
          node + "[2, 3]}",
          "[[1, 2, 5, 6], [1, 2, 1, 1]]",
          R"({"inputs": [0]})",
          node + "[1, 3]}",
          "axes 2 and 3 of 4"};
}

Row binary(const std::string& type, std::string_view op) {
  const std::string node = concat("%y = ", op, "(%x, %z)");
  return {type,
          image() + input("z", {2, 1, 6}) + node,
          "[[1, 2, 5, 6], [2, 1, 6], [1, 2, 5, 6]]",
          R"({"inputs": [0, 1]})",
          image() + input("z", {2, 1, 1, 1, 1}) + node,
          "a rank of at most 4"};
}

Row activation(const std::string& type, std::string_view node, std::string_view numbers = "[]") {
  return {type,
          concat(image(), "%y = ", node),
          "[[1, 2, 5, 6], [1, 2, 5, 6]]",
          concat(R"({"inputs": [0], "attributes": {")", type, "\": ", numbers, "}}"),
          concat("input %x: f16[3]\n%y = ", node),
          "f32 tensors",
          3};
}

Row attention() {
  const auto heads = [](int64_t width) {
    return input("q", {2, 3, width}) + input("k", {2, 5, width}) + input("v", {2, 5, 6}) +
           input("m", {5}) + "%y = attention(%q, %k, %v, %m) {scale = 0.5}";
  };
  return {"attention",
          heads(4),
          "[[2, 3, 4], [2, 5, 4], [2, 5, 6], [5], [2, 3, 6]]",
          R"({"inputs": [0, 1, 2, 3], "attributes": {"scale": [0.5]}})",
          heads(257),
          "heads of at most 256 elements",
          3};
}

std::vector<Row> rows() {
  const std::string same_shape = "[[1, 2, 5, 6], [1, 2, 5, 6]]";
  return {
      convolution(),
      depthwise_convolution(),
      transposed_convolution(),
      {"dense",
       image() + constant("w", {6, 3}) + constant("b", {3}) +
           "%m = matmul(%x, %w)\n%a = add(%m, %b)\n%y = relu(%a)",
       R"([[1, 2, 5, 6], {"shape": [3], "offset": 0}, {"shape": [6, 3], "offset": 64}, [1, 2, 5, 3]])",
       R"({"inputs": [0], "attributes": {"clamp": [0, "inf"]}, "parameters": {"bias": 1, "weights": 2}})",
       image() + constant("w", {2, 6, 3}) + "%y = matmul(%x, %w)", "weights of rank 2"},
      {"batch_norm", image() + norm("y", "x", 5, 2),
       R"([[1, 2, 5, 6], {"shape": [5], "offset": 0}, {"shape": [5], "offset": 64},
           {"shape": [5], "offset": 128}, {"shape": [5], "offset": 192}, [1, 2, 5, 6]])",
       R"({"inputs": [0], "attributes": {"axis": [2], "epsilon": [0.125]},
           "parameters": {"mean": 1, "scale": 2, "shift": 3, "variance": 4}})",
       image() + input("v", {2}) + "%y = batch_norm(%x, %v, %v, %v, %v) {epsilon = 1}",
       "constant parameters"},
      pool("max"),
      pool("average"),
      global_pool("global_max_pool2d", "max"),
      global_pool("global_average_pool2d", "mean"),
      binary("add", "add"),
      binary("subtract", "sub"),
      binary("multiply", "mul"),
      binary("divide", "div"),
      binary("minimum", "min"),
      binary("maximum", "max"),
      {"softmax", image() + "%y = softmax(%x) {axis = 3}", same_shape,
       R"({"inputs": [0], "attributes": {"axis": [3]}})", image() + "%y = softmax(%x) {axis = 1}",
       "the last axis that is longer than 1"},
      {"relu", image() + "%y = relu(%x)", same_shape, R"({"inputs": [0]})",
       "input %x: i32[3]\n%y = relu(%x)", "f32 tensors"},
      {"clip", image() + "%y = clip(%x) {min = -inf, max = 0.25}", same_shape,
       R"({"inputs": [0], "attributes": {"clamp": ["-inf", 0.25]}})",
       "input %x: f16[3]\n%y = clip(%x) {min = 0, max = 1}", "f32 tensors"},
      activation("sigmoid", "sigmoid(%x)"),
      activation("silu", "silu(%x)"),
      activation("hard_sigmoid", "hard_sigmoid(%x) {alpha = 2, beta = 0.25}", "[2, 0.25]"),
      activation("hard_swish", "hard_swish(%x)"),
      activation("gelu", "gelu(%x)"),
      activation("gelu_tanh", "gelu(%x) {approximation = tanh}"),
      activation("tanh", "tanh(%x)"),
      attention(),
      {"layer_norm",
       image() + constant("s", {6}) + constant("b", {6}) +
           "%y = layer_norm(%x, %s, %b) {axis = 3, epsilon = 0.125}",
       R"([[1, 2, 5, 6], {"shape": [6], "offset": 0}, {"shape": [6], "offset": 64}, [1, 2, 5, 6]])",
       R"({"inputs": [0], "attributes": {"epsilon": [0.125]}, "parameters": {"scale": 1, "shift": 2}})",
       image() + constant("s", {6}) + "%y = layer_norm(%x, %s, %s) {axis = 2, epsilon = 0.125}",
       "the last axis alone"},
      {"transpose", image() + "%y = transpose(%x) {perm = [3, 0, 2, 1]}",
       "[[1, 2, 5, 6], [6, 1, 5, 2]]", R"({"inputs": [0], "attributes": {"perm": [3, 0, 2, 1]}})",
       "input %x: i64[4, 2]\n%y = transpose(%x) {perm = [1, 0]}", "f32 tensors"},
      {"slice",
       image() +
           "%y = slice(%x) {starts = [0, 1, 1, 0], shape = [1, 1, 2, 3], steps = [1, 1, 3, 2]}",
       "[[1, 2, 5, 6], [1, 1, 2, 3]]",
       R"({"inputs": [0], "attributes": {"starts": [0, 1, 1, 0], "steps": [1, 1, 3, 2]}})",
       "input %x: f32[4]\n%y = slice(%x) {starts = [3], shape = [4], steps = [-1]}",
       "positive steps"},
      {"concat", image() + constant("c", {1, 2, 1, 6}) + "%y = concat(%x, %c, %x) {axis = 2}",
       R"([[1, 2, 5, 6], {"shape": [1, 2, 1, 6], "offset": 0}, [1, 2, 11, 6]])",
       R"({"inputs": [0, 1, 0], "attributes": {"axis": [2]}})",
       image() + input("e", {1, 2, 0, 6}) + "%y = concat(%x, %e) {axis = 2}",
       "tensors of 1 to 2^28 elements"},
      {"reshape", image() + "%y = reshape(%x) {shape = [10, 6]}", "[[1, 2, 5, 6], [10, 6]]",
       R"({"inputs": [0]})", "input %x: i64[4]\n%y = reshape(%x) {shape = [2, 2]}", "f32 tensors"},
  };
}

json expected_graph(const Row& row) {
  json tensors = json::parse(row.tensors);
  json inputs = json::array();
  for (size_t id = 0; id < tensors.size(); ++id) {
    if (!tensors[id].is_array()) continue;
    tensors[id] = {{"shape", tensors[id]}};
    if (id + 1 < tensors.size()) inputs.push_back(id);
  }
  json op = json::parse(row.op);
  op.update({{"type", row.type}, {"output", tensors.size() - 1}});
  return {{"inputs", inputs},
          {"outputs", {tensors.size() - 1}},
          {"tensors", tensors},
          {"operators", json::array({op})}};
}

class Table : public Adreno {
 protected:
  static std::string ending(const std::string& body) { return body + "\noutput y = %y\n"; }

  Lines reasons() const {
    Lines found;
    const json document = json::parse(report);
    for (const json& entry : document["declined"]) found.push_back(entry["reason"]);
    return found;
  }

  // Each operator's type, and the names of its parameters.
  Lines operators() const {
    Lines found;
    for (const std::string& dump : dumps) {
      const json graph = json::parse(dump);
      for (const json& op : graph["operators"]) {
        const json parameters = op.value("parameters", json::object());
        found.push_back(op["type"]);
        for (const auto& parameter : parameters.items()) found.back() += ' ' + parameter.key();
      }
    }
    return found;
  }
};

class EachRow : public Table, public testing::WithParamInterface<Row> {};

TEST_P(EachRow, BecomesOneOperatorThatComputesTheSame) {
  expect_right(ending(GetParam().fitting), {.opt_level = GetParam().level});
  ASSERT_EQ(dumps.size(), 1);
  EXPECT_EQ(json::parse(dumps[0]), expected_graph(GetParam()));
  EXPECT_FALSE(runs_on("opencl"));
}

TEST_P(EachRow, LeavesANodeThatBreaksAConstraintToOpenclAndSaysWhy) {
  compile(ending(GetParam().unfit), {.opt_level = GetParam().level});
  EXPECT_TRUE(runs_on("opencl"));
  EXPECT_FALSE(runs_on("clml"));
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr(GetParam().type + " needs " + GetParam().demand)));
}

INSTANTIATE_TEST_SUITE_P(Clml, EachRow, testing::ValuesIn(rows()),
                         testing::PrintToStringParamName());

std::string convolved() { return image() + constant("w", {3, 2, 2, 2}) + "%c = conv(%x, %w)\n"; }

TEST_F(Table, ThePipelineFoldsABatchNormAndThePatternTakesOneThatIsLeft) {
  const std::string body = ending(convolved() + norm("n", "c", 3) + "%y = relu(%n)");
  expect_right(body, {.opt_level = 3});
  EXPECT_THAT(operators(), ElementsAre("conv2d bias weights"));
  expect_right(body, {.opt_level = 3, .disabled_passes = {"fold-batch-norm"}});
  EXPECT_THAT(operators(), ElementsAre("conv2d mean scale shift variance weights"));
}

TEST_F(Table, EndsAChainAtAValueThatIsReadElsewhere) {
  expect_right(ending(convolved() + norm("n", "c", 3) + "%y = relu(%n)\noutput n = %n"));
  EXPECT_THAT(operators(), ElementsAre("conv2d mean scale shift variance weights", "relu"));
}

TEST_F(Table, TakesOnlyWhatRunsAlongTheChannelsAsABiasOrANorm) {
  expect_right(ending(convolved() + constant("b", {5}) + "%y = add(%c, %b)"));
  EXPECT_THAT(operators(), ElementsAre("conv2d weights", "add"));
  expect_right(ending(convolved() + norm("y", "c", 4, 2)));
  EXPECT_THAT(operators(), ElementsAre("conv2d weights", "batch_norm mean scale shift variance"));
}

TEST_F(Table, LeavesAPadThatTheOperatorWouldGetWrong) {
  const auto padded = [](std::string_view filler, std::string_view before, std::string_view op,
                         std::string_view weight) {
    return ending(concat(input("x", {1, 1, 2, 2}), "const %f: f32[] = [", filler,
                         "]\nconst %w: f32[1, 1, 1, 1] = [", weight,
                         "]\n%p = pad(%x, %f) {before = ", before,
                         ", after = [0, 0, 0, 0]}\n%y = ", op, "(%p, %w)"));
  };
  for (const std::string& body :
       {padded("1", "[0, 0, 1, 1]", "conv", "2"), padded("0", "[1, 0, 1, 1]", "conv", "2"),
        padded("0", "[0, 0, 1, 1]", "conv_transpose", "inf")}) {
    compile(body);
    EXPECT_THAT(reasons(), ElementsAre(HasSubstr("a pad is taken only as zeros"))) << body;
    EXPECT_EQ(operators().size(), 1);
  }
  // A convolution multiplies by its own padding too.
  expect_right(padded("0", "[0, 0, 1, 1]", "conv", "inf"));
  EXPECT_FALSE(runs_on("opencl"));
}

TEST_F(Table, LeavesACompositeWholeThoughItHasAllOfItsParts) {
  compile(ending(image() + "%y = silu(%x)"));
  EXPECT_FALSE(runs_on("clml"));
  EXPECT_THAT(reasons(), Contains(HasSubstr("silu needs level 3")));
  compile(ending(image() + "%y = leaky_relu(%x) {alpha = 0.5}"));
  EXPECT_FALSE(runs_on("clml"));
  EXPECT_THAT(reasons(), Contains(HasSubstr("the table has no row for leaky_relu")));
}

// Each `neg` is for the next backend.
std::string between_others(const std::string& nodes) {
  return concat(input("given", {1, 32, 12, 12}), "%x = neg(%given)\n", nodes,
                "\n%y = neg(%island)\noutput y = %y");
}

TEST_F(Table, LeavesAnIslandThatDoesNotPayForItsBorders) {
  const std::string light = between_others("%island = relu(%x)");
  const std::string heavy =
      between_others(constant("w", {48, 32, 3, 3}) + "%island = conv(%x, %w)");
  for (const char* isolate : {"false", "true"}) {
    const Settings settings{.config = {{"clml.islands", "false"}, {"isolate", isolate}}};
    EXPECT_THAT(calls(light, settings), ElementsAre("neg"));
    EXPECT_THAT(reasons(), Contains(HasSubstr("less work than its borders cost")));
    compile(heavy, settings);
    EXPECT_TRUE(runs_on("clml"));
  }
}

TEST_F(Table, KeepsAnIslandThatOnlyReferenceWouldTakeOrThatHasNoBorder) {
  compile(
      between_others("%island = relu(%x)"),
      {.target = "clml,reference", .config = {{"clml.islands", "false"}, {"fallback", "true"}}});
  EXPECT_TRUE(runs_on("clml"));
  compile(ending(image() + "%y = relu(%x)"), {.config = {{"clml.islands", "false"}}});
  EXPECT_TRUE(runs_on("clml"));
}

TEST_F(Table, HandsAnImageAcrossABorderInTheLayoutThatItHas) {
  const std::string body = ending(convolved() + constant("v", {4, 3, 1, 1}) +
                                  "%n = abs(%c)\n%d = conv(%n, %v)\n"
                                  "%y = reduce(%d) {kind = mean, axes = [2, 3]}");
  expect_right(body, {.opt_level = 3});
  EXPECT_THAT(calls(body, {.opt_level = 3}),
              ElementsAre("conv2d", "abs", "conv2d", "global_average_pool2d"));
  EXPECT_THAT(calls(body, {.opt_level = 3, .disabled_passes = {"share-layouts"}}),
              Contains("copy"));
}

}  // namespace
}  // namespace graft::test
