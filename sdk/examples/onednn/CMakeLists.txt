cmake_minimum_required(VERSION 3.25)
project(graft-onednn CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Graft REQUIRED)
# oneDNN's own package also asks for OpenCL's headers, which the CPU engine does not need.
find_library(DNNL_LIBRARY dnnl REQUIRED)

# Apart, so that compiling needs no oneDNN, and deploying no codegen.
graft_add_plugin(onednn-codegen SOURCES codegen.cpp)
graft_add_plugin(onednn-runtime SOURCES runtime.cpp plan.cpp LIBRARIES ${DNNL_LIBRARY} gomp)
