add_subdirectory(graph)
add_subdirectory(cli)
