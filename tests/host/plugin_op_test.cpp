// Ops that a plugin defines.
#include "fixture.hpp"
#include "graft/op.hpp"

namespace graft::test {
namespace {

// The softmax of x's weighted elements, and x itself.
std::vector<Value> weigh(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Value x = node.input(0);
  if (node.get_string("mode") == "refuse") throw invalid_input("it refuses");
  if (node.get_string("mode") == "recurse") graph.add("test.Weigh", {x});
  if (node.get_string("mode") == "forget") return {x, Value()};
  const std::vector<double> weights = node.get_floats("weights");
  const Value product =
      graph.add("mul", {x, graph.constant(x.dtype(), {std::ssize(weights)}, weights)});
  const Value shifted = node.input(1) ? graph.add("add", {product, node.input(1)}) : product;
  return {graph.add("softmax", {shifted}, {{"axis", x.rank() - 1}}), x};
}

// The first two of at least two elements.
Value head(Graph& graph, const Operands& node, const Context& /*context*/) {
  return graph.add("slice", {node.input(0)}, {{"starts", Dims{0}}, {"shape", Dims{2}}});
}

class PluginOp : public HostTest {
 protected:
  PluginOp() {
    session.register_plugin(R"({"name": "ops", "symbolic_extents": true, "provides": [
        {"kind": "op", "name": "test.Head"},
        {"kind": "op", "name": "test.Weigh", "optional_inputs": 1, "outputs": 2, "attributes": [
          {"name": "weights", "type": "floats"},
          {"name": "mode", "type": "string", "default": "work"}]}]})",
                            [](graft_str interface, graft_str name) {
                              return find_provided({op<weigh>("test.Weigh"), op<head>("test.Head")},
                                                   interface, name);
                            });
  }

  static std::string weighing(std::string_view attributes,
                              std::string_view outputs = "output a = %a output b = %b") {
    return concat(R"(graft 1 input %x: f32[2] %a, %b = "test.Weigh"(%x) {)", attributes, "} ",
                  outputs);
  }
};

TEST_F(PluginOp, StaysWholeThroughThePassesAndRunsAsItsExpansion) {
  const embed::Model model = compile(weighing("weights = [2, 1]"));
  EXPECT_THAT(run_model(model, {f32({2}, {1, 2})}),
              ElementsAre(f32({2}, {0.5, 0.5}), f32({2}, {1, 2})));
  EXPECT_THAT(report, HasSubstr(R"("test.Weigh": 1)"));
  EXPECT_THAT(reported("partitions", {"ops"}),
              ElementsAre(AllOf(HasSubstr("exp"), Not(HasSubstr("Weigh")))));
}

TEST_F(PluginOp, AnOutputThatIsUnusedIsNotComputed) {
  const embed::Model model = compile(weighing("weights = [2, 1]", "output b = %b"));
  EXPECT_THAT(run_model(model, {f32({2}, {1, 2})}), ElementsAre(f32({2}, {1, 2})));
  EXPECT_THAT(reported("partitions", {"ops"}), ElementsAre(R"({"reshape":1})"));
}

TEST_F(PluginOp, ItsTextRoundTrips) {
  embed::PassContext context(session);
  const embed::Scope scope(context.set_string("target", "reference"));
  const std::string text = session.open_memory(weighing("weights = [0.1, -inf]")).optimize();
  EXPECT_THAT(
      text,
      HasSubstr(R"(= "test.Weigh"(%x) {weights = [0.1, -inf], mode = "work"} : f32[2], f32[2])"));
  EXPECT_EQ(session.open_memory(text).optimize(), text);
}

TEST_F(PluginOp, IsFoldedOnConstants) {
  drop_in(BUNDLED_PLUGINS "/fold-constants.so");
  const embed::Model model =
      compile(R"(graft 1 const %c: f32[3] = [4, 5, 6] %y = "test.Head"(%c) output y = %y)");
  EXPECT_THAT(run_model(model, {}), ElementsAre(f32({2}, {4, 5})));
  EXPECT_THAT(reported("partitions", {"backend"}), IsEmpty());
}

TEST_F(PluginOp, ARunChecksTheRulesOfItsExpansion) {
  const embed::Model model =
      compile(R"(graft 1 symbol n: 1..9 input %x: f32[n] %y = "test.Head"(%x) output y = %y)", {},
              {.opens_all_dimensions = true});
  EXPECT_THAT(run_model(model, {f32({3}, {4, 5, 6})}), ElementsAre(f32({2}, {4, 5})));
  EXPECT_THAT(failure_of([&] { run_model(model, {f32({1}, {4})}); }),
              HasSubstr("the slice leaves axis 0"));
}

TEST_F(PluginOp, EachMistakeIsNamed) {
  const auto failure = [&](std::string_view text) { return failure_of([&] { compile(text); }); };
  EXPECT_THAT(failure(weighing("")), HasSubstr("'weights' of test.Weigh is missing"));
  EXPECT_THAT(failure(weighing("weights = [1], mode = refuse")),
              AllOf(testing::StartsWith("invalid_input"), HasSubstr("it refuses")));
  EXPECT_THAT(failure(weighing("weights = [1], mode = recurse")),
              HasSubstr("the op 'test.Weigh' of the plugin 'ops' failed"));
  EXPECT_THAT(failure(weighing("weights = [1], mode = forget")),
              AllOf(testing::StartsWith("internal"), HasSubstr("its expansion is invalid")));
  EXPECT_THAT(
      failure(R"(graft 1 input %x: f32[2] %y = "other.Op"(%x) output y = %y)"),
      AllOf(testing::StartsWith("unsupported"), HasSubstr("no plugin provides the op 'other.Op'")));
  EXPECT_THAT(failure_of([&] { script(R"({"kind": "op", "name": "relu"})"); }),
              HasSubstr("needs a '.'"));
}

}  // namespace
}  // namespace graft::test
