// Writes docs/operators.md to standard output.
#include <iostream>

#include "operators/operators.hpp"

namespace graft::onnx {
namespace {

constexpr std::string_view kIntroduction = R"(# ONNX operators

<!-- Generated: build/bin/graft-onnx-operators > docs/operators.md -->

The `onnx` plugin lowers these operators onto the ops of [the graph](graph.md), so each works on every backend.
A model that needs another one is refused with exit code 3, and the message lists all of them. So is an attribute, or a
value of one, that the importer does not know. Nodes that no output needs are neither imported nor refused.

| Subject | What is supported |
| --- | --- |
| Element types | `bool`, the integers of 8 to 64 bits, `float16`, `bfloat16`, `float` and `double`. The 2- and 4-bit integers, the 4- and 8-bit floats, and strings as labels, [stand behind those](#what-a-ports-numbers-mean) |
| Weights | Initializers, also sparse or listed as inputs, and [external data](embedding.md#inputs) of any size |
| Functions | Model-local functions are inlined, with their attributes, defaults and overloads |
| Sequences, optionals | Inside a model, and a sequence as an output |
| `ai.onnx.ml` | `ZipMap` here, and all that computes with numbers or labels in [the plugin `onnx-ml`](graph.md#ops-of-bundled-plugins) |
| Random operators | A counter-based generator. With a `seed`, each run on each backend gives the same numbers; without, each run gives fresh ones |
| Operands that decide structure | A shape, axes, pads, `K`, scales or a trip count that comes from an input is [read in each run](shapes.md#onnx-shape-arithmetic). If all shapes are fixed by examples, and that input has one, it is bound to the example's value instead |
)";

constexpr std::string_view kDifferences = R"(
## What a port's numbers mean

An input or output of a type that the graph lacks is a plain tensor, and its port's `meaning` is JSON that says how to read it.
[Python](python.md) converts such values; C and the command line see the numbers.

| `meaning` | The tensor |
| --- | --- |
| `{"type": "int4"}`, and `uint4`, `int2`, `uint2` | `i8` or `u8`, one value in each element |
| `{"type": "float8e4m3fn"}`, and the other small floats | `u8`, the bits of one value in each element |
| `{"type": "string", "texts": [...]}` | `i64` indices into `texts`. Give a string that is not listed any higher number |
| `{"type": "maps", "keys": [...]}` | `ZipMap`'s matrix, with a column for each key |
| `{"type": "sequence", "shapes": NAME}` | All elements, flat and in order. The output `NAME` has a row with each tensor's shape |
| `"cache_of": INPUT` | It continues that input, which [may have spare rows](language-models.md#the-state) along its third axis. With `"window": N` it keeps its size, of at least that many rows |
| `"rank_may_vary": true` | At some sizes the model has other ranks, and [a run is refused](shapes.md#ranks) |

## Differences from ONNX Runtime

Where the standard is silent, Graft follows ONNX Runtime 1.32, and where the two part, the standard. These results differ:

| Case | Graft | ONNX Runtime |
| --- | --- | --- |
| `Loop` with a trip count and no condition | Runs all steps, as the standard says | Stops when the body's condition is false |
| `Slice` backwards to an end of `INT64_MAX` or `INT32_MAX` | Nothing: the standard clamps the end to the last element | All elements down to the first |
| A pool with `VALID` and `ceil_mode` | No partial window, by the standard's formula | One more window |
| A pool with `SAME_UPPER` or `SAME_LOWER` and dilations | `ceil(input / stride)` cells, as the standard says | Pads as if there were no dilation, and gives fewer |
| The same, with a stride so long that the windows need no padding | The first window starts at the first cell | Starts further in, or refuses |
| `ConvTranspose` with `SAME_UPPER` or `SAME_LOWER` and a stride longer than the kernel | `input * stride` cells, as the standard says | Fewer |
| `Resize` by scales that change no size, such as 1.2 on 4 cells | Interpolates at that scale, as the standard says | Copies the input |
| Linear `Resize` of integers | Truncates the exact result | Truncates a rounded one, which may be 1 less |
| `Cast` of NaN, or of a float past 32 bits (64 for `uint32` and the 64-bit types), to an integer | NaN is 0. Others saturate at that width, and then wrap | Depends on the processor |
| `Cast` of a float to 4 or 2 bits | Truncates, and gives 0 if that does not fit, as the standard's tests | Rounds, and wraps |
| NaN in `ArgMax`, `ArgMin`, `TopK` and `Unique` | Ranks above all numbers | Depends on its position |
| `DFT` of a length that is no power of two | As accurate as any other | Off by 0.1% at 16,000 samples |
| Random operators with a `seed` | The same numbers in each run | Other numbers, which go on from run to run |
| Trees of two classes whose leaves vote for both; a `post_transform` of one target's trees | As the standard's evaluator | Has rules of its own |
| An integer divided by zero | 0 | Fails |
)";

void print_limits() {
  std::cout << "\n## Limits\n\n| What | At most |\n| --- | --- |\n"
            << "| Subgraphs and function calls inside each other | " << kMaxNesting << " |\n"
            << "| Steps of a loop that has to be unrolled, as for a library of fixed sizes | "
            << kMaxSteps << " |\n"
            << "| Nodes added by unrolling and inlining | " << kMaxUnrolledNodes << " |\n"
            << "| Entries of all tables that are computed for Resize, Pad and DFT | "
            << kMaxTableEntries << " |\n";
}

void print_operators(std::string_view heading, std::string_view since, bool is_standard) {
  std::cout << "\n## " << heading << "\n\n| Operator | " << since
            << " | Notes |\n| --- | --- | --- |\n";
  for (const auto& [type, entry] : all_operators()) {
    if ((type.find('.') == std::string_view::npos) != is_standard) continue;
    std::cout << "| " << type << " | " << entry.since << " | " << entry.note
              << (entry.note.empty() ? "|\n" : " |\n");
  }
}

void print_refusals() {
  std::cout << "\n## Refused\n\n| Because | Operators |\n| --- | --- |\n";
  for (const Refusal& refusal : all_refusals()) {
    std::cout << "| " << refusal.reason << " |";
    for (const std::string_view type : refusal.types)
      std::cout << ' ' << type << (type == refusal.types.back() ? " |\n" : ",");
  }
}

}  // namespace
}  // namespace graft::onnx

int main() {
  using namespace graft::onnx;
  std::cout << kIntroduction << "| Opsets | Up to " << kNewestOpset
            << ". A newer one is read as that, with a notice, unless a node has an attribute, an "
               "input or an output that the importer does not know |\n";
  std::cout << kDifferences;
  print_limits();
  print_operators("Standard operators", "From opset", true);
  print_operators("Other domains", "Version", false);
  print_refusals();
}
