# Precompiles the system's headers for Clang's builds at -O0, where they are some 40% of the work.
# The release build goes without, so a missing #include still fails there.

set(graft_standard_headers
  algorithm array atomic bit charconv chrono cmath cstring filesystem functional map memory mutex
  numeric optional set span sstream string thread unordered_map unordered_set variant vector)

function(graft_precompile name)
  list(TRANSFORM ARGN REPLACE ".+" "<\\0>")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cpp)
  target_precompile_headers(${name} PRIVATE ${ARGN})
  target_compile_options(${name} PRIVATE "SHELL:-Xclang -fno-pch-timestamp") # For ccache.
endfunction()

function(graft_use_precompiled target)
  get_property(type TARGET ${target} PROPERTY TYPE)
  get_property(options TARGET ${target} PROPERTY COMPILE_OPTIONS)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  get_property(folder TARGET ${target} PROPERTY SOURCE_DIR)
  # Clang refuses a header that was compiled at another level, for other sanitizers, or as not -fPIC.
  if(NOT type MATCHES "EXECUTABLE|(STATIC|SHARED|MODULE)_LIBRARY"
     OR options MATCHES "-O[^0]|-fno-sanitize=all" OR sources MATCHES "\\.c(;|$)")
    return()
  endif()
  target_compile_options(${target} PRIVATE -fPIC)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    get_source_file_property(own_options ${source} TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
    if(own_options)
      set_source_files_properties(${source} TARGET_DIRECTORY ${target}
        PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()

  get_property(libraries TARGET ${target} PROPERTY LINK_LIBRARIES)
  if(libraries MATCHES "GTest::")
    target_precompile_headers(${target} REUSE_FROM precompiled_for_tests)
  else()
    target_precompile_headers(${target} REUSE_FROM precompiled)
  endif()
endfunction()

function(graft_use_precompiled_under directory)
  get_property(children DIRECTORY ${directory} PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    get_property(targets DIRECTORY ${child} PROPERTY BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      graft_use_precompiled(${target})
    endforeach()
    graft_use_precompiled_under(${child})
  endforeach()
endfunction()

graft_precompile(precompiled ${graft_standard_headers})
graft_precompile(precompiled_for_tests ${graft_standard_headers} gmock/gmock.h nlohmann/json.hpp)
target_compile_definitions(precompiled_for_tests PRIVATE GTEST_HAS_PTHREAD=1) # As its users do.
graft_use_precompiled_under(${PROJECT_SOURCE_DIR})
