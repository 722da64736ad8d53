# ONNX's package refers to protobuf's target without finding it.
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

# All but the entry point, which the generator of docs/operators.md shares.
add_library(graft-onnx STATIC
  expression/integer.cpp
  expression/shapes.cpp
  expression/symbolic.cpp
  expression/tensor.cpp
  expression/views.cpp
  file/model.cpp
  file/weights.cpp
  op.cpp
  operators/activations.cpp
  operators/arithmetic.cpp
  operators/attention.cpp
  operators/control_flow.cpp
  operators/convolution.cpp
  operators/einsum.cpp
  operators/generators.cpp
  operators/gguf.cpp
  operators/indexing.cpp
  operators/linear_algebra.cpp
  operators/loss.cpp
  operators/microsoft.cpp
  operators/normalization.cpp
  operators/operators.cpp
  operators/packing.cpp
  operators/pooling.cpp
  operators/quantization.cpp
  operators/recurrent.cpp
  operators/reductions.cpp
  operators/resize.cpp
  operators/sampling.cpp
  operators/selection.cpp
  operators/sequences.cpp
  operators/shape.cpp
  operators/signal.cpp
  operators/slicing.cpp
  operators/window.cpp
  plugin_op.cpp
  schedule.cpp
  survey.cpp
  translator.cpp)
target_include_directories(graft-onnx PUBLIC .)
target_link_libraries(graft-onnx PUBLIC Graft::sdk PRIVATE onnx_proto)

graft_add_plugin(onnx SOURCES plugin.cpp LIBRARIES graft-onnx)

add_executable(graft-onnx-operators operator_table.cpp)
target_link_libraries(graft-onnx-operators PRIVATE graft-onnx)
