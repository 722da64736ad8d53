find_package(GTest REQUIRED)

# PoCL takes most of a test's time to build its kernels, so the builds share what it caches.
set(graft_pocl_cache ${PROJECT_SOURCE_DIR}/build/tests/pocl)

# ThreadSanitizer runs only the tests named *Concurrent*, so it is spared the files that have none,
# and the plugins that they do not load.
function(graft_keep_concurrent sources_name plugins_name)
  set(unneeded "")
  foreach(source IN LISTS ${sources_name})
    file(STRINGS ${source} concurrent REGEX "^TEST.*Concurrent")
    if(source MATCHES "_test\\.cpp$" AND NOT concurrent)
      list(APPEND unneeded ${source})
    endif()
  endforeach()
  if(NOT unneeded STREQUAL "${${sources_name}}")
    list(REMOVE_ITEM ${sources_name} ${unneeded})
  endif()
  list(FILTER ${plugins_name} INCLUDE REGEX
       "^graft-plugin-(reference|cpu-.*|widen-half-floats|opencl-.*|toy|dial|local|random)$")
  return(PROPAGATE ${sources_name} ${plugins_name})
endfunction()

# graft_add_test(<name> SOURCES <file>... [LIBRARIES <library>...] [FILTER <pattern>])
#
# Builds the GoogleTest program <name>, after all plugins, and registers it with CTest as one test.
# It runs with a cache and a data folder of its own, and sees no plugins from outside the build.
function(graft_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FILTER" "SOURCES;LIBRARIES")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "usage: graft_add_test(<name> SOURCES ... [LIBRARIES ...] [FILTER ...])")
  endif()

  get_property(plugins GLOBAL PROPERTY GRAFT_PLUGIN_TARGETS)
  if(GRAFT_SANITIZE STREQUAL "thread")
    graft_keep_concurrent(arg_SOURCES plugins)
  endif()

  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE Graft::sdk ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Tests spend their time in the product, and optimising them would only slow the build.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(plugins)
    add_dependencies(${name} ${plugins})
  endif()

  graft_run_test(${name} ${name} "${arg_FILTER}")
endfunction()

function(graft_run_test name program filter)
  list(TRANSFORM filter PREPEND --gtest_filter=)
  add_test(NAME ${name} COMMAND ${program} ${filter})
  set(home ${PROJECT_BINARY_DIR}/tests/home/${name})
  set(environment XDG_CACHE_HOME=${home}/cache XDG_DATA_HOME=${home}/data
                  POCL_CACHE_DIR=${graft_pocl_cache} ${ARGN})
  if(GRAFT_SANITIZE)
    # Unoptimised and instrumented, random graphs are slow.
    list(APPEND environment GRAFT_PROPERTY_COUNT=10
         LSAN_OPTIONS=suppressions='${PROJECT_SOURCE_DIR}/tests/leaks.supp':print_suppressions=0)
  endif()
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${environment}" ENVIRONMENT_MODIFICATION "GRAFT_PLUGIN_PATH=unset:")
endfunction()

# Oclgrind interprets kernels, so it suits many small ones. It reports races and stray accesses as
# text. Optimised code would have intrinsics that it lacks.
find_file(GRAFT_OCLGRIND_DRIVER liboclgrind-rt-icd.so PATHS /usr/lib /usr/local/lib
          PATH_SUFFIXES oclgrind REQUIRED)
set(graft_oclgrind_environment OCL_ICD_VENDORS=${GRAFT_OCLGRIND_DRIVER} OCLGRIND_CHECK_API=1
    OCLGRIND_DATA_RACES=1 OCLGRIND_UNIFORM_WRITES=1 OCLGRIND_BUILD_OPTIONS=-cl-opt-disable)
set(graft_oclgrind_finding "\tKernel: |Oclgrind - |OCLGRIND ")

# Runs the tests of <program> that <filter> selects on Oclgrind, with any further NAME=VALUE in its
# environment. A sanitizer would add nothing there.
function(graft_add_oclgrind_test program filter)
  if(NOT GRAFT_SANITIZE)
    graft_run_test(${program}_on_oclgrind ${program} "${filter}" ${graft_oclgrind_environment}
                   ${ARGN})
    set_tests_properties(${program}_on_oclgrind PROPERTIES
      FAIL_REGULAR_EXPRESSION "${graft_oclgrind_finding}| 0 tests from")
  endif()
endfunction()

add_subdirectory(support)
add_subdirectory(sdk)
add_subdirectory(host/graph)
add_subdirectory(plugins/passes)
add_subdirectory(plugins)
add_subdirectory(targets)
add_subdirectory(property)
add_subdirectory(fuzz)
add_subdirectory(cli)
add_subdirectory(plugins/onnx)
add_subdirectory(faults)
add_subdirectory(host)
add_subdirectory(tuning)

add_test(NAME layers_test COMMAND ${CMAKE_COMMAND}
  -D LAYERS=${PROJECT_SOURCE_DIR}/sdk/cmake/Layers.cmake -D GENERATOR=${CMAKE_GENERATOR}
  -D SCRATCH=${CMAKE_CURRENT_BINARY_DIR}/layers -P ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.cmake)

if(GRAFT_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  # One test for each file, so that they share the cores out.
  file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
  foreach(suite IN LISTS suites)
    string(REGEX REPLACE "/test_(.*)\\.py" "_\\1_test" name ${suite})
    add_test(NAME ${name}
      COMMAND Python::Interpreter -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${suite})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT
      "GRAFT_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python;POCL_CACHE_DIR=${graft_pocl_cache}")
  endforeach()
endif()
