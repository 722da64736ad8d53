find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 REQUIRED CONFIG)

Python_add_library(graft-python MODULE WITH_SOABI inspection.cpp native.cpp)
target_link_libraries(graft-python PRIVATE Graft::graft graft_inspect pybind11::headers)

# In the build tree the package is python/graft, with links to its sources and to the prefix's folders.
set(package ${PROJECT_BINARY_DIR}/python/graft)
set_target_properties(graft-python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS graft/*.py graft/*.pyi graft/py.typed graft/_ort)
foreach(original IN LISTS sources CMAKE_RUNTIME_OUTPUT_DIRECTORY CMAKE_LIBRARY_OUTPUT_DIRECTORY)
  get_filename_component(name ${original} NAME)
  file(CREATE_LINK ${original} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS graft-python DESTINATION . COMPONENT python)
endif()
