find_package(Boost 1.74 REQUIRED)

# The tensor of the checker, the command and the tests.
add_library(graft_owned_tensor STATIC tensor.cpp)
target_include_directories(graft_owned_tensor PUBLIC ..)
target_link_libraries(graft_owned_tensor PUBLIC Graft::sdk Boost::headers)

# Random graphs and tensors, for `graft plugins check` and the tests.
add_library(graft_samples STATIC
  builder.cpp compare.cpp generator.cpp motifs_general.cpp motifs_images.cpp motifs_sequences.cpp
  random.cpp run.cpp sample.cpp)
target_link_libraries(graft_samples PUBLIC graft graft_owned_tensor)
