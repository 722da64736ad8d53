add_subdirectory(reference)
add_subdirectory(kernelgen)
add_subdirectory(cpu)
add_subdirectory(descriptions)
