# What any backend on the shared OpenCL device builds against.
find_package(OpenCL REQUIRED)
add_library(graft_opencl_api INTERFACE)
target_include_directories(graft_opencl_api INTERFACE ../..)
target_link_libraries(graft_opencl_api INTERFACE Graft::sdk OpenCL::OpenCL)

add_library(graft_opencl_devices STATIC devices.cpp driver_mark.cpp)
target_link_libraries(graft_opencl_devices PUBLIC graft_opencl_api)
