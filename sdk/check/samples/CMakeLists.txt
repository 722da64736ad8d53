# Random graphs and tensors, for `graft plugins check` and the tests.
add_library(graft_samples STATIC
  builder.cpp compare.cpp generator.cpp motifs_general.cpp motifs_images.cpp motifs_sequences.cpp
  random.cpp run.cpp sample.cpp tensor.cpp)
target_include_directories(graft_samples PUBLIC ..)
target_link_libraries(graft_samples PUBLIC graft)
