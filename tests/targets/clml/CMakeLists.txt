find_package(nlohmann_json 3.11 REQUIRED)

graft_add_test(clml_test
  SOURCES library_test.cpp table_test.cpp
  LIBRARIES graft_test_support nlohmann_json::nlohmann_json)
graft_add_oclgrind_test(clml_test Library.ComputesAFewRandomLayers:Tiles/*)
target_compile_definitions(clml_test PRIVATE LIBRARIES="${CMAKE_CURRENT_BINARY_DIR}")

foreach(name tiny first old new)
  add_library(clml-${name} MODULE tiny_library.c)
  target_link_libraries(clml-${name} PRIVATE graft_opencl_api)
  target_compile_options(clml-${name} PRIVATE -Wno-unused-parameter)
  set_target_properties(clml-${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(clml_test clml-${name})
endforeach()
target_compile_definitions(clml-first PRIVATE IS_OF_FIRST_VERSION)
target_compile_definitions(clml-old PRIVATE "MAJOR_VERSION=(GRAFT_CLML_MAJOR_VERSION-1)")
target_compile_definitions(clml-new PRIVATE "MAJOR_VERSION=(GRAFT_CLML_MAJOR_VERSION+1)")
