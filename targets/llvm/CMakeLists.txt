if(NOT GRAFT_BUILD_COMPILER)
  return()
endif()

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_library(GRAFT_LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(GRAFT_LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(GRAFT_ZSTD zstd REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# LLVM is linked statically, by its archives: its CMake targets would bring in Z3 and libxml2.
file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libLLVM*.a)
set(llvm_dependencies ZLIB::ZLIB ${GRAFT_ZSTD} Threads::Threads ${CMAKE_DL_LIBS})

add_library(graft_llvm STATIC text.cpp toolchain.cpp)
target_include_directories(graft_llvm SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_link_libraries(graft_llvm PUBLIC graft_kernelgen graft_launch
  ${LLVM_LIBRARY_DIR}/libLLVMTargetParser.a ${LLVM_LIBRARY_DIR}/libLLVMSupport.a
  ${LLVM_LIBRARY_DIR}/libLLVMDemangle.a ${llvm_dependencies})

add_executable(graft-llvm main.cpp tools.cpp)
target_include_directories(graft-llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(graft-llvm PRIVATE graft_launch -Wl,--start-group ${GRAFT_LLD_ELF}
  ${GRAFT_LLD_COMMON} ${llvm_archives} -Wl,--end-group ${llvm_dependencies})
# It starts for each compile, and quicker without relocations. A sanitizer would only slow it.
target_compile_options(graft-llvm PRIVATE -fno-sanitize=all)
target_link_options(graft-llvm PRIVATE -fno-sanitize=all -no-pie -s LINKER:--gc-sections
  LINKER:--defsym=_Z18getPollyPluginInfov=graft_no_target)
set(other_targets ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM other_targets X86 AArch64)
foreach(target IN LISTS other_targets)
  foreach(part Target TargetInfo TargetMC AsmPrinter AsmParser)
    target_link_options(graft-llvm PRIVATE
      LINKER:--defsym=LLVMInitialize${target}${part}=graft_no_target)
  endforeach()
endforeach()
set_target_properties(graft-llvm PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/graft)
add_dependencies(graft_llvm graft-llvm)
