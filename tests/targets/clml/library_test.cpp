// The runtime and the bundled library on many shapes, and other libraries in its place.
#include <thread>

#include "support/system.hpp"
#include "targets/clml/fixture.hpp"

namespace graft::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Layers side by side, with sizes on both sides of each vector, tile and band.
class RandomLayers {
 public:
  explicit RandomLayers(int rounds) {
    for (int i = 0; i < rounds; ++i) {
      for (const auto layer : {&RandomLayers::conv, &RandomLayers::conv, &RandomLayers::pointwise,
                               &RandomLayers::depthwise, &RandomLayers::transposed,
                               &RandomLayers::dense, &RandomLayers::pool, &RandomLayers::binary,
                               &RandomLayers::rows, &RandomLayers::concat_two}) {
        (this->*layer)();
        text_ += concat("output ", last_, " = %", last_, '\n');
      }
    }
  }
  const std::string& text() const { return text_; }

 private:
  int64_t up_to(int64_t most) { return random_.integer(1, most); }
  Dims pair(int64_t low, int64_t high) {
    return {random_.integer(low, high), random_.integer(low, high)};
  }
  std::string fresh() { return last_ = concat('v', ++count_); }

  std::string given(const Dims& dims) {
    text_ += input(fresh(), dims);
    return '%' + last_;
  }
  std::string fixed(const Dims& dims) {
    text_ += constant(fresh(), dims);
    return '%' + last_;
  }
  template <class... Parts>
  void node(const Parts&... parts) {
    text_ += concat('%', fresh(), " = ", parts..., '\n');
  }
  void normalize(int64_t channels, int axis) {
    const std::string of = last_;
    text_ += norm(fresh(), of, channels, axis);
  }
  void maybe_clip() {
    if (random_.chance(0.4)) node("clip(%", std::string(last_), ") {min = -0.5, max = 2}");
  }

  // An image, and attributes for a window that fits it.
  std::pair<std::string, std::string> image_for(int64_t channels, const Dims& window) {
    const Dims dilations = random_.chance(0.3) ? pair(1, 3) : Dims{1, 1};
    const Dims before = pair(0, 2);
    const Dims after = pair(0, 2);
    Dims dims{up_to(2), channels, up_to(7), random_.pick<int64_t>({1, 3, 7, 8, 9, 17, 21, 37})};
    for (const int i : {0, 1})
      dims[i + 2] =
          std::max(dims[i + 2], ((window[i] - 1) * dilations[i]) + 1 - before[i] - after[i]);
    return {given(dims), concat("strides = ", pair(1, 3), ", dilations = ", dilations,
                                ", pads_before = ", before, ", pads_after = ", after)};
  }

  void convolve(int64_t groups, int64_t channels, int64_t filters) {
    const Dims window{up_to(3), random_.pick<int64_t>({1, 2, 3, 3, 5})};
    const auto [x, attributes] = image_for(groups * channels, window);
    const std::string w = fixed({groups * filters, channels, window[0], window[1]});
    const std::string bias = random_.chance(0.5) ? ", " + fixed({groups * filters}) : "";
    node("conv(", x, ", ", w, bias, ") {groups = ", groups, ", ", attributes, '}');
    if (random_.chance(0.3)) normalize(groups * filters, 1);
    maybe_clip();
  }
  void conv() { convolve(up_to(2), up_to(3) + 1, up_to(13)); }
  void depthwise() { convolve(random_.pick<int64_t>({2, 3, 16, 21}), 1, random_.pick({1, 1, 2})); }

  void pointwise() {
    const int64_t groups = random_.pick({1, 1, 2});
    const int64_t channels = up_to(5) + 1;
    const int64_t filters = groups * up_to(19);
    const Dims size = random_.chance(0.3) ? Dims{1, 1} : pair(1, 7);
    const std::string x = given({up_to(3), groups * channels, size[0], size[1]});
    node("conv(", x, ", ", fixed({filters, channels, 1, 1}), ") {groups = ", groups, '}');
    if (random_.chance(0.5)) normalize(filters, 1);
  }

  void transposed() {
    const int64_t groups = up_to(2);
    const int64_t channels = up_to(3);
    const int64_t filters = up_to(10);
    const std::string x = given({up_to(2), groups * channels, up_to(3) + 2, up_to(7) + 2});
    node("conv_transpose(", x, ", ", fixed({groups * channels, filters, up_to(3), up_to(3)}), ", ",
         fixed({groups * filters}), ") {groups = ", groups, ", strides = ", pair(1, 3),
         ", dilations = ", pair(1, 2), ", pads_before = ", pair(-2, 1),
         ", pads_after = ", pair(-2, 1), '}');
    if (random_.chance(0.3)) normalize(groups * filters, 1);
    maybe_clip();
  }

  void dense() {
    const int64_t depth = up_to(9);
    const int64_t columns = up_to(35);
    const std::string x = given({up_to(2), up_to(7), depth});
    const std::string bias = random_.chance(0.7) ? ", " + fixed({columns}) : "";
    node("matmul(", x, ", ", fixed({depth, columns}), bias, ')');
    maybe_clip();
  }

  void pool() {
    const Dims window = pair(1, 3);
    const auto [x, attributes] = image_for(random_.pick<int64_t>({1, 3, 19}), window);
    node("pool(", x, ") {kind = ", random_.pick({"max", "average"}), ", window = ", window, ", ",
         attributes, '}');
  }

  void binary() {
    const Dims dims{up_to(3), up_to(3), up_to(3), up_to(20)};
    const auto operand = [&] {
      Dims own(dims.begin() + random_.pick({0, 0, 0, 1, 3, 4}), dims.end());
      for (int64_t& extent : own) extent = random_.chance(0.3) ? 1 : extent;
      return own;
    };
    const std::string a = given(operand());
    const std::string b = random_.chance(0.5) ? given(operand()) : fixed(operand());
    node(random_.pick({"add", "sub", "mul", "div", "min", "max"}), '(', a, ", ", b, ')');
  }

  void rows() {
    const Dims dims{up_to(2), up_to(3), up_to(3), up_to(20)};
    const std::string x = given(dims);
    const int axis = random_.pick({0, 1, 3});
    switch (++row_kinds_ % 4) {
      case 0: return node("softmax(", x, ") {axis = 3}");
      case 1: return node("reduce(", x, ") {kind = max, axes = [2, 3]}");
      case 2: return node("reduce(", x, ") {kind = mean, axes = [2, 3]}");
      default: return normalize(dims[axis], axis);
    }
  }

  void concat_two() {
    Dims dims{up_to(3), up_to(3), up_to(9)};
    const std::string a = given(dims);
    const int64_t axis = random_.integer(0, 2);
    dims[axis] = up_to(5);
    node("concat(", a, ", ", given(dims), ") {axis = ", axis, '}');
  }

  Random random_{1};
  std::string text_;
  std::string last_;
  int count_ = 0;
  int row_kinds_ = 0;
};

using Library = Adreno;

TEST_F(Library, ComputesRandomLayersWithTheTilesOfEachKindOfDevice) {
  for (const char* tiles : {"cpu", "gpu"}) {
    expect_right(RandomLayers(40).text(), {.config = {{"clml.tiles", tiles}}});
    EXPECT_FALSE(runs_on("opencl"));
  }
}

TEST_F(Library, ComputesRowsOfSeveralChunksAndBlocks) {
  expect_right(input("x", {1, 2, 1, 9001}) + R"(
    %r = relu(%x)
    %m = reduce(%x) {kind = mean, axes = [2, 3]}
    %d = sub(%x, %m)
    %s = softmax(%x) {axis = 3}
    output r = %r  output d = %d  output s = %s)");
}

// Few enough for Oclgrind, which runs this one too.
TEST_F(Library, ComputesAFewRandomLayers) {
  for (const char* tiles : {"cpu", "gpu"})
    expect_right(RandomLayers(10).text(),
                 {.config = {{"clml.tiles", tiles}, {"clml.dense", "own"}}});
}

class Blocks : public Adreno, public testing::WithParamInterface<const char*> {
 protected:
  // Returns the calls.
  Lines expect_offloaded(const std::string& body) {
    const Settings settings{.opt_level = 3,
                            .config = {{"clml.tiles", GetParam()}, {"clml.dense", "own"}}};
    expect_right(body, settings);
    EXPECT_FALSE(runs_on("opencl"));
    return calls(body, settings);
  }
};

TEST_P(Blocks, OfEfficientNetAreACallForEachLayer) {
  for (const int64_t images : {1, 2}) {
    EXPECT_THAT(expect_offloaded(input("x", {images, 3, 9, 8}) + constant("s", {6, 3, 1, 1}) +
                                 constant("e", {21, 6, 1, 1}) + constant("d", {21, 1, 5, 5}) +
                                 constant("q", {21, 21, 1, 1}) + constant("p", {6, 21, 1, 1}) + R"(
          %stem = conv(%x, %s)
          %wide = conv(%stem, %e)
          %a = silu(%wide)
          %slid = conv(%a, %d) {groups = 21, pads_before = [2, 2], pads_after = [2, 2]}
          %b = hard_swish(%slid)
          %mean = reduce(%b) {kind = mean, axes = [2, 3]}
          %excited = conv(%mean, %q)
          %gate = sigmoid(%excited)
          %gated = mul(%gate, %b)
          %narrow = conv(%gated, %p)
          %sum = add(%narrow, %stem)
          %y = relu(%sum)
          output y = %y)"),
                ElementsAre("conv2d", "depthwise_conv2d", "global_average_pool2d", "conv2d",
                            "conv2d", "copy"));
  }
}

// The channels fill whole panels, or leave more than a vector.
TEST_P(Blocks, MakeAWindowsInputStripByStrip) {
  for (const int64_t channels : {32, 25}) {
    EXPECT_THAT(expect_offloaded(input("x", {2, 3, 37, 9}) + constant("w", {channels, 3, 3, 2}) +
                                 constant("d", {channels, 1, 3, 3}) +
                                 concat(R"(
      %wide = conv(%x, %w) {pads_before = [1, 1]}
      %a = hard_swish(%wide)
      %y = conv(%a, %d) {strides = [2, 1], pads_before = [4, 1], pads_after = [1, 1], groups = )",
                                        channels, "}\noutput y = %y")),
                ElementsAre("depthwise_conv2d", "copy"));
  }
}

TEST_P(Blocks, OfATransformerNeedNoCopy) {
  EXPECT_THAT(
      expect_offloaded(input("x", {1, 70, 10}) + input("mask", {70, 70}) + constant("s", {10}) +
                       constant("w", {10, 20}) + constant("o", {10, 10}) + R"(
    %n = layer_norm(%x, %s, %s) {axis = 2, epsilon = 0.125}
    %both = matmul(%n, %w)
    %heads = reshape(%both) {shape = [1, 70, 4, 5]}
    %turned = transpose(%heads) {perm = [0, 2, 1, 3]}
    %q = slice(%turned) {starts = [0, 0, 0, 0], shape = [1, 2, 70, 5]}
    %k = slice(%turned) {starts = [0, 2, 0, 0], shape = [1, 2, 70, 5]}
    %a = attention(%q, %k, %k, %mask) {scale = 0.25}
    %back = transpose(%a) {perm = [0, 2, 1, 3]}
    %joined = reshape(%back) {shape = [1, 70, 10]}
    %mixed = matmul(%joined, %o)
    %sum = add(%x, %mixed)
    %y = gelu(%sum)
    output y = %y)"),
      ElementsAre("layer_norm", "dense", "attention", "dense"));
}

// The first is large enough for Winograd's patches of 4, and the second for those of 2.
TEST_P(Blocks, WriteTheResultsOfWinogradIntoAConcat) {
  EXPECT_THAT(expect_offloaded(input("x", {1, 16, 13, 15}) + constant("w", {16, 16, 3, 3}) +
                               constant("v", {19, 16, 3, 3}) + constant("b", {19}) + R"(
    %large = conv(%x, %w) {pads_before = [1, 0], pads_after = [1, 1]}
    %p = pool(%large) {kind = max, window = [2, 2], strides = [2, 2], pads_after = [1, 0]}
    %small = conv(%p, %v, %b) {pads_before = [1, 1], pads_after = [1, 1]}
    %a = hard_swish(%small)
    %both = concat(%a, %p) {axis = 1}
    %y = reduce(%both) {kind = mean, axes = [2, 3]}
    output y = %y  output both = %both)"),
              ElementsAre("max_pool2d", "conv2d", "copy", "global_average_pool2d"));
}

INSTANTIATE_TEST_SUITE_P(Tiles, Blocks, testing::Values("cpu", "gpu"),
                         [](const auto& tiles) { return std::string(tiles.param); });

TEST_F(Library, MultipliesThroughClblast) {
  expect_right(
      input("x", {7, 9}) + input("r", {7, 21}) + constant("w", {9, 21}) + constant("b", {21}) + R"(
    %m = matmul(%x, %w, %b)
    %y = relu(%m)
    %n = matmul(%x, %w)
    %z = add(%n, %r)
    output y = %y  output z = %z)",
      {.config = {{"clml.dense", "clblast"}}});
}

TEST_F(Library, RefusesASettingThatItDoesNotKnowEvenWithFallback) {
  const Error error = error_of([&] {
    compile(input("x", {1}) + "output x = %x",
            {.config = {{"clml.tiles", "big"}, {"fallback", "true"}}});
  });
  EXPECT_EQ(error.code(), GRAFT_INVALID_USAGE);
  EXPECT_THAT(error.what(), HasSubstr("clml.tiles is 'big', but has to be auto, cpu or gpu"));
}

using Runtime = Adreno;

constexpr const char* kReshapes = R"(
  input %x: f32[2, 6]
  const %k: f32[2, 2] = [1, 2, 3, 4]
  %flat = reshape(%x) {shape = [3, 4]}
  %row = reshape(%k) {shape = [4]}
  %a = mul(%flat, %row) from "scale"
  %b = reshape(%a) {shape = [12]}
  %c = add(%b, %b)
  %d = mul(%c, %c)
  %e = sub(%d, %b)
  %f = add(%e, %c)
  %first = reshape(%f) {shape = [4, 3]}
  %second = reshape(%f) {shape = [6, 2]}
  %third = reshape(%first) {shape = [1, 12]}
  output first = %first  output second = %second  output third = %third)";

TEST_F(Runtime, CopiesForAReshapeOnlyWhereTwoOutputsNeedTheSameTensor) {
  expect_right(kReshapes);
  const embed::Model model = compile(kReshapes);
  Lines events;
  uint64_t clock = 0;
  run_model(model, random_inputs(model),
            {.on_kernel = [&](std::string_view, const graft_kernel_event& event) {
              events.push_back(concat(view(event.name), view(event.sources)));
              EXPECT_GE(event.start_ns, std::exchange(clock, event.start_ns + event.duration_ns));
            }});
  EXPECT_THAT(events, ElementsAre("multiply [3, 4]scale", "add [12]", "multiply [12]",
                                  "subtract [12]", "add [12]", "copy [6, 2]", "copy [1, 12]"));
}

TEST_F(Runtime, KeepsSimultaneousRunsApart) {
  const embed::Model model = compile(kReshapes);
  const embed::Model reference = compile_graph(concat("graft 1", kReshapes));
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (uint64_t seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      const Tensors inputs = random_inputs(model, seed);
      const Tensors expected = run_model(reference, inputs);
      for (int round = 0; round < 50; ++round)
        ASSERT_TRUE(is_close(run_model(model, inputs), expected));
    });
  }
}

using OtherLibrary = Adreno;

constexpr const char* kAddAndRelu =
    "input %x: f32[8]\n%a = add(%x, %x)\n%y = relu(%a)\noutput y = %y";

TEST_F(OtherLibrary, IsSwappedInByAKeyAndGetsOnlyTheOperatorsThatItHas) {
  expect_right(kAddAndRelu, {.config = {{"clml.library", LIBRARIES "/tiny.so"}}});
  EXPECT_THAT(messages, ElementsAre("clml: the tiny library has made a relu"));
  EXPECT_THAT(report, HasSubstr("the operator library has no add"));
  EXPECT_TRUE(runs_on("opencl"));
}

// Its table ends where the first version's did, and it says nothing of costs.
TEST_F(OtherLibrary, OfTheFirstVersionGetsEvenASmallIsland) {
  expect_right(kAddAndRelu,
               {.config = {{"clml.library", LIBRARIES "/first.so"}, {"clml.islands", "false"}}});
  EXPECT_THAT(messages, ElementsAre("clml: the tiny library has made a relu"));
}

TEST_F(OtherLibrary, ThatIsUnusableGetsOneMessageAndOpenclTakesOver) {
  const Config faults{
      {LIBRARIES "/absent.so", "cannot be loaded"},
      {LIBRARIES "/old.so", "is too old: it has version 0.1 of the interface, and 1.0"},
      {LIBRARIES "/new.so", "is too new"},
      {"libm.so.6", "gives no table through graft_clml_entry"}};
  for (const auto& [path, fault] : faults) {
    const auto says_why = HasSubstr(concat("the operator library '", path, "' ", fault));
    Config config{{"clml.library", path}, {"error.limit", "16"}};
    EXPECT_THAT(error_of([&] { compile(kAddAndRelu, {.config = config}); }).what(), says_why);
    config["fallback"] = "true";
    expect_right(kAddAndRelu, {.config = config});
    EXPECT_THAT(messages, ElementsAre(AllOf(says_why, HasSubstr("go to the next backend"))));
    EXPECT_TRUE(runs_on("opencl"));
    EXPECT_FALSE(runs_on("clml"));
  }
}

TEST_F(OtherLibrary, IsNotNeededToCompileAnArtifactButHasToCoverIt) {
  const TemporaryFolder folder;
  const std::string artifact = folder / "model.graft";
  compile(kAddAndRelu, {.config = {{"clml.library", LIBRARIES "/absent.so"}}},
          {.is_for_deployment = true})
      .save(artifact);
  EXPECT_THAT(messages, IsEmpty());
  const auto load_with = [&](const std::string& library) {
    embed::PassContext context =
        make_context(session, {.target = "adreno", .config = {{"clml.library", library}}});
    const embed::Scope scope(context);
    return error_of([&] { session.open(artifact).compile().load(); });
  };
  EXPECT_THAT(load_with(LIBRARIES "/old.so").what(),
              AllOf(HasSubstr("compiled for the backend 'clml'"), HasSubstr("too old")));
  EXPECT_THAT(load_with(LIBRARIES "/tiny.so").what(), HasSubstr("needs the operator add"));
  EXPECT_EQ(load_with("").code(), GRAFT_OK);
}

}  // namespace
}  // namespace graft::test
