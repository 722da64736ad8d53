foreach(target adreno cpu opencl reference)
  configure_file(${target}.target.json
    ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/graft/targets/${target}.target.json COPYONLY)
endforeach()
