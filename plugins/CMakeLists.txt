add_subdirectory(instruments)
add_subdirectory(passes)
add_subdirectory(onnx)
