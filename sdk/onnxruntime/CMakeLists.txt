# The provider needs the headers of ONNX Runtime 1.24 or later, and does not link it.
find_path(GRAFT_ONNXRUNTIME_INCLUDE onnxruntime_ep_c_api.h
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)

if(NOT GRAFT_ONNXRUNTIME_INCLUDE AND GRAFT_FETCH_ONNXRUNTIME)
  # Its wheel has no headers. Those of this package serve every architecture.
  set(package onnxruntime-cpp-1.24.2-hc421db2_0_cpu)
  set(sha256 b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${package})
  file(DOWNLOAD https://conda.anaconda.org/conda-forge/linux-64/${package}.conda ${folder}.zip
    INACTIVITY_TIMEOUT 30)
  file(SHA256 ${folder}.zip received)
  if(received STREQUAL sha256)
    file(ARCHIVE_EXTRACT INPUT ${folder}.zip DESTINATION ${folder})
    file(ARCHIVE_EXTRACT INPUT ${folder}/pkg-${package}.tar.zst DESTINATION ${folder}
      PATTERNS include/onnxruntime/core/session)
    set(GRAFT_ONNXRUNTIME_INCLUDE ${folder}/include/onnxruntime/core/session
      CACHE PATH "The folder of ONNX Runtime's headers" FORCE)
  else()
    message(WARNING "${package} could not be downloaded, so there is no provider for ONNX Runtime")
  endif()
endif()
if(NOT GRAFT_ONNXRUNTIME_INCLUDE)
  return()
endif()

add_library(graft-onnxruntime MODULE
  compiler.cpp fused_node.cpp model_writer.cpp partitioner.cpp provider.cpp)
target_include_directories(graft-onnxruntime SYSTEM PRIVATE ${GRAFT_ONNXRUNTIME_INCLUDE})
target_compile_definitions(graft-onnxruntime PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(graft-onnxruntime PRIVATE Graft::graft)
# Graft's threads outlive the provider, which ONNX Runtime unloads.
target_link_options(graft-onnxruntime PRIVATE LINKER:-z,nodelete)
set_target_properties(graft-onnxruntime PROPERTIES
  INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH TRUE)
if(GRAFT_INSTALL)
  install(TARGETS graft-onnxruntime DESTINATION lib COMPONENT compiler)
endif()
