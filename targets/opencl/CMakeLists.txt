add_subdirectory(api)
find_package(OpenCL REQUIRED)

add_library(graft_opencl_selection STATIC selection.cpp)
target_link_libraries(graft_opencl_selection PUBLIC graft_opencl_devices)

graft_add_plugin(opencl-device
  SOURCES device/device.cpp device/programs.cpp
  LIBRARIES graft_opencl_selection)

add_library(graft_opencl_plan STATIC plan.cpp)
target_link_libraries(graft_opencl_plan PUBLIC graft_launch)

graft_add_plugin(opencl-runtime
  SOURCES runtime/peak.cpp runtime/runtime.cpp
  LIBRARIES graft_opencl_api graft_opencl_plan)

graft_add_plugin(opencl-codegen
  SOURCES
    codegen/c_text.cpp
    codegen/codegen.cpp
    codegen/group_probe.cpp
    codegen/hardware.cpp
    codegen/limits.cpp
    codegen/payload.cpp
    codegen/preamble.cpp
    codegen/printer.cpp
    codegen/ranges.cpp
  LIBRARIES graft_launch_builder graft_opencl_plan graft_opencl_selection)
