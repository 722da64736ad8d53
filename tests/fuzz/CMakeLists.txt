if(GRAFT_SANITIZE MATCHES "fuzzer")
  # No fuzzer would get past an artifact's checksum.
  target_compile_definitions(graft_host PRIVATE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

# graft_add_fuzzer(<name> LIBRARIES <library>... [PLUGINS <name>...])
#
# Builds fuzz-<name> from <name>.cpp under the `fuzz` preset. Other presets only learn how to
# compile the file, for clang-tidy and editors.
function(graft_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;PLUGINS")
  set(target fuzz-${name})
  if(GRAFT_SANITIZE MATCHES "fuzzer")
    add_executable(${target} EXCLUDE_FROM_ALL ${name}.cpp)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  endif()
  target_link_libraries(${target} PRIVATE Graft::sdk ${arg_LIBRARIES})

  set(paths "")
  foreach(plugin IN LISTS arg_PLUGINS)
    add_dependencies(${target} graft-plugin-${plugin})
    string(APPEND paths "\"$<TARGET_FILE:graft-plugin-${plugin}>\",")
  endforeach()
  target_compile_definitions(${target} PRIVATE "GRAFT_FUZZED_PLUGINS=${paths}")
endfunction()

graft_add_fuzzer(tensor_file LIBRARIES graft_cli_files)
graft_add_fuzzer(graph_text LIBRARIES graft_graph)
graft_add_fuzzer(manifest LIBRARIES graft_host)
graft_add_fuzzer(artifact LIBRARIES graft PLUGINS reference)
graft_add_fuzzer(onnx_model LIBRARIES graft PLUGINS onnx reference)
