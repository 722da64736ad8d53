# graft_add_fuzzer(<name> <library>...) builds fuzz-<name> from <name>.cpp under the `fuzz` preset.
# Other presets only learn how to compile the file, for clang-tidy and editors.
function(graft_add_fuzzer name)
  if(GRAFT_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${name}.cpp)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  endif()
  target_link_libraries(fuzz-${name} PRIVATE Graft::sdk ${ARGN})
endfunction()

graft_add_fuzzer(tensor_file graft_cli_files)
graft_add_fuzzer(graph_text graft_graph)
