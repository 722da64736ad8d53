add_library(graft_cpu_plan STATIC plan.cpp)
target_link_libraries(graft_cpu_plan PUBLIC graft_launch)

graft_add_plugin(cpu-runtime
  SOURCES runtime/host_processor.cpp runtime/memory.cpp runtime/runtime.cpp
  LIBRARIES graft_cpu_plan ${CMAKE_DL_LIBS})
# The peak is measured with fused multiply-adds in registers, whatever the build type.
set_source_files_properties(runtime/host_processor.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

if(NOT GRAFT_BUILD_COMPILER)
  return()
endif()

graft_add_plugin(cpu-codegen
  SOURCES
    codegen/codegen.cpp
    codegen/instructions.cpp
    codegen/llvm_printer.cpp
    codegen/processor.cpp
    codegen/weight_pool.cpp
    export/bounds.cpp
    export/driver.cpp
    export/entries.cpp
    export/inference.cpp
    export/library.cpp
    export/model.cpp
    export/processor_check.cpp
    export/script.cpp
    export/sources.cpp
  LIBRARIES graft_cpu_plan graft_launch_builder graft_llvm)
