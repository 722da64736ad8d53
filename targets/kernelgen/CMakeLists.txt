add_library(graft_kernelgen STATIC
  fusion/elementwise.cpp
  fusion/epilogue.cpp
  fusion/grouping.cpp
  fusion/vector_math.cpp
  ir/builder.cpp
  ir/expr.cpp
  ir/size.cpp
  lower.cpp
  lowering/convolutions.cpp
  lowering/epilogues.cpp
  lowering/movement.cpp
  lowering/products.cpp
  lowering/storage.cpp
  lowering/tasks.cpp
  program/kernel_writer.cpp
  program/program.cpp
  program/tensor.cpp
  schedules/attention.cpp
  schedules/contraction.cpp
  schedules/cost_model.cpp
  schedules/gpu/contraction.cpp
  schedules/gpu/knobs.cpp
  schedules/knobs.cpp
  schedules/map.cpp
  schedules/reduce.cpp
  schedules/reduction.cpp
  schedules/sequential.cpp
  schedules/tile.cpp
  schedules/window.cpp
  schedules/winograd.cpp
  schedules/winograd_transform.cpp)
target_include_directories(graft_kernelgen PUBLIC ..)
target_link_libraries(graft_kernelgen PUBLIC Graft::sdk)
