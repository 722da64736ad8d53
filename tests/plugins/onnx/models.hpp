// Small models, written in ONNX's own text syntax.
#pragma once

#include <onnx/onnx_pb.h>

#include "support/run.hpp"

namespace graft::test {

// `body` is "<initializers> { nodes }", and functions may follow it. The inputs are named a, b, c
// and so on, and the outputs y, z and w. An underscore is an optional input that is left out.
::onnx::ModelProto make_model(std::string_view body, const Tensors& inputs, int opset = 21,
                              size_t output_count = 1);

// Compiles with the inputs as examples, so that one may decide a shape.
embed::Model compile_for(const embed::Source& source, const Tensors& inputs,
                         const Settings& settings = {}, embed::CompileOptions options = {});

Tensors run_onnx(const ::onnx::ModelProto& model, const Tensors& inputs,
                 const Settings& settings = {}, const embed::CompileOptions& options = {});

// The graph's text as the importer leaves it.
std::string imported_text(const ::onnx::ModelProto& model);

// Each backend at levels 0 and 3.
std::vector<Settings> all_settings();

inline Tensor i64(const Dims& dims, const Dims& numbers) {
  return Tensor::of_integers(DType::i64, dims, numbers);
}

inline Tensor flags(const Dims& dims, const Dims& numbers) {
  return Tensor::of_integers(DType::boolean, dims, numbers);
}

// 1, 2, 3, ... as f32.
Tensor counting(const Dims& dims);

}  // namespace graft::test
