#include "targets/op_suite/suite.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace graft::test::ops {
namespace {

Tensor repeated(const Tensor& vector) {
  constexpr int64_t kLeastLength = 67;
  Tensor longer = vector;
  while (longer.size() < kLeastLength || longer.size() % 16 == 0) {
    const bool only_one_more = longer.size() >= kLeastLength;
    const auto end =
        only_one_more ? vector.bytes.begin() + byte_width(vector.dtype) : vector.bytes.end();
    longer.bytes.insert(longer.bytes.end(), vector.bytes.begin(), end);
  }
  longer.dims = {longer.size()};
  return longer;
}

std::string describe(const Case& example) {
  std::string text = example.op + "(";
  for (const Tensor& operand : example.operands)
    text += concat(text.back() == '(' ? "" : ", ", operand.type_text());
  return concat(text, ") {", example.attributes, "}");
}

std::vector<Backend> backends() {
  return {{"reference", {.target = "reference", .opt_level = 0}},
          {"reference_optimised", {.target = "reference", .opt_level = 3}, true},
          {"cpu", {.target = "cpu", .opt_level = 0}},
          {"cpu_optimised", {.target = "cpu", .opt_level = 3}, true},
          {"clml",
           {.target = "clml,reference", .opt_level = 3, .config = {{"fallback", "true"}}},
           true},
          {"opencl_cpu",
           {.target = "opencl", .opt_level = 3, .config = {{"opencl.family", "cpu"}}},
           true},
          {"opencl_mobile",
           {.target = "opencl", .opt_level = 3, .config = {{"opencl.family", "mobile"}}},
           true},
          {"opencl_gpu",
           {.target = "opencl", .opt_level = 0, .config = {{"opencl.family", "desktop"}}}}};
}

}  // namespace

void Op::expect(Case example, Where where) {
  cases_.push_back(std::move(example));
  places_.push_back(where);
}

void Op::expect_elementwise(Case example, Where where) {
  for (Tensors* tensors : {&example.operands, &example.expected}) {
    for (Tensor& tensor : *tensors) tensor = tensor.rank() == 0 ? tensor : repeated(tensor);
  }
  expect(std::move(example), where);
}

void Op::verify() {
  ASSERT_FALSE(cases_.empty());
  Tensors inputs;
  const std::string text = graph_of(cases_, inputs);
  const Tensors outputs = run_graph(text, inputs, GetParam().settings);
  auto output = outputs.begin();
  for (size_t i = 0; i < cases_.size(); ++i) {
    for (const Tensor& expected : cases_[i].expected) {
      if (const auto result = is_close(*output++, expected, cases_[i].tolerance); !result) {
        ADD_FAILURE_AT(places_[i].file_name(), static_cast<int>(places_[i].line()))
            << describe(cases_[i]) << ": " << result.message();
      }
    }
  }
}

void Op::expect_bad_index(const Case& example, Where where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()),
                                   describe(example));
  Tensors inputs;
  const std::string text = graph_of({example}, inputs);
  const Error error = error_of([&] { run_graph(text, inputs, GetParam().settings); });
  EXPECT_EQ(error.code(), GRAFT_INVALID_INPUT) << error.what();
  EXPECT_THAT(error.what(), testing::HasSubstr("index"));
}

std::string Op::graph_of(const std::vector<Case>& cases, Tensors& inputs) {
  std::string declarations = "graft 1\n";
  std::string nodes;
  std::string outputs;
  for (size_t i = 0; i < cases.size(); ++i) {
    const Case& example = cases[i];
    for (size_t k = 0; k < example.expected.size(); ++k) {
      nodes += concat(k ? ", " : "", "%y", i, "_", k);
      outputs += concat("output y", i, "_", k, " = %y", i, "_", k, "\n");
    }
    nodes += concat(" = ", example.op, "(");
    for (size_t k = 0; k < example.operands.size(); ++k) {
      const Tensor& operand = example.operands[k];
      const std::string name = concat("%x", i, "_", k);
      nodes += concat(k ? ", " : "", name);
      if (k > 0 && GetParam().has_constant_operands) {
        declarations +=
            concat("const ", name, ": ", operand.type_text(), " = ", operand.elements_text(), "\n");
      } else {
        declarations += concat("input ", name, ": ", operand.type_text(), "\n");
        inputs.push_back(operand);
      }
    }
    nodes += example.attributes.empty() ? ")\n" : concat(") {", example.attributes, "}\n");
  }
  return declarations + nodes + outputs;
}

Tensor counting(DType dtype, const Dims& dims) {
  Tensor tensor = Tensor::zeros(dtype, dims);
  for (int64_t i = 0; i < tensor.size(); ++i) store_element(dtype, tensor.bytes.data(), i, i + 1);
  return tensor;
}

int64_t lowest(DType dtype) {
  return is_signed_integer(dtype) ? INT64_MIN >> (64 - bit_width(dtype)) : 0;
}

int64_t highest(DType dtype) { return ~lowest(dtype); }

Tolerance near(DType dtype) {
  switch (dtype) {
    case bf16: return {.of_element = 0x1p-7};
    case f16: return {.of_element = 0x1p-10};
    case f32: return {.of_element = 0x1p-20};
    default: return {.of_element = 0x1p-49};
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, Op, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

}  // namespace graft::test::ops
