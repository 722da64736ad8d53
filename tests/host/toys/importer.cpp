// An importer that uses each of the host's services, for a format with one statement a line:
//
//   toy
//   input NAME DIM...     an f32 input; a word is a dynamic dimension, and "*" an unknown rank
//   default NAME          an f32[1] input whose default is 5
//   reshape NAME RANK     reshapes the latest value as an i64 input says
//   add PATH OFFSET       adds two floats from that file to the latest value
//   warn                  logs a warning
//   output NAME           the latest value, negated
#include "graft/importer.hpp"

#include <cctype>
#include <sstream>

namespace graft::test {
namespace {

std::string_view text_of(std::span<const std::byte> content) {
  return {reinterpret_cast<const char*>(content.data()), content.size()};
}

bool recognizes(std::span<const std::byte> content) noexcept {
  return text_of(content).starts_with("toy\n");
}

Value declare(Import& import, const std::string& name, std::istream& words) {
  DeclaredInput input{name, DType::f32, std::vector<DeclaredDim>()};
  for (std::string word; words >> word;) {
    if (word == "*") return import.add_input({name, DType::f32});
    input.shape->push_back(std::isdigit(word[0]) ? DeclaredDim{std::stoll(word)}
                                                 : DeclaredDim{-1, word});
  }
  return import.add_input(input);
}

void read(Import& import, const Context& context) {
  Graph& graph = import.graph();
  std::istringstream lines{std::string(text_of(import.content()))};
  Value latest;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string verb;
    std::string name;
    int64_t number = 0;
    words >> verb >> name;
    if (verb == "input") {
      latest = declare(import, name, words);
    } else if (verb == "default") {
      latest = import.add_input({name, DType::f32, std::vector<DeclaredDim>{{1}}, true});
      if (!latest) latest = graph.constant<float>(DType::f32, {1}, {5});
    } else if (verb == "reshape" && words >> number) {
      const Value operand =
          import.add_input({name, DType::i64, std::vector<DeclaredDim>{{number}}});
      if (import.inputs_only()) continue;
      const Value shape = import.evaluate_shape_operand(graph.add("abs", {operand}));
      latest = graph.add("reshape", {latest}, {{"shape", shape.to_vector<int64_t>()}});
    } else if (import.inputs_only()) {
      continue;
    } else if (verb == "add" && words >> number) {
      latest =
          graph.add("add", {latest, import.add_external_constant(DType::f32, {2}, name, number)});
    } else if (verb == "warn") {
      context.log(GRAFT_LOG_WARNING, "mind the gap");
    } else if (verb == "output") {
      import.add_output(name, graph.add("neg", {latest}));
    }
  }
}

}  // namespace
}  // namespace graft::test

GRAFT_PLUGIN(R"({"name": "toy", "provides": [{"kind": "importer"}]})",
             graft::importer<graft::test::recognizes, graft::test::read>("toy"))
