graft_add_plugin(reference SOURCES
  codegen.cpp
  interpreter.cpp
  program.cpp
  kernels/composites.cpp
  kernels/elementwise.cpp
  kernels/movement.cpp
  kernels/products.cpp
  kernels/reductions.cpp
  kernels/selection.cpp)
target_include_directories(graft-plugin-reference PRIVATE .)
# At -O2, GCC leaves the inner loop of the matrix product scalar.
target_compile_options(graft-plugin-reference PRIVATE -ftree-vectorize)
