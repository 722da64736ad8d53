// Edits, transactions and derived graphs, mostly as a plugin sees them.
#include "graph/derive.hpp"
#include "sample.hpp"
#include "support/run.hpp"

namespace graft::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::string_view kDiamond = R"(
  input %x: f32[2]
  const %c: f32[2] = [1, 2]
  %a = add(%x, %c) from "a"
  %b = exp(%a) from "b" meta {"test.note" = "kept"}
  %y = mul(%b, %a) from "y"
  output y = %y
  output again = %y)";

TEST(Replace, RedirectsReadersAndOutputsAndRemovesWhatIsLeftUnused) {
  Sample sample(kDiamond);
  const Node exp = sample.first("exp");
  sample.graph.replace(sample.output(), sample.first("add").output());
  EXPECT_TRUE(exp.is_removed());
  EXPECT_EQ(sample.store.node_count(), 1);
  EXPECT_THAT(sample.output(1).users(), IsEmpty());
  EXPECT_THAT(sample.output(1).producer().sources(), ElementsAre("a"));
}

TEST(Replace, PassesSourcesAndMetadataToAllNewNodes) {
  Sample sample(kDiamond);
  const Value inner = sample.graph.add("neg", {sample.first("add").output()});
  const Value outer = sample.graph.add("abs", {inner});
  sample.graph.set_metadata(outer.producer(), "test.own", "too");
  sample.graph.replace(sample.output(), outer);
  for (const Value value : {inner, outer}) {
    EXPECT_THAT(value.producer().sources(), ElementsAre("b", "y"));
    EXPECT_EQ(value.producer().metadata("test.note"), "kept");
  }
  EXPECT_EQ(outer.producer().metadata("test.own"), "too");
  EXPECT_EQ(inner.producer().metadata("test.own"), "");
}

TEST(Replace, CopesWithALongChainAndCapsItsSources) {
  Sample sample("input %x: f32[2]");
  Value last = sample.input();
  for (int i = 0; i < 200'000; ++i) {
    sample.graph.set_source(concat('n', i));
    last = sample.graph.add("neg", {last});
  }
  sample.store.add_output("y", last.id());
  EXPECT_EQ(host::extract_cone(sample.store, sample.store.outputs()).graph.node_count(), 200'000);
  sample.graph.set_source("");
  sample.graph.replace(last, sample.graph.add("abs", {sample.input()}));
  EXPECT_EQ(sample.store.node_count(), 1);
  EXPECT_EQ(sample.first("abs").sources().size(), host::kMaxSources);
  EXPECT_EQ(sample.first("abs").sources().front(), "n0");
}

TEST(SetInput, KeepsUseListsRightWhenANodeReadsAValueTwice) {
  Sample sample(
      "input %x: f32[1] input %z: f32[1] %y = concat(%x, %x, %x) {axis = 0} output y = %y");
  const Node node = sample.first("concat");
  sample.graph.set_input(node, 0, sample.input(1));
  sample.graph.set_input(node, 2, sample.input(1));
  EXPECT_THAT(sample.input(0).users(), ElementsAre(node));
  sample.graph.replace(sample.input(0), sample.input(1));
  EXPECT_THAT(node.inputs(), testing::Each(sample.input(1)));
  EXPECT_EQ(sample.input(1).users().size(), 3);
}

TEST(Edits, ThatFailChangeNothing) {
  Sample sample(kDiamond);
  Graph& graph = sample.graph;
  const Value scalar = graph.scalar(DType::f32, 1.0);
  EXPECT_THAT(error_of([&] { graph.replace(sample.output(), scalar); }),
              Is(GRAFT_INVALID_INPUT, "f32[] cannot take the place of one of type f32[2]"));
  EXPECT_THAT(error_of([&] { graph.discard(sample.first("exp")); }),
              Is(GRAFT_INVALID_USAGE, "node 'b' (exp) cannot be discarded"));
  EXPECT_THAT(error_of([&] { graph.set_input(sample.first("exp"), 1, scalar); }),
              Is(GRAFT_INVALID_USAGE, "has no input 1"));
  EXPECT_THAT(error_of([&] { graph.add("neg", {Value(graph.ref(), 999)}); }),
              Is(GRAFT_INVALID_USAGE, "999 is no value"));
  EXPECT_THAT(error_of([&] { graph.add("iota", {}, {{"shape", Shape{Extent(graph.ref(), -5)}}}); }),
              Is(GRAFT_INVALID_USAGE, "-5 is no extent"));
  EXPECT_THAT(error_of([&] { graph.add("reshape", {scalar}, {{"shape", Dims{-1}}}); }),
              Is(GRAFT_INVALID_INPUT, "none of them negative"));
  EXPECT_THAT(error_of([&] { graph.expand(sample.first("exp")); }),
              Is(GRAFT_INVALID_USAGE, "is no composite"));
  EXPECT_EQ(graph.to_text(), normalized(kDiamond));
}

TEST(Edits, AreRefusedWhileTheGraphIsLentForReading) {
  Sample sample(kDiamond);
  const auto edit = [&] { sample.graph.add("neg", {sample.input()}); };
  {
    const host::ReadOnlyLoan loan(sample.store);
    EXPECT_THAT(error_of(edit), Is(GRAFT_INVALID_USAGE, "for reading only"));
  }
  EXPECT_EQ(error_of(edit).code(), GRAFT_OK);
}

TEST(Order, PutsANewNodeBeforeItsOlderReader) {
  Sample sample(kDiamond);
  sample.graph.replace(sample.first("add").output(), sample.graph.add("neg", {sample.input()}));
  std::vector<std::string> ops;
  for (const Node node : sample.graph.nodes()) ops.push_back(node.op());
  EXPECT_THAT(ops, ElementsAre("neg", "exp", "mul"));
}

TEST(Verifier, FindsACycle) {
  Sample sample(kDiamond);
  sample.graph.set_input(sample.first("add"), 0, sample.output());
  EXPECT_THAT(error_of([&] { host::verify(sample.store); }),
              Is(GRAFT_INVALID_INPUT, "a cycle through node 'a' (add)"));
}

TEST(Describe, WritesNoMoreThanAnOlderStructHas) {
  const Sample sample(kDiamond);
  graft_value_info info{.size = offsetof(graft_value_info, is_input), .is_input = 77};
  ASSERT_EQ(host::graph_api()->describe_value(&sample.store, sample.input().id(), &info), GRAFT_OK);
  EXPECT_EQ(view(info.name), "x");
  EXPECT_EQ(info.is_input, 77);
}

TEST(Transaction, UndoesEverythingAndReusesNoHandle) {
  Sample sample(kDiamond);
  Value added;
  {
    const host::Transaction transaction(sample.store);
    added = sample.graph.add("neg", {sample.input()});
    sample.graph.replace(sample.output(), added);
  }
  EXPECT_EQ(sample.graph.to_text(), normalized(kDiamond));
  EXPECT_NE(sample.graph.add("neg", {sample.input()}), added);
  EXPECT_THAT(error_of([&] { added.dtype(); }), Is(GRAFT_INVALID_USAGE, "was removed"));
}

TEST(Constants, AreFreedOnceNoGraphAndNoTransactionReachesThem) {
  Sample sample(kDiamond);
  const std::weak_ptr<const void> memory =
      sample.store.value(sample.first("add").input(1).id()).constant->owner();
  std::optional<host::Graph> copy = sample.store;
  host::Transaction transaction(sample.store);
  sample.graph.replace(sample.output(), sample.input());
  copy.reset();
  EXPECT_FALSE(memory.expired());
  transaction.commit();
  EXPECT_TRUE(memory.expired());
}

TEST(Constants, AreAlignedOrCopied) {
  host::Graph graph;
  const host::Constant block = host::Constant::copy_of(std::as_bytes(std::span("12345678")));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(block.bytes().data()) % GRAFT_ALIGNMENT, 0);
  const auto stored_at = [&](size_t offset) {
    const host::Constant part(block.owner(), block.bytes().subspan(offset, 4));
    return graph.value(graph.add_constant({DType::i32, {}}, part)).constant->bytes().data();
  };
  EXPECT_EQ(stored_at(4), &block.bytes()[4]);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(stored_at(1)) % 4, 0);
  EXPECT_EQ(*stored_at(1), std::byte{'2'});
}

TEST(Extract, TakesConstantsAlongAndYieldsWhatOthersRead) {
  const Sample sample(kDiamond);
  const Node add = sample.first("add");
  const Node exp = sample.first("exp");
  const host::Subgraph part = host::extract(sample.store, std::vector{add.id(), exp.id()});
  EXPECT_THAT(part.inputs, ElementsAre(sample.input().id()));
  EXPECT_THAT(part.outputs, ElementsAre(add.output().id(), exp.output().id()));
  const Graph copy(host::graph_api(), &part.graph);
  EXPECT_EQ(copy.outputs()[0].producer().input(1).bytes().data(), add.input(1).bytes().data());
  EXPECT_EQ(copy.outputs()[1].producer().metadata("test.note"), "kept");
}

TEST(Evaluate, HandsTheEvaluatorOnlyWhatTheValueNeeds) {
  Sample sample(kDiamond);
  const Value constant = sample.first("add").input(1);
  sample.store.set_evaluator([](const host::Graph& part) {
    EXPECT_EQ(host::to_text(part),
              normalized("const %c: f32[2] = [1, 2] %y = neg(%c) output output_0 = %y"));
    return std::vector{host::Constant::copy_of(f32({2}, {-1, -2}).bytes)};
  });
  EXPECT_THAT(sample.graph.evaluate(sample.graph.add("neg", {constant})).to_vector<int>(),
              ElementsAre(-1, -2));
  EXPECT_THAT(error_of([&] { sample.graph.evaluate(sample.output()); }),
              Is(GRAFT_UNSUPPORTED, "depends on input 'x'"));
}

TEST(BindSymbols, InfersTypesAgainAndChecksWhatWasOpen) {
  const host::Graph graph = parse(R"(
    symbol n: 1..8
    input %x: f32[n, 2]
    %flat = reshape(%x) {shape = [2 * n]}
    %y = slice(%flat) {starts = [0], shape = [4]} from "head"
    output y = %y)");
  EXPECT_TRUE(graph.is_symbolic());
  EXPECT_EQ(host::to_text(host::bind_symbols(graph, {{"n", 3}})), normalized(R"(
    input %x: f32[3, 2]
    %flat = reshape(%x) {shape = [6]}
    %y = slice(%flat) {starts = [0], shape = [4]} from "head"
    output y = %y)"));
  EXPECT_THAT(error_of([&] { host::bind_symbols(graph, {{"n", 9}}); }),
              Is(GRAFT_INVALID_INPUT, "dimension 'n' is 9, outside its range 1..8"));
  EXPECT_THAT(error_of([&] { host::bind_symbols(graph, {{"n", 1}}); }),
              Is(GRAFT_INVALID_INPUT, "node 'head' (slice): the slice leaves axis 0"));
}

}  // namespace
}  // namespace graft::test
