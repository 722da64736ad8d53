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
| Element types | `bool`, the integers of 8 to 64 bits, `float16`, `bfloat16`, `float` and `double` |
| Weights | Initializers, also sparse or listed as inputs, and [external data](embedding.md#inputs) of any size |
| Functions | Model-local functions are inlined, with their attributes, defaults and overloads |
| Sequences, optionals | Inside a model; its inputs and outputs are tensors |
| Operands that decide structure | A shape, axes, pads, `K`, scales or a trip count that comes from a small input binds that input to the value given, and the compiled model accepts no other. [Shapes](shapes.md) says which may be left to the run |
)";

constexpr std::string_view kDifferences = R"(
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
| NaN in `ArgMax`, `ArgMin`, `TopK` and `Unique` | Ranks above all numbers | Depends on its position |
| An integer divided by zero | 0 | Fails |
)";

void print_limits() {
  std::cout << "\n## Limits\n\n| What | At most |\n| --- | --- |\n"
            << "| Subgraphs and function calls inside each other | " << kMaxNesting << " |\n"
            << "| Steps of a loop or recurrent layer, and tensors in a sequence | " << kMaxSteps
            << " |\n"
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
