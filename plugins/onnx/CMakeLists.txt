# ONNX's package refers to protobuf's target without finding it.
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# All but the entry point, which the generator of docs/operators.md shares.
add_library(graft-onnx STATIC
  control.cpp
  expression/broadcasting.cpp
  expression/integer.cpp
  expression/shapes.cpp
  expression/small_types.cpp
  expression/symbolic.cpp
  expression/tensor.cpp
  expression/views.cpp
  file/element_types.cpp
  file/model.cpp
  file/weights.cpp
  forks.cpp
  op.cpp
  open_sequence.cpp
  operators/activations.cpp
  operators/arithmetic.cpp
  operators/attention.cpp
  operators/blocks.cpp
  operators/control_flow.cpp
  operators/convolution.cpp
  operators/einsum.cpp
  operators/fourier.cpp
  operators/generators.cpp
  operators/gguf.cpp
  operators/group_query_attention.cpp
  operators/indexing.cpp
  operators/labels.cpp
  operators/legacy.cpp
  operators/linear_algebra.cpp
  operators/loss.cpp
  operators/microsoft.cpp
  operators/microsoft_quantized.cpp
  operators/normalization.cpp
  operators/operators.cpp
  operators/packing.cpp
  operators/pooling.cpp
  operators/quantization.cpp
  operators/random.cpp
  operators/recurrent.cpp
  operators/reductions.cpp
  operators/regions.cpp
  operators/resize.cpp
  operators/rotation.cpp
  operators/sampling.cpp
  operators/selection.cpp
  operators/sequences.cpp
  operators/shape.cpp
  operators/signal.cpp
  operators/slicing.cpp
  operators/window.cpp
  plugin_op.cpp
  ports.cpp
  schedule.cpp
  survey.cpp
  foreign.cpp translator.cpp)
target_include_directories(graft-onnx PUBLIC .)
target_link_libraries(graft-onnx PUBLIC Graft::sdk PRIVATE onnx_proto nlohmann_json::nlohmann_json)

graft_add_plugin(onnx SOURCES plugin.cpp LIBRARIES graft-onnx)

add_executable(graft-onnx-operators operator_table.cpp)
target_link_libraries(graft-onnx-operators PRIVATE graft-onnx)
