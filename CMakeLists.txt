cmake_minimum_required(VERSION 3.25)
project(Graft VERSION 0.1.0 DESCRIPTION "A neural-network compiler made of plugins" LANGUAGES C CXX)

option(GRAFT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(GRAFT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(GRAFT_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# The build tree has the layout of an installation, so the host finds its plugins the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(GRAFT_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/graft/plugins)

# Designated initializers leave members at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # GCC 12 reports it inside std::string (bug 105329).
endif()
if(GRAFT_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(GRAFT_SANITIZE)
  add_compile_options(-fsanitize=${GRAFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GRAFT_SANITIZE})
  # That check reads the bytes before a function, which generated code need not have.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
endif()

add_subdirectory(sdk)
add_subdirectory(host)
add_subdirectory(plugins)
add_subdirectory(targets)
if(GRAFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(sdk/cmake/Layers.cmake)
graft_check_layers()
