// What the reference backend promises beyond the op suite.
#include <gmock/gmock.h>
#include <malloc.h>

#include <algorithm>

#include "program.hpp"
#include "support/run.hpp"

namespace graft::test {
namespace {

using reference::Program;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Reference, AccumulatesInDouble) {
  const Tensors sums = run_graph(R"(graft 1
    input %x: f32[1, 1, 3]
    const %ones: f32[1, 1, 3] = [1, 1, 1]
    %column = reshape(%ones) {shape = [3, 1]}
    %a = reduce(%x) {kind = "sum", axes = [2]}
    %b = matmul(%x, %column)
    %c = conv(%x, %ones)
    %d = pool(%x) {kind = "sum", window = [3]}
    %all = concat(%a, %b, %c, %d) {axis = 2}
    output all = %all)",
                                 {f32({1, 1, 3}, {1e10, 1, -1e10})});
  EXPECT_EQ(sums.at(0), f32({1, 1, 4}, {1, 1, 1, 1}));
}

TEST(Reference, FreesEachValueAfterItsLastUse) {
  std::string text = "graft 1\ninput %v0: u8[1000000]\n";
  for (int i = 1; i <= 8; ++i) text += concat("%v", i, " = not(%v", i - 1, ")\n");
  const embed::Model model = compile_graph(text + "output y = %v8");

  std::vector<size_t> heap_sizes;
  const auto measure = [&](std::string_view, const graft_kernel_event&) {
    const struct mallinfo2 heap = mallinfo2();
    heap_sizes.push_back(heap.uordblks + heap.hblkhd);
  };
  run_model(model, random_inputs(model), {.on_kernel = measure});
  ASSERT_EQ(heap_sizes.size(), 8);
  EXPECT_LT(std::ranges::max(heap_sizes), heap_sizes.front() + 1'500'000);
}

TEST(Reference, StopsInTheMiddleOfANodeWhenCancelled) {
  // A window of 2^39 cells would take hours.
  const embed::Model model = compile_graph(R"(graft 1
    input %x: f32[1, 1, 1]
    %y = pool(%x) {kind = "max", window = [549755813888], pads_after = [549755813887]}
    output y = %y)");
  const Tensor x = f32({1, 1, 1}, {1});
  Tensor y = x;
  const graft_tensor input = model.inputs()[0].view(x.bytes.data());
  const graft_tensor output = model.outputs()[0].view(y.bytes.data());
  int polls = 0;
  const auto after_many_polls = [](void* self) -> int32_t {
    return ++*static_cast<int*>(self) > 20;
  };
  const graft_run_options options{
      sizeof options, &input, 1, &output, 1, {}, {after_many_polls, &polls}};
  EXPECT_EQ(graft_model_run(model.get(), &options), GRAFT_CANCELLED);
}

TEST(Reference, ProfilesEachNode) {
  const embed::Model model = compile_graph(R"(graft 1
    input %a: f32[2, 3]
    input %b: f32[3, 5]
    %product = matmul(%a, %b) from "dense"
    %y = mul(%product, %product)
    output y = %y)");
  std::vector<std::string> events;
  const auto record = [&](std::string_view, const graft_kernel_event& event) {
    events.push_back(concat(view(event.name), " '", view(event.sources), "' ", event.flops,
                            " flops ", event.bytes, " bytes"));
  };
  run_model(model, random_inputs(model), {.on_kernel = record});
  EXPECT_THAT(events, ElementsAre("matmul 'dense' 60 flops 124 bytes", "mul '' 0 flops 80 bytes"));
}

TEST(Reference, NamesTheNodeAndTheIndexThatIsOutOfRange) {
  const Error error = error_of([] {
    run_graph(R"(graft 1
      input %i: i64[]
      const %table: f32[2] = [1, 2]
      %y = gather(%table, %i) from "embedding"
      output y = %y)",
              {Tensor::of(DType::i64, {}, {7})});
  });
  EXPECT_THAT(error.what(),
              HasSubstr("node 'embedding' (gather): index 7 is out of range for an extent of 2"));
}

Program sound_program() {
  return {.slots = {{DType::f32, {2}}, {DType::f32, {2}, 0}, {DType::f32, {2}}},
          .inputs = {0},
          .outputs = {2},
          .steps = {{"add", "a node", {0, 1}, {2}, {{"name", {1, -2}, 0.5, "text"}}}}};
}

graft_code outcome_of_decoding(std::string_view bytes) {
  return error_of([&] { reference::decode(bytes, 8); }).code();
}

TEST(ReferencePayload, DecodesToWhatWasEncodedAndNoPartOfItDoes) {
  const std::string bytes = encode(sound_program());
  EXPECT_EQ(encode(reference::decode(bytes, 8)), bytes);
  for (size_t length = 0; length < bytes.size(); ++length)
    EXPECT_EQ(outcome_of_decoding(bytes.substr(0, length)), GRAFT_INVALID_INPUT) << length;
  EXPECT_EQ(outcome_of_decoding(bytes + 'x'), GRAFT_INVALID_INPUT);
}

TEST(ReferencePayload, RefusesAProgramThatWouldReachOutsideItsMemory) {
  const std::vector<void (*)(Program&)> faults = {
      [](Program& p) { p.slots[0].dtype = static_cast<DType>(0); },
      [](Program& p) { p.slots[1].dims = {-1}; },  // Only a constant may not have an open extent.
      [](Program& p) { p.slots[0].dims = {INT64_MAX, 2}; },
      [](Program& p) { p.slots[1].dims = {3}; },
      [](Program& p) { p.slots[1] = {DType::f32, {1}, 1}; },
      [](Program& p) { p.steps[0].inputs = {0, 3}; },
      [](Program& p) { p.steps[0].inputs = {0, 2}; },
      [](Program& p) { p.steps[0].outputs = {2, 1}; },
      [](Program& p) { p.outputs = {0}; },
      [](Program& p) { p.outputs = {2, 2}; }};
  for (size_t i = 0; i < faults.size(); ++i) {
    Program program = sound_program();
    faults[i](program);
    EXPECT_EQ(outcome_of_decoding(encode(program)), GRAFT_INVALID_INPUT) << "fault " << i;
  }
}

}  // namespace
}  // namespace graft::test
