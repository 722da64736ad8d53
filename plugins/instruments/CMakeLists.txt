add_subdirectory(print-ir)
add_subdirectory(timing)
