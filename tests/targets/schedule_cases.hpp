// A graph for each of kernelgen's schedules, on sizes that divide no tile.
#pragma once

#include <string>
#include <vector>

namespace graft::test {

struct ScheduleCase {
  const char* name;
  // How their names start on a processor, leaving out those that only move data.
  std::vector<std::string> kernels;
  const char* graph;
};

inline const std::vector<ScheduleCase> kScheduleCases{
    {"product_takes_bias_residual_and_gelu", {"matmul"}, R"(
input %x: f32[2, 19, 37]
input %skip: f32[2, 19, 75]
weights %w: 37 75
weights %b: 75
%m = matmul(%x, %w, %b)
%s = add(%m, %skip)
%y = gelu(%s)
output y = %y)"},
    {"product_of_two_inputs_broadcasts", {"matmul"}, R"(
input %a: f32[3, 1, 9, 21]
input %b: f32[2, 35, 21]
%t = transpose(%b) {perm = [0, 2, 1]}
%y = matmul(%a, %t)
output y = %y)"},
    {"stem_and_pool", {"conv 7x7", "max"}, R"(
input %x: f32[1, 3, 37, 61]
weights %w: 24 3 7 7
weights %b: 24
%c = conv(%x, %w, %b) {strides = [2, 2], pads_before = [3, 3], pads_after = [3, 3]}
%r = relu(%c)
%y = pool(%r) {kind = "max", window = [3, 3], strides = [2, 2], pads_before = [1, 1], pads_after = [1, 1]}
output y = %y)"},
    {"grouped_dilated_volume", {"conv 2x3x2"}, R"(
input %x: f32[2, 18, 4, 9, 7]
weights %w: 15 6 2 3 2
%y = conv(%x, %w) {groups = 3, dilations = [1, 2, 1], pads_before = [1, 0, 2], pads_after = [0, 1, 0]}
output y = %y)"},
    {"winograd_with_ragged_patches", {"winograd"}, R"(
input %x: f32[2, 37, 21, 19]
input %skip: f32[2, 43, 21, 18]
weights %w: 43 37 3 3
weights %b: 43
%c = conv(%x, %w, %b) {pads_before = [2, 0], pads_after = [0, 1]}
%s = add(%c, %skip)
%y = relu(%s)
output y = %y)"},
    {"winograd_on_a_small_image", {"winograd"}, R"(
input %x: f32[1, 64, 7, 7]
weights %w: 96 64 3 3
%y = conv(%x, %w) {pads_before = [1, 1], pads_after = [1, 1]}
output y = %y)"},
    {"squeeze_and_excite_leaves_no_multiply",
     {"depthwise", "reduce mean", "conv 1x1", "conv 1x1"},
     R"(
input %x: f32[2, 21, 17, 33]
weights %d: 21 1 5 5
weights %e: 21 21 1 1
weights %p: 10 21 1 1
%c = conv(%x, %d) {groups = 21, pads_before = [2, 2], pads_after = [2, 2]}
%a = silu(%c)
%m = reduce(%a) {kind = "mean", axes = [2, 3]}
%f = conv(%m, %e)
%s = sigmoid(%f)
%g = mul(%s, %a)
%y = conv(%g, %p)
output y = %y)"},
    {"average_with_a_wide_window", {"average"}, R"(
input %x: f32[1, 5, 70]
%y = pool(%x) {kind = "average", window = [13], dilations = [2], pads_before = [9], pads_after = [20]}
output y = %y)"},
    {"transposed_convolution_by_phases", {"conv 2", "conv 1", "conv 1"}, R"(
input %x: f32[1, 6, 11]
weights %w: 6 9 4
weights %b: 18
%y = conv_transpose(%x, %w, %b) {groups = 2, strides = [3], pads_before = [3], pads_after = [-2]}
output y = %y)"},
    {"attention_with_a_mask", {"attention"}, R"(
input %q: f32[2, 3, 13, 20]
input %k: f32[2, 3, 71, 20]
input %v: f32[2, 3, 71, 27]
input %mask: f32[2, 1, 1, 71]
%y = attention(%q, %k, %v, %mask) {scale = 0.7}
output y = %y)"},
    {"norm_then_softmax_across_rows", {"layer_norm", "softmax"}, R"(
input %x: f32[3, 19, 45]
weights %s: 19 1
weights %b: 45
%n = layer_norm(%x, %s, %b) {axis = 1, epsilon = 1e-5}
%y = softmax(%n) {axis = 1}
output y = %y)"},
};

}  // namespace graft::test
