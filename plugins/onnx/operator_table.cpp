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
| Weights | Initializers, also sparse or listed as inputs, and external data in the model's folder, of any size |
| Functions | Model-local functions are inlined, with their attributes, defaults and overloads |
| Sequences, optionals | Inside a model; its inputs and outputs are tensors |
| Operands that decide structure | A shape, axes, pads, `K`, scales or a trip count that comes from a small input binds that input to the value given, and the compiled model accepts no other. [Shapes](shapes.md) says which may be left to the run |
)";

void print_limits() {
  std::cout << "\n## Limits\n\n| What | At most |\n| --- | --- |\n"
            << "| Opset | " << kNewestOpset << " |\n"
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
  std::cout << kIntroduction;
  print_limits();
  print_operators("Standard operators", "From opset", true);
  print_operators("Other domains", "Version", false);
  print_refusals();
}
