add_subdirectory(api)
find_package(OpenCL REQUIRED)

add_library(graft_opencl_selection STATIC selection.cpp)
target_link_libraries(graft_opencl_selection PUBLIC graft_opencl_devices)

graft_add_plugin(opencl-device
  SOURCES device/device.cpp device/programs.cpp
  LIBRARIES graft_opencl_selection)

find_package(nlohmann_json 3.11 REQUIRED)
add_library(graft_opencl_plan STATIC plan.cpp)
target_include_directories(graft_opencl_plan PUBLIC ..)
target_link_libraries(graft_opencl_plan PUBLIC Graft::sdk PRIVATE nlohmann_json::nlohmann_json)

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
    codegen/printer.cpp
    codegen/ranges.cpp
  LIBRARIES graft_kernelgen graft_opencl_plan graft_opencl_selection)
