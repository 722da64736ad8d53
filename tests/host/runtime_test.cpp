#include <thread>

#include "host/fixture.hpp"
#include "host/toys/backends.hpp"

namespace graft::test {
namespace {

using Running = HostTest;

TEST_F(Running, RefusesTensorsThatDoNotFit) {
  const embed::Model model = compile(kNegation);
  std::array<float, 4> memory{};
  const graft_tensor fitting = model.inputs()[0].view(memory.data());
  const graft_tensor output = model.outputs()[0].view(&memory[2]);
  const auto refusal = [&](const std::function<void(graft_tensor&)>& change) {
    graft_tensor input = fitting;
    change(input);
    return failure_of([&] { model.run({&input, 1}, {&output, 1}); });
  };
  const int64_t three = 3;
  EXPECT_EQ(refusal([&](graft_tensor& t) { t.shape = &three; }),
            "invalid_input: model: input 'x': the model has f32[2], and the tensor is f32[3]");
  EXPECT_THAT(refusal([](graft_tensor& t) { t.dtype = GRAFT_I32; }),
              HasSubstr("the tensor is i32[2]"));
  EXPECT_THAT(refusal([&](graft_tensor& t) { t.strides = &three; }), HasSubstr("not dense"));
  EXPECT_THAT(refusal([](graft_tensor& t) { t.byte_offset = 1; }), HasSubstr("not aligned"));
  EXPECT_THAT(refusal([](graft_tensor& t) { t.data = nullptr; }), HasSubstr("no data"));
  EXPECT_THAT(refusal([](graft_tensor& t) { t.memory = GRAFT_MEMORY_DEVICE; }),
              HasSubstr("not in host memory"));
  EXPECT_EQ(failure_of([&] { model.run({}, {&output, 1}); }),
            "invalid_usage: model: the model has 1 input, and got 0");
}

TEST_F(Running, HonoursAByteOffset) {
  const embed::Model model = compile(kNegation);
  std::array<float, 5> memory{9, 1, 2};
  graft_tensor input = model.inputs()[0].view(memory.data());
  graft_tensor output = input;
  input.byte_offset = sizeof(float);
  output.byte_offset = 3 * sizeof(float);
  model.run({&input, 1}, {&output, 1});
  EXPECT_THAT(memory, ElementsAre(9, 1, 2, -1, -2));
}

TEST_F(Running, CanBeCancelledAndThenRunAgain) {
  const embed::Model model = compile(kNegation);
  std::atomic<bool> cancelled = true;
  const auto run = [&] { run_model(model, random_inputs(model), {.cancelled = &cancelled}); };
  EXPECT_EQ(error_of(run).code(), GRAFT_CANCELLED);
  cancelled = false;
  EXPECT_EQ(error_of(run).code(), GRAFT_OK);
}

constexpr std::string_view kChain =
    "graft 1\ninput %x: f32[2]\n%a = neg(%x) from \"one\"\n%b = abs(%a) from \"two\"\n%c = add(%b, "
    "%x)\noutput y = %c\n";

TEST_F(Running, GivesAProfilerEachKernelWithItsBackend) {
  register_toy_backends(session);
  const embed::Model model = compile(kChain, {{"target", "a"}, {"a.ops", "abs"}});
  Lines events;
  run_model(model, random_inputs(model),
            {.on_kernel = [&](std::string_view backend, const graft_kernel_event& event) {
              events.push_back(concat(backend, ' ', view(event.name), ' ', view(event.sources)));
            }});
  EXPECT_THAT(events, ElementsAre("reference neg one", "a abs two", "reference add "));
  EXPECT_EQ(model.measure_peak("absent"), std::nullopt);
}

TEST_F(Running, KeepsConcurrentRunsOfOneModelApart) {
  register_toy_backends(session);
  const embed::Model model = compile(kChain, {{"target", "a"}, {"a.ops", "abs"}, {"threads", "2"}});
  std::vector<std::jthread> threads;
  for (double x = 1; threads.size() < 4; ++x) {
    threads.emplace_back([&model, x] {
      for (int round = 0; round < 300; ++round)
        ASSERT_THAT(run_model(model, {f32({2}, {x, -x})}), ElementsAre(f32({2}, {2 * x, 0})));
    });
  }
}

TEST(Embedding, AModelOutlivesItsSessionAndSource) {
  const embed::Model model = [] {
    const embed::Session session(GRAFT_SEARCH_BUNDLED);
    embed::PassContext context = make_context(session, {});
    const embed::Scope scope(context);
    return session.open_memory(std::string(kNegation)).compile();
  }();
  EXPECT_THAT(run_model(model, {f32({2}, {1, 2})}), ElementsAre(f32({2}, {-1, -2})));
}

TEST_F(Running, WritesNothingPastTheSizeOfACallersStruct) {
  const embed::Model model = compile(kNegation);
  graft_port port{.size = offsetof(graft_port, shape), .has_default = 42};
  ASSERT_EQ(graft_model_describe_input(model.get(), 0, &port), GRAFT_OK);
  EXPECT_EQ(port.rank, 1);
  EXPECT_EQ(port.has_default, 42);
  EXPECT_EQ(graft_model_describe_input(model.get(), 1, &port), GRAFT_INVALID_USAGE);
  EXPECT_EQ(graft_model_run(nullptr, nullptr), GRAFT_INVALID_USAGE);
}

}  // namespace
}  // namespace graft::test
