// The opencl backend's families against `reference`. CTest runs it on PoCL and on Oclgrind.
#include <gmock/gmock.h>

#include <thread>

#include "opencl/api/opencl.hpp"
#include "targets/knobs.hpp"
#include "targets/opencl/agreement.hpp"
#include "targets/schedule_cases.hpp"

namespace graft::test {
namespace {

using testing::Contains;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

class Family : public testing::TestWithParam<std::tuple<std::string, ScheduleCase>> {};

TEST_P(Family, MatchesReference) {
  const auto& [family, example] = GetParam();
  expect_agreement(example.graph, on_opencl(family));
}

INSTANTIATE_TEST_SUITE_P(Opencl, Family,
                         testing::Combine(testing::Values("cpu", "mobile", "desktop"),
                                          testing::ValuesIn(kScheduleCases)),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param).name;
                         });

constexpr const char* kLayers = R"(
input %x: f32[70, 60]
weights %u: 60 84
weights %v: 84 52
%h = matmul(%x, %u)
%r = relu(%h)
%m = matmul(%r, %v)
%y = softmax(%m) {axis = 1}
output y = %y)";

TEST(Desktop, StagesProductsInLocalMemory) {
  EXPECT_THAT(expect_agreement(kLayers, on_opencl("desktop")), Contains(EndsWith("staged")));
}

TEST(Desktop, SharesASumAcrossRowsAmongWorkItems) {
  expect_agreement(R"(
input %x: f32[2, 301, 7]
%mean = reduce(%x) {kind = "mean", axes = [1]}
%most = reduce(%x) {kind = "max", axes = [0, 1]}
output mean = %mean
output most = %most)",
                   on_opencl("desktop"));
}

TEST(Tuned, DesktopMatchesReferenceWithOtherKnobs) {
  expect_right_with_other_knobs(with_weights(kLayers), on_opencl("desktop"));
}

TEST(Tuned, MobileMatchesReferenceWithOtherKnobs) {
  expect_right_with_other_knobs(with_weights(kLayers), on_opencl("mobile"));
}

// Tiles step back at the end of each axis, into those of another task. Oclgrind watches who stores.
TEST(Cpu, LeavesTheCellsThatATileRepeatsToTheirOwner) {
  expect_agreement(R"(
input %x: f32[2, 45, 53]
input %image: f32[1, 37, 3, 9]
input %a: f32[301, 1]
input %b: f32[301, 1]
weights %w: 53 83
weights %d: 37 1 3 3
%product = matmul(%x, %w)
%turned = transpose(%x) {perm = [0, 2, 1]}
%window = conv(%image, %d) {groups = 37, pads_before = [1, 1], pads_after = [1, 1]}
%pairs = concat(%a, %b) {axis = 1}
output product = %product
output turned = %turned
output window = %window
output pairs = %pairs)",
                   on_opencl("cpu", {{"opencl.compute_units", "7"}, {"opencl.lanes", "8"}}));
}

TEST(Desktop, KeepsToASmallWorkGroupLimit) {
  EXPECT_THAT(expect_agreement(kLayers, on_opencl("desktop", {{"opencl.max_work_group", "6"}})),
              Not(Contains(EndsWith("staged"))));
}

TEST(Mobile, WorksWithoutImages) {
  expect_agreement(kLayers, on_opencl("mobile", {{"opencl.images", "false"}}));
}

TEST(Halves, AreStoredWhenAskedFor) {
  const std::string graph = with_weights(kLayers);
  const embed::Model reference = compile_graph(graph);
  const Tensors inputs = random_inputs(reference);
  const Tensors expected = run_model(reference, inputs);
  for (const char* family : {"cpu", "mobile", "desktop"}) {
    SCOPED_TRACE(family);
    const Tensors actual = run_graph(graph, inputs, on_opencl(family, {{"opencl.fp16", "true"}}));
    EXPECT_TRUE(is_close(actual, expected, {.of_scale = 2e-3}));
    EXPECT_FALSE(is_close(actual, expected, {.of_scale = 1e-5}));
  }
}

TEST(Halves, AreSummedInSinglePrecision) {
  // In f16, a sum of ones stops at 2048.
  const Tensor ones = f32({4096, 1}, std::vector<double>(4096, 1));
  const std::string graph =
      concat("graft 1\ninput %x: f32[1, 4096]\nconst %w: f32[4096, 1] = ", ones.elements_text(),
             "\n%y = matmul(%x, %w)\noutput y = %y\n");
  const Tensors actual = run_graph(graph, {f32({1, 4096}, std::vector<double>(4096, 1))},
                                   on_opencl("mobile", {{"opencl.fp16", "true"}}));
  EXPECT_TRUE(is_close(actual[0], f32({1, 1}, {4096}), kExact));
}

TEST(Halves, LeaveWeightsThatWouldOverflow) {
  const Tensor large = f32({4096}, std::vector<double>(4096, 1e6));
  const std::string graph =
      concat("graft 1\ninput %x: f32[4096]\nconst %w: f32[4096] = ", large.elements_text(),
             "\n%y = add(%x, %w)\noutput y = %y\n");
  const Tensors actual = run_graph(graph, {Tensor::zeros(DType::f32, {4096})},
                                   on_opencl("mobile", {{"opencl.fp16", "true"}}));
  EXPECT_TRUE(is_close(actual[0], large, kExact));
}

TEST(Portable, KeepsALongSumPreciseWithoutF64) {
  constexpr int64_t kRows = 100'000;
  const std::string graph = concat("graft 1\ninput %x: f32[", kRows, R"(, 2]
%y = reduce(%x) {kind = "mean", axes = [0]}
output y = %y
)");
  const Tensors actual = run_graph(graph, {f32({kRows, 2}, std::vector<double>(2 * kRows, 0.1))},
                                   on_opencl("mobile", {{"opencl.portable", "true"}}));
  EXPECT_TRUE(is_close(actual[0], f32({1, 2}, {0.1, 0.1}), {.of_scale = 2e-5}));
}

TEST(Portable, RefusesF64ByName) {
  const Error error = error_of([] {
    compile_graph("graft 1\ninput %x: f64[3]\n%y = neg(%x)\noutput y = %y\n",
                  on_opencl("mobile", {{"opencl.portable", "true"}}));
  });
  EXPECT_EQ(error.code(), GRAFT_UNSUPPORTED);
  EXPECT_THAT(error.what(), HasSubstr("no f64"));
}

TEST(Sorting, SharesScratchSpaceAmongMoreRowsThanWorkItems) {
  expect_agreement(R"(
input %x: f32[2100, 5]
%v, %i = top_k(%x) {axis = 1, k = 3, largest = 1}
output v = %v
output i = %i)",
                   on_opencl("mobile", {{"opencl.portable", "true"}}), kExact);
}

TEST(Indices, OutOfRangeFailOneRunAndNotTheNext) {
  const embed::Model model = compile_graph(R"(graft 1
input %x: f32[3]
input %i: i64[2]
%y = gather(%x, %i) {axis = 0}
output y = %y
)",
                                           on_opencl("desktop"));
  const auto gather = [&](int64_t index) {
    return run_model(model,
                     {f32({3}, {4, 5, 6}), Tensor::of_integers(DType::i64, {2}, {0, index})});
  };
  EXPECT_THAT(error_of([&] { gather(3); }).what(), HasSubstr("out of range"));
  EXPECT_TRUE(is_close(gather(-1)[0], f32({2}, {4, 6}), kExact));
}

TEST(Config, NamesWhatIsAllowed) {
  const auto message = [](const Settings& settings) -> std::string {
    return error_of([&] { compile_graph(with_weights(kLayers), settings); }).what();
  };
  EXPECT_THAT(message(on_opencl("phone")), HasSubstr("auto, cpu, mobile or desktop"));
  EXPECT_THAT(message(on_opencl("mobile", {{"opencl.sub_groups", "yes"}})),
              HasSubstr("auto, on or off"));
  EXPECT_THAT(message(on_opencl("mobile", {{"opencl.compute_units", "-1"}})),
              HasSubstr("from 0 to 4096"));
  EXPECT_THAT(message(on_opencl("mobile", {{"opencl.fp16_arithmetic", "true"}})),
              HasSubstr("needs opencl.fp16"));
  EXPECT_THAT(message(on_opencl("auto", {{"opencl.device", "no such"}})),
              HasSubstr("the devices are 0: "));
}

TEST(SharedModel, ServesConcurrentRuns) {
  const std::string graph = with_weights(kLayers);
  const embed::Model model = compile_graph(graph, on_opencl("desktop"));
  const embed::Model reference = compile_graph(graph);
  std::vector<std::jthread> threads;
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    threads.emplace_back([&, seed] {
      const Tensors inputs = random_inputs(reference, seed);
      const Tensors expected = run_model(reference, inputs);
      for (int run = 0; run < 10; ++run) EXPECT_TRUE(is_close(run_model(model, inputs), expected));
    });
  }
}

// CTest expects a finding from this one, which shows that one elsewhere would be noticed, even
// between stores of one value.
TEST(Oclgrind, IsGivenARace) {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  ASSERT_EQ(clGetPlatformIDs(1, &platform, nullptr), CL_SUCCESS);
  ASSERT_EQ(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), CL_SUCCESS);
  const opencl::OwnedContext context(
      clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr));
  const opencl::OwnedQueue queue(clCreateCommandQueue(context.get(), device, 0, nullptr));
  const char* source = "__kernel void race(__global int* x) { *x = 1; }";
  const opencl::OwnedProgram program(
      clCreateProgramWithSource(context.get(), 1, &source, nullptr, nullptr));
  ASSERT_EQ(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr), CL_SUCCESS);
  const opencl::OwnedKernel kernel = opencl::create_kernel(program.get(), "race");
  const opencl::OwnedMemory x(clCreateBuffer(context.get(), 0, sizeof(cl_int), nullptr, nullptr));
  opencl::set_argument(kernel.get(), 0, x.get());
  const size_t items = 2;
  ASSERT_EQ(clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &items, nullptr, 0,
                                   nullptr, nullptr),
            CL_SUCCESS);
  EXPECT_EQ(clFinish(queue.get()), CL_SUCCESS);
}

}  // namespace
}  // namespace graft::test
