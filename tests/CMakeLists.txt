find_package(GTest REQUIRED)

# graft_add_test(<name> SOURCES <file>... [LIBRARIES <library>...])
#
# Builds the GoogleTest program <name>, after all plugins, and registers it with CTest as one test.
# It runs with a cache and a data folder of its own, and sees no plugins from outside the build.
function(graft_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "usage: graft_add_test(<name> SOURCES ... [LIBRARIES ...])")
  endif()

  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE Graft::sdk ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Tests spend their time in the product, and optimising them would only slow the build.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  get_property(plugins GLOBAL PROPERTY GRAFT_PLUGIN_TARGETS)
  if(plugins)
    add_dependencies(${name} ${plugins})
  endif()

  set(home ${PROJECT_BINARY_DIR}/tests/home/${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "XDG_CACHE_HOME=${home}/cache;XDG_DATA_HOME=${home}/data"
    ENVIRONMENT_MODIFICATION "GRAFT_PLUGIN_PATH=unset:")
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

add_test(NAME layers_test COMMAND ${CMAKE_COMMAND}
  -D LAYERS=${PROJECT_SOURCE_DIR}/sdk/cmake/Layers.cmake -D GENERATOR=${CMAKE_GENERATOR}
  -D SCRATCH=${CMAKE_CURRENT_BINARY_DIR}/layers -P ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.cmake)
