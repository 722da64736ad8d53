// Open dimensions, sizes that are measured from data, and control flow, from graph text on.
#include <thread>

#include "host/fixture.hpp"
#include "host/toys/backends.hpp"

namespace graft::test {
namespace {

Tensor ones(const Dims& dims) { return f32(dims, std::vector<double>(element_count(dims), 1)); }
Tensor count(int64_t number) { return Tensor::of_integers(DType::i64, {}, {number}); }
Tensor flag(bool holds) { return Tensor::of_integers(DType::boolean, {}, {holds ? 1 : 0}); }

constexpr std::string_view kJoin = R"(graft 1
  symbol batch: 1..4  symbol past: 0..100  symbol seq: 1..8
  input %old: f32[batch, past]
  input %new: f32[batch, seq]
  %joined = concat(%old, %new) {axis = 1}
  %negated = neg(%joined)
  %y = abs(%negated)
  output y = %y)";

class Shapes : public HostTest {
 protected:
  embed::Model open(std::string_view text, const Config& config = {}) {
    return compile(text, config, {.opens_all_dimensions = true});
  }

  embed::Model reloaded(const embed::Model& model, const Config& config = {}) {
    const std::string path = folder.path() / "model.graft";
    model.save(path);
    return compile(session.open(path), config);
  }

  static std::string refusal(const embed::Model& model, const Tensors& inputs) {
    return failure_of([&] { run_model(model, inputs); });
  }
};

TEST_F(Shapes, OneArtifactTakesEveryShapeInItsRanges) {
  const embed::Model model = reloaded(open(kJoin));
  EXPECT_THAT(run_model(model, {f32({2, 1}, {1, -2}), f32({2, 1}, {-3, 4})}),
              ElementsAre(f32({2, 2}, {1, 3, 2, 4})));
  EXPECT_THAT(run_model(model, {ones({1, 0}), ones({1, 8})}), ElementsAre(ones({1, 8})));
  EXPECT_THAT(run_model(model, {ones({4, 100}), ones({4, 8})}), ElementsAre(ones({4, 108})));
}

TEST_F(Shapes, PortsTellNamesAndRanges) {
  const embed::Model model = reloaded(
      compile(kJoin, {}, {.shapes = {{"batch", {2}}}, .dimensions = {{"past"}, {"seq", 2, 4}}}));
  const embed::Port& y = model.outputs()[0];
  EXPECT_THAT(y.dims, ElementsAre(2, -1));
  EXPECT_THAT(y.dim_names, ElementsAre("", "past + seq"));
  EXPECT_THAT(y.min_dims, ElementsAre(2, 2));
  EXPECT_THAT(y.max_dims, ElementsAre(2, 104));
  EXPECT_THAT(model.inputs()[1].dim_names, ElementsAre("", "seq"));
}

TEST_F(Shapes, AnErrorGivesTheDimensionAndItsRange) {
  const embed::Model model = open(kJoin);
  EXPECT_EQ(
      refusal(model, {ones({1, 0}), ones({1, 9})}),
      "invalid_input: model: the dimension 'seq' is 9 in input 'new', outside its range 1..8");
  EXPECT_EQ(refusal(model, {ones({1, 0}), ones({2, 1})}),
            "invalid_input: model: the dimension 'batch' (1..4) is 1 in input 'old' but 2 in input "
            "'new'");
  EXPECT_THAT(refusal(model, {ones({1}), ones({1, 1})}),
              HasSubstr("the model has f32[batch, past]"));
}

TEST_F(Shapes, ARangeIsCheckedWhenCompiling) {
  const auto failure = [&](const embed::Dimension& dimension) {
    return failure_of(
        [&] { compile(kJoin, {}, {.dimensions = {dimension}, .opens_all_dimensions = true}); });
  };
  EXPECT_THAT(failure({"sqe", 1, 2}), HasSubstr("unknown dimension 'sqe'"));
  EXPECT_THAT(failure({"seq", 3, 2}), HasSubstr("3..2 is no range"));
  EXPECT_THAT(failure({"seq", 1, 9}), HasSubstr("cannot leave its range 1..8"));
}

TEST_F(Shapes, OutputsThatTheCallerOwnsHaveToHaveTheRightShape) {
  const embed::Model model = open(kJoin);
  const Tensor x = ones({1, 2});
  const graft_tensor input = embed::tensor_view(x.dtype, x.dims, x.bytes.data());
  std::array<float, 4> y{};
  const auto run = [&](const Dims& dims) {
    model.run(std::array{input, input}, std::array{embed::tensor_view(DType::f32, dims, y.data())});
  };
  EXPECT_THAT(failure_of([&] { run({1, 3}); }),
              HasSubstr("output 'y': axis 1 is 3, and has to be 4"));
  run({1, 4});
  EXPECT_THAT(y, ElementsAre(1, 1, 1, 1));
  const auto no_memory = [](size_t, const graft_tensor&, size_t) -> void* { return nullptr; };
  EXPECT_THAT(failure_of([&] { model.run(std::array{input, input}, no_memory); }),
              HasSubstr("no memory"));
}

TEST_F(Shapes, RulesThatHoldForPartOfARangeAreCheckedBeforeAnyKernel) {
  struct Case {
    std::string_view nodes;
    int64_t fitting, failing;
    std::string_view message;
  };
  for (const auto& [nodes, fitting, failing, message] : std::vector<Case>{
           {"%y = slice(%x) {starts = [0, 0, 2], shape = [1, 1, 2]}", 4, 3,
            "the slice leaves axis 2"},
           {"%y = slice(%x) {starts = [0, 0, n - 1], shape = [1, 1, 3], steps = [1, 1, -2]}", 5, 4,
            "the slice leaves axis 2"},
           {"%y = slice(%x) {starts = [0, 0, 2], shape = [1, 1, n - 2]}", 2, 1,
            "an extent is negative"},
           {"%y = pool(%x) {kind = max, window = [3], strides = [2]}", 3, 2,
            "the window does not fit"},
           {"%y = reshape(%x) {shape = [n / 2, 2]}", 6, 7, "the number of elements changes"},
           {"%y, %i = top_k(%x) {axis = 2, k = 3}", 3, 2, "shorter than k"},
           {R"(require n <= 5 else "too long" %y = neg(%x))", 5, 6, "too long: it needs n <= 5"},
       }) {
    const embed::Model model =
        open(concat("graft 1 symbol n: 1..9 input %in: f32[1, 1, n] %x = neg(%in)\n", nodes,
                    "\noutput y = %y"));
    EXPECT_NO_THROW(run_model(model, {ones({1, 1, fitting})})) << nodes;
    const auto run = [&] {
      run_model(model, {ones({1, 1, failing})},
                {.on_kernel = [](auto, const auto&) { ADD_FAILURE(); }});
    };
    EXPECT_THAT(failure_of(run), AllOf(HasSubstr("invalid_input"), HasSubstr(message),
                                       HasSubstr(concat("with n = ", failing))));
  }
}

TEST_F(Shapes, ASymbolThatHasToEqualOthersIsCheckedAndThenReplaced) {
  constexpr std::string_view kText = R"(graft 1
    symbol n: 1..9  symbol total: 1..9
    input %x: f32[n]  input %mask: f32[total]
    require n + 1 == total else "the mask is one longer"
    %y = neg(%mask)
    output y = %y)";
  const embed::Model model = open(kText);
  EXPECT_THAT(model.outputs()[0].dim_names, ElementsAre("n + 1"));
  EXPECT_EQ(run_model(model, {ones({2}), ones({3})})[0].dims, Dims{3});
  EXPECT_THAT(refusal(model, {ones({2}), ones({2})}), HasSubstr("the mask is one longer"));
  EXPECT_THAT(refusal(model, {ones({9}), ones({10})}), HasSubstr("outside its range 1..9"));
}

TEST_F(Shapes, ABackendForFixedShapesIsNotOfferedOpenOnes) {
  register_toy_backends(session);
  open(kJoin, {{"target", "a"}, {"a.ops", "neg"}});
  EXPECT_THAT(reported("partitions", {"backend"}), ElementsAre("reference"));
  EXPECT_THAT(reported("declined", {"op", "reason"}), Contains("neg it takes only fixed shapes"));
}

TEST_F(Shapes, BuffersGrowToTheLargestShapesSeen) {
  register_toy_backends(session, /*take_symbols=*/true);
  const embed::Model model = open(kJoin, {{"target", "left"}, {"left.ops", "neg"}});
  const auto allocations_for = [&](int64_t past) {
    const int before = device_counts.allocations;
    EXPECT_THAT(run_model(model, {ones({1, past}), ones({1, 1})}),
                ElementsAre(ones({1, past + 1})));
    return device_counts.allocations - before;
  };
  EXPECT_EQ(allocations_for(3), 2);
  EXPECT_EQ(allocations_for(50), 2);
  for (const int64_t past : {0, 50, 7}) EXPECT_EQ(allocations_for(past), 0);
  EXPECT_EQ(device_counts.live_buffers, 2);
}

TEST_F(Shapes, ConcurrentRunsHaveShapesOfTheirOwn) {
  register_toy_backends(session, /*take_symbols=*/true);
  const embed::Model model = open(kJoin, {{"target", "a"}, {"a.ops", "neg"}});
  std::vector<std::jthread> threads;
  for (const int64_t batch : {1, 2, 3}) {
    threads.emplace_back([&model, batch] {
      for (int64_t past = 0; past <= 100; ++past)
        ASSERT_THAT(run_model(model, {ones({batch, past}), ones({batch, 1})}),
                    ElementsAre(ones({batch, past + 1})));
    });
  }
}

TEST_F(Shapes, ASymbolIsMeasuredBetweenPartitions) {
  register_toy_backends(session, /*take_symbols=*/true);
  // The iota needs the symbol, though none of its operands does.
  const embed::Model model = reloaded(compile(R"(graft 1
    symbol n: 0..3
    input %x: i64[]
    %y = iota() {shape = [n]}
    %size = abs(%x)
    measure n = %size
    output y = %y)",
                                              {{"target", "left"}, {"left.ops", "abs iota"}}),
                                      {{"target", "left"}});
  EXPECT_THAT(reported("dimensions", {"name", "from"}), ElementsAre("n data"));
  EXPECT_THAT(run_model(model, {count(-2)}),
              ElementsAre(Tensor::of_integers(DType::i64, {2}, {0, 1})));
  EXPECT_EQ(run_model(model, {count(0)})[0].dims, Dims{0});
  EXPECT_THAT(refusal(model, {count(4)}), HasSubstr("'n' is 4, outside its range 0..3"));
}

TEST_F(Shapes, ASymbolThatNoRunCouldTellIsRefused) {
  EXPECT_THAT(
      failure_of([&] { open("graft 1 symbol n: 1..4 input %x: f32[2 * n] output y = %x"); }),
      HasSubstr("no input has an axis that is just 'n'"));
  EXPECT_THAT(
      failure_of([&] {
        open("graft 1 symbol n: 1..4 %y = extent() {value = [n]} measure n = %y output y = %y");
      }),
      HasSubstr("needs a symbol that is measured from its result"));
}

TEST_F(Shapes, OnlyTheBranchThatIsTakenRuns) {
  const embed::Model model = reloaded(compile(R"(graft 1
    symbol n: 0..9
    input %c: bool[]  input %x: f32[2]  input %i: i64[]
    %y = if(%c, %x, %i, %x) {shapes = [n]} body {
      input %x: f32[2]  input %i: i64[]
      %one = gather(%x, %i)
      %r = reshape(%one) {shape = [1]}
      output r = %r
    } body {
      input %x: f32[2]
      output r = %x
    }
    measure n = %y axis 0
    %z = neg(%y)
    output z = %z)"));
  EXPECT_THAT(reported("partitions", {"backend"}), ElementsAre("host", "reference", "reference"));
  const Tensor x = f32({2}, {1, 2});
  EXPECT_THAT(run_model(model, {flag(true), x, count(1)}), ElementsAre(f32({1}, {-2})));
  EXPECT_THAT(run_model(model, {flag(false), x, count(7)}), ElementsAre(f32({2}, {-1, -2})));
  EXPECT_THAT(refusal(model, {flag(true), x, count(7)}), HasSubstr("out of range"));
}

TEST_F(Shapes, ALoopRunsUntilItsCountOrItsConditionEndsIt) {
  constexpr std::string_view kDoubling = R"(graft 1
    symbol n: 0..100
    input %trips: i64[]  input %go: bool[]  input %x: f32[1]
    %y = loop(%trips, %go, %x) {shapes = [n]} body {
      symbol m: 0..100
      input %step: i64[]  input %go: bool[]  input %x: f32[m]
      const %two: i64[] = [2]
      %more = less(%step, %two)
      %twice = concat(%x, %x) {axis = 0}
      output go = %more  output x = %twice
    }
    measure n = %y axis 0
    output y = %y)";
  embed::PassContext context = make_context(session, {});
  const embed::Scope scope(context);
  const std::string printed = session.open_memory(kDoubling).optimize();
  const embed::Model model = reloaded(compile(printed));
  EXPECT_THAT(run_model(model, {count(2), flag(true), ones({1})}), ElementsAre(ones({4})));
  EXPECT_THAT(run_model(model, {count(50), flag(true), ones({1})}), ElementsAre(ones({8})));
  EXPECT_THAT(run_model(model, {count(50), flag(false), ones({1})}), ElementsAre(ones({1})));
}

}  // namespace
}  // namespace graft::test
