// kernelgen's schedules with open dimensions: one compile against `reference` at many shapes, from
// empty to past a tile, and growing as well as shrinking.
#include <gmock/gmock.h>

#include "support/compare.hpp"
#include "targets/graphs.hpp"

namespace graft::test {
namespace {

struct Case {
  const char* name;
  int64_t least;  // Of the symbols h and w; n starts at 0.
  const char* graph;
  // How the names of kernels start that run at one shape or another.
  std::vector<std::string> kernels_on_cpu;
};

const std::vector<Case> kCases{
    {"product_with_open_rows", 0, R"(
input %x: f32[n, h, 21]
weights %u: 21 37
weights %b: 37
weights %v: 37 21
%m = matmul(%x, %u, %b)
%g = gelu(%m)
%p = matmul(%g, %v)
%y = add(%p, %x)
output y = %y)"},
    {"product_with_all_open", 0, R"(
input %a: f32[n, h, w]
input %b: f32[h, w]
input %c: f32[h]
%t = transpose(%b) {perm = [1, 0]}
%m = matmul(%a, %t, %c)
%y = relu(%m)
output y = %y)"},
    {"attention",
     0,
     R"(
input %q: f32[n, 2, h, 12]
input %k: f32[n, 2, w, 12]
input %v: f32[n, 2, w, 9]
input %mask: f32[n, 1, h, w]
%y = attention(%q, %k, %v, %mask) {scale = 0.7}
output y = %y)",
     {"attention"}},
    {"winograd",
     1,
     R"(
input %x: f32[n, 32, h, w]
weights %u: 32 32 3 3
%c = conv(%x, %u) {pads_before = [1, 1], pads_after = [1, 1]}
%y = add(%c, %x)
output y = %y)",
     {"winograd", "conv 3x3"}},
    {"inverted_residual_with_squeeze_and_excite", 1, R"(
input %x: f32[n, 8, h, w]
weights %u: 40 8 1 1
weights %d: 40 1 5 5
weights %v: 8 40 1 1
%c = conv(%x, %u)
%r = hard_swish(%c)
%e = conv(%r, %d) {groups = 40, strides = [2, 2], pads_before = [2, 2], pads_after = [2, 2]}
%m = reduce(%e) {kind = "mean", axes = [2, 3]}
%g = sigmoid(%m)
%s = mul(%e, %g)
%y = conv(%s, %v)
output y = %y)"},
    {"strided_convolution_and_pools", 1, R"(
input %x: f32[n, 3, h, w]
weights %u: 18 3 3 3
weights %d: 18 1 3 3
%c = conv(%x, %u) {strides = [2, 2], pads_before = [1, 1], pads_after = [1, 1]}
%p = pool(%c) {kind = "max", window = [3, 3], pads_before = [1, 1], pads_after = [1, 1]}
%e = conv(%p, %d) {groups = 18, pads_before = [1, 1], pads_after = [1, 1]}
%a = pool(%e) {kind = "average", window = [2, 3], strides = [1, 2], pads_before = [1, 2]}
%m = reduce(%e) {kind = "mean", axes = [2, 3]}
output a = %a
output m = %m)"},
    {"transposed_convolution", 2, R"(
input %x: f32[n, 4, w]
weights %u: 4 5 4
%y = conv_transpose(%x, %u) {strides = [3], pads_before = [3], pads_after = [2]}
output y = %y)"},
    {"reductions", 0, R"(
input %x: f32[n, h, w]
input %s: f32[w]
%inner = reduce(%x) {kind = "mean", axes = [2]}
%outer = reduce(%x) {kind = "max", axes = [1]}
%all = reduce(%x) {kind = "sum", axes = [0, 2]}
%soft = softmax(%x) {axis = 1}
%norm = layer_norm(%x, %s, %s) {axis = 2, epsilon = 0.1}
output inner = %inner
output outer = %outer
output all = %all
output soft = %soft
output norm = %norm)"},
    {"movement", 1, R"(
input %x: f32[n, h, w]
input %z: f32[n, w, w]
const %fill: f32[] = [7]
%joined = concat(%x, %z) {axis = 1}
%turned = transpose(%joined) {perm = [2, 0, 1]}
%flat = reshape(%turned) {shape = [w * n * (h + w)]}
%back = slice(%x) {starts = [0, h - 1, 0], shape = [n, h, (w + 1) / 2], steps = [1, -1, 2]}
%padded = pad(%back, %fill) {before = [1, n, 0], after = [0, 0, 2]}
%rows = iota() {shape = [h]}
%picked = gather(%joined, %rows) {axis = 1}
%count = extent() {value = [h * w + 1]}
output flat = %flat
output padded = %padded
output picked = %picked
output count = %count)"},
    {"sequences", 2, R"(
input %x: f32[n, w]
input %z: f32[w, 3]
%sums = scan(%x) {kind = "sum", axis = 1}
%best, %where = top_k(%x) {axis = 1, k = 2}
%rows = iota() {shape = [w]}
%twice = scatter(%z, %rows, %z) {combine = "add"}
output sums = %sums
output best = %best
output where = %where
output twice = %twice)"},
    {"rankings_with_ties", 5, R"(
input %x: f32[n, h, w]
%coarse = round(%x)
%best, %where = top_k(%coarse) {axis = 2, k = 1}
%few, %of_few = top_k(%coarse) {axis = 2, k = 5, largest = 0}
%down, %of_down = top_k(%coarse) {axis = 1, k = 3}
%all = sort(%x) {axis = 2}
%order = sort(%coarse) {axis = 2, largest = 0}
%head = slice(%order) {starts = [0, 0, 0], shape = [n, h, w / 2]}
%rows = reshape(%coarse) {shape = [n * w, h]}
%ranks = rank_rows(%rows)
%sums = scan(%x) {kind = "sum", axis = 1}
output where = %where
output few = %few
output of_few = %of_few
output down = %down
output of_down = %of_down
output all = %all
output head = %head
output ranks = %ranks
output sums = %sums)"},
    {"suppression", 0, R"(
input %boxes: f32[n, w, 4]
input %scores: f32[n, h, w]
const %two: i64[] = [2]
const %many: i64[] = [1000]
const %overlap: f32[] = [0.0625]
const %floor: f32[] = [-0.5]
%few = suppress_boxes(%boxes, %scores, %two, %overlap)
%all = suppress_boxes(%boxes, %scores, %many, %overlap, %floor)
output few = %few
output all = %all)"},
    {"transposes", 0, R"(
input %x: f32[n, h, w]
input %planes: f32[3, w]
%t = transpose(%x) {perm = [0, 2, 1]}
%pixels = transpose(%planes) {perm = [1, 0]}
%flat = reshape(%x) {shape = [n * h * w, 1]}
%minus = neg(%flat)
%columns = concat(%flat, %minus, %flat, %flat, %minus) {axis = 1}
output t = %t
output pixels = %pixels
output columns = %columns)"},
    {"windows_over_planes",
     1,
     R"(
input %x: f32[n, 2, h, w]
weights %d: 2 1 3 2
weights %b: 2
%c = conv(%x, %d, %b) {groups = 2, dilations = [1, 2], pads_before = [1, 2], pads_after = [1, 0]}
%blurred = relu(%c)
%near = pool(%x) {kind = "max", window = [2, 3], strides = [1, 2], pads_before = [1, 1], pads_after = [0, 1]}
%far = pool(%x) {kind = "max", window = [5, 4], strides = [2, 1], pads_before = [2, 3], pads_after = [2, 0]}
%squares = mul(%x, %x)
%energy = reduce(%squares) {kind = "mean", axes = [1, 2]}
output blurred = %blurred
output near = %near
output far = %far
output energy = %energy)",
     {"fold max", "fold mean", "fold sum"}},
};

const std::map<std::string, Settings> kBackends{
    {"cpu_4", on_cpu(4, 3)},
    {"cpu_16", on_cpu(16, 2)},
    {"opencl_cpu", on_opencl("cpu")},
    {"opencl_mobile", on_opencl("mobile", {{"opencl.portable", "true"}})},
    {"opencl_desktop", on_opencl("desktop")}};

Tensors inputs_at(const embed::Model& model, const std::map<std::string, int64_t>& symbols) {
  Random random(3);
  Tensors inputs;
  for (const embed::Port& port : model.inputs()) {
    Dims dims = port.dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] < 0) dims[axis] = symbols.at(port.dim_names[axis]);
    }
    inputs.push_back(random.tensor(port.dtype, dims));
  }
  return inputs;
}

class OpenShapes : public testing::TestWithParam<std::tuple<std::string, Case>> {};

TEST_P(OpenShapes, MatchReference) {
  const auto& [backend, example] = GetParam();
  const std::string graph =
      with_weights(concat("symbol n: 0..8\nsymbol h: ", example.least,
                          "..2000\nsymbol w: ", example.least, "..100000", example.graph));
  const embed::Model reference = compile_graph(graph);
  const embed::Model model = compile_graph(graph, kBackends.at(backend));
  const int64_t least = example.least;
  std::vector<std::string> kernels;
  for (const auto& [n, h, w] : std::vector<std::array<int64_t, 3>>{{2, 3, 5},
                                                                   {1, 1, 1},
                                                                   {1, 2, 67},
                                                                   {2, 19, 7},
                                                                   {0, 4, 4},
                                                                   {1, least, 9},
                                                                   {3, 2, least},
                                                                   {1, 8, 16},
                                                                   {1, 12, 24},
                                                                   {1, 17, 35}}) {
    SCOPED_TRACE(concat("n = ", n, ", h = ", h, ", w = ", w));
    const Tensors inputs =
        inputs_at(model, {{"n", n}, {"h", std::max(h, least)}, {"w", std::max(w, least)}});
    const Profiled actual = run_profiled(model, inputs);
    EXPECT_TRUE(is_close(actual.outputs, run_model(reference, inputs)));
    kernels.insert(kernels.end(), actual.kernels.begin(), actual.kernels.end());
  }
  if (!backend.starts_with("cpu")) return;
  for (const std::string& name : example.kernels_on_cpu)
    EXPECT_THAT(kernels, testing::Contains(testing::StartsWith(name)));
}

INSTANTIATE_TEST_SUITE_P(Backends, OpenShapes,
                         testing::Combine(testing::Values("cpu_4", "cpu_16", "opencl_cpu",
                                                          "opencl_mobile", "opencl_desktop"),
                                          testing::ValuesIn(kCases)),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param).name;
                         });

}  // namespace
}  // namespace graft::test
