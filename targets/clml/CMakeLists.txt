find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenCL REQUIRED)
find_library(GRAFT_CLBLAST_LIBRARY clblast REQUIRED)

# The library's interface needs OpenCL's types.
add_library(graft_clml_network STATIC network.cpp)
target_include_directories(graft_clml_network PUBLIC ..)
target_include_directories(graft_clml_network SYSTEM PUBLIC ${OpenCL_INCLUDE_DIRS})
target_link_libraries(graft_clml_network
  PUBLIC Graft::sdk ${CMAKE_DL_LIBS} PRIVATE nlohmann_json::nlohmann_json)

add_library(graft_clml_table STATIC codegen/cover.cpp codegen/table.cpp)
target_link_libraries(graft_clml_table PUBLIC graft_clml_network)

graft_add_plugin(clml-codegen
  SOURCES codegen/codegen.cpp codegen/costs.cpp
  LIBRARIES graft_clml_table graft_opencl_devices)

graft_add_plugin(share-layouts SOURCES codegen/share_layouts.cpp LIBRARIES graft_clml_table)

graft_add_plugin(clml-runtime
  SOURCES
    runtime/fusion.cpp
    runtime/library.cpp
    runtime/memory_plan.cpp
    runtime/runtime.cpp
    runtime/schedule.cpp
  LIBRARIES graft_clml_network graft_opencl_api)

set(sources "")
foreach(name attention combine common convolve_transposed finish_rows fold_cells normalize_rows pad
             product slide winograd)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS library/kernels/${name}.cl)
  file(READ library/kernels/${name}.cl text)
  string(APPEND sources "{\"${name}\", R\"cl(${text})cl\"},\n")
endforeach()
file(CONFIGURE OUTPUT clml_kernels.inc @ONLY CONTENT "@sources@")

add_library(graft-clml-operators MODULE
  library/builder.cpp
  library/instance.cpp
  library/operators.cpp
  library/products.cpp
  library/rows.cpp
  library/tiles.cpp
  library/windows.cpp
  library/winograd.cpp)
target_include_directories(graft-clml-operators PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(graft-clml-operators PRIVATE graft_opencl_api ${GRAFT_CLBLAST_LIBRARY})
target_link_options(graft-clml-operators PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map")
set_target_properties(graft-clml-operators PROPERTIES
  PREFIX "" OUTPUT_NAME operators
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/graft/clml)
add_dependencies(graft-plugin-clml-runtime graft-clml-operators)
