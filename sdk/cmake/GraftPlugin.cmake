# graft_add_plugin(<name> SOURCES <file>... [LIBRARIES <library>...] [DIRECTORY <folder>])
#
# Builds <name>.so as the target graft-plugin-<name>. It exports the entry point alone, and a symbol
# that is left undefined fails the link, so a plugin cannot come to depend on the host.
function(graft_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DIRECTORY" "SOURCES;LIBRARIES")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "usage: graft_add_plugin(<name> SOURCES ... [LIBRARIES ...] [DIRECTORY ...])")
  endif()
  if(NOT arg_DIRECTORY)
    set(arg_DIRECTORY "${GRAFT_PLUGIN_OUTPUT_DIRECTORY}")
  endif()

  set(target graft-plugin-${name})
  add_library(${target} MODULE ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE Graft::sdk ${arg_LIBRARIES})
  set_target_properties(${target} PROPERTIES
    PREFIX ""
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY "${arg_DIRECTORY}"
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  if(arg_SOURCES MATCHES "\\.(cc|cpp|cxx)(;|$)")
    target_compile_features(${target} PRIVATE cxx_std_20)
  endif()
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map" "LINKER:--build-id")
  # Clang leaves a sanitizer's runtime to the executable.
  if(NOT GRAFT_SANITIZE)
    target_link_options(${target} PRIVATE "LINKER:--no-undefined")
  endif()
  set_property(GLOBAL APPEND PROPERTY GRAFT_PLUGIN_TARGETS ${target})
endfunction()
