find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)

add_library(graft_cpu_plan STATIC plan.cpp)
target_include_directories(graft_cpu_plan PUBLIC ..)
target_link_libraries(graft_cpu_plan PUBLIC Graft::sdk PRIVATE nlohmann_json::nlohmann_json)

graft_add_plugin(cpu-runtime
  SOURCES runtime/host_processor.cpp runtime/memory.cpp runtime/runtime.cpp
  LIBRARIES graft_cpu_plan ${CMAKE_DL_LIBS})
# The peak is measured with fused multiply-adds in registers, whatever the build type.
set_source_files_properties(runtime/host_processor.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

if(NOT GRAFT_BUILD_COMPILER)
  return()
endif()

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
# By its real path, which tells dpkg the package. Debian's link to it belongs to llvm-19-dev.
get_target_property(llvm_library LLVM LOCATION)
file(REAL_PATH ${llvm_library} llvm_library)
find_library(GRAFT_LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(GRAFT_LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(GRAFT_ZSTD zstd REQUIRED)
find_package(ZLIB REQUIRED)

graft_add_plugin(cpu-codegen
  SOURCES
    codegen/codegen.cpp
    codegen/llvm_printer.cpp
    codegen/llvm_text.cpp
    codegen/processor.cpp
    codegen/toolchain.cpp
    export/driver.cpp
    export/library.cpp
    export/processor_check.cpp
  LIBRARIES graft_kernelgen graft_cpu_plan ${GRAFT_LLD_ELF} ${GRAFT_LLD_COMMON} ${llvm_library}
            ZLIB::ZLIB ${GRAFT_ZSTD} Threads::Threads)
target_include_directories(graft-plugin-cpu-codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
