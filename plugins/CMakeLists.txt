add_subdirectory(runners)
if(NOT GRAFT_BUILD_COMPILER)
  return()
endif()

add_subdirectory(instruments)
add_subdirectory(passes)
add_subdirectory(onnx)
add_subdirectory(search)
