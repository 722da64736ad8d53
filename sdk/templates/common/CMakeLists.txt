cmake_minimum_required(VERSION 3.25)
project(my-plugin CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(Graft REQUIRED)
graft_add_plugin(my-plugin SOURCES plugin.cpp)

enable_testing()
set(plugin $<TARGET_FILE:graft-plugin-my-plugin>)
set(example ${CMAKE_CURRENT_SOURCE_DIR}/example.txt)
add_test(NAME conformance COMMAND Graft::cli plugins check ${plugin} --model ${example})
include(tests.cmake)
