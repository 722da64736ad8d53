add_subdirectory(api)
find_package(OpenCL REQUIRED)
find_library(GRAFT_XXHASH_LIBRARY xxhash REQUIRED)

add_library(graft_opencl_selection STATIC selection.cpp)
target_link_libraries(graft_opencl_selection PUBLIC graft_opencl_api)

graft_add_plugin(opencl-device
  SOURCES device/device.cpp device/programs.cpp
  LIBRARIES graft_opencl_selection ${GRAFT_XXHASH_LIBRARY})
