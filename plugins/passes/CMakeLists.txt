add_library(graft_pass_support STATIC
  support/affine.cpp
  support/bytes.cpp
  support/exactness.cpp
  support/linear_layer.cpp
  support/values.cpp)
target_include_directories(graft_pass_support PUBLIC .)
target_link_libraries(graft_pass_support PUBLIC Graft::sdk)

# A pass is the folder of its name, with pass.cpp and any other files that are listed here.
function(graft_add_bundled_pass name)
  set(sources pass.cpp ${ARGN})
  list(TRANSFORM sources PREPEND ${name}/)
  graft_add_plugin(${name} SOURCES ${sources} LIBRARIES graft_pass_support)
endfunction()

graft_add_bundled_pass(eliminate-common-subexpressions)
graft_add_bundled_pass(eliminate-dead-code)
graft_add_bundled_pass(fold-batch-norm)
graft_add_bundled_pass(fold-constants)
graft_add_bundled_pass(fold-scale-axis)
graft_add_bundled_pass(fuse-block-products)
graft_add_bundled_pass(fuse-quantized-layers)
graft_add_bundled_pass(mark-exact-convolutions)
graft_add_bundled_pass(narrow-activations)
graft_add_bundled_pass(recognize-activations)
graft_add_bundled_pass(recognize-attention)
graft_add_bundled_pass(recognize-integer-products centred.cpp)
graft_add_bundled_pass(recognize-norms)
graft_add_bundled_pass(simplify algebra.cpp layers.cpp views.cpp)
graft_add_bundled_pass(tabulate-activations)
graft_add_bundled_pass(widen-half-floats)
