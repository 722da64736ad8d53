graft_add_test(property_test
  SOURCES
    builder.cpp
    generator.cpp
    motifs_general.cpp
    motifs_images.cpp
    motifs_sequences.cpp
    opening.cpp
    property_test.cpp
    sample.cpp
  LIBRARIES graft_test_support graft_graph
  FILTER "-*.Opencl*")
graft_add_oclgrind_test(property_test "*.Opencl*" GRAFT_PROPERTY_COUNT=15)
