add_subdirectory(files)

find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# The command carries the templates of `graft plugins new`, so it needs no file to find.
set(folder ${PROJECT_SOURCE_DIR}/sdk/templates)
file(GLOB_RECURSE templates RELATIVE ${folder} CONFIGURE_DEPENDS ${folder}/*)
set(entries "")
foreach(template IN LISTS templates)
  file(READ ${folder}/${template} text)
  string(APPEND entries "{\"${template}\", R\"template(${text})template\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${template})
endforeach()
file(CONFIGURE OUTPUT templates.inc CONTENT "@entries@" @ONLY)

add_executable(graft-cli
  arguments.cpp bench.cpp check_plugin.cpp compile.cpp console.cpp crashes.cpp debug.cpp
  expectations.cpp inference.cpp info.cpp inputs.cpp job.cpp listings.cpp main.cpp new_plugin.cpp
  profile.cpp run.cpp settings.cpp tune.cpp)
add_executable(Graft::cli ALIAS graft-cli)
target_include_directories(graft-cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(graft-cli PRIVATE
  graft graft_check graft_cli_files graft_inspect CLI11::CLI11 nlohmann_json::nlohmann_json
  ${CMAKE_DL_LIBS})
if(GRAFT_SANITIZE)
  target_compile_definitions(graft-cli PRIVATE GRAFT_SANITIZED)
endif()
add_dependencies(graft-cli graft-worker-process)
set_target_properties(graft-cli PROPERTIES OUTPUT_NAME graft EXPORT_NAME cli)
