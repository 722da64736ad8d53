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
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

add_library(graft_llvm STATIC text.cpp toolchain.cpp)
target_include_directories(graft_llvm SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_link_libraries(graft_llvm PUBLIC graft_kernelgen graft_launch ${GRAFT_LLD_ELF} ${GRAFT_LLD_COMMON}
                      ${llvm_library} ZLIB::ZLIB ${GRAFT_ZSTD} Threads::Threads)
