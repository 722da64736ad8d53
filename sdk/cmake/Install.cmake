# What is installed, in the components `runtime`, `compiler` and `sdk`. The prefix can be moved.
#
# Whatever is built into the build tree's lib/ goes to the same place under the prefix, so a new
# plugin or helper program needs no rule of its own.
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/Layers.cmake)

# All that running an artifact or measuring for a tuner does not need is the compiler's.
function(graft_component_of target result)
  get_property(folder TARGET ${target} PROPERTY SOURCE_DIR)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
  if(target MATCHES "-(codegen|llvm)$" OR (folder MATCHES "^plugins" AND NOT folder MATCHES "^plugins/runners"))
    set(${result} compiler PARENT_SCOPE)
  else()
    set(${result} runtime PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the target's folder under the prefix, or to nothing if it is not installed.
function(graft_destination_of target result)
  set(${result} "" PARENT_SCOPE)
  get_property(type TARGET ${target} PROPERTY TYPE)
  if(type STREQUAL "EXECUTABLE")
    get_property(folder TARGET ${target} PROPERTY RUNTIME_OUTPUT_DIRECTORY)
  elseif(type MATCHES "^(MODULE|SHARED)_LIBRARY$")
    get_property(folder TARGET ${target} PROPERTY LIBRARY_OUTPUT_DIRECTORY)
  else()
    return()
  endif()
  file(RELATIVE_PATH folder ${PROJECT_BINARY_DIR} ${folder})
  if(folder MATCHES "^lib(/|$)" OR target STREQUAL "graft-cli")
    set(${result} ${folder} PARENT_SCOPE)
  endif()
endfunction()

function(graft_install_target target)
  graft_destination_of(${target} destination)
  graft_component_of(${target} component)
  if(NOT GRAFT_BUILD_COMPILER AND (NOT destination OR component STREQUAL "compiler"))
    set_property(TARGET ${target} PROPERTY EXCLUDE_FROM_ALL TRUE)
  elseif(destination)
    file(RELATIVE_PATH to_lib /${destination} /lib)
    # CMake would pad the build's own path with empty entries, which mean the working folder.
    set_target_properties(${target} PROPERTIES
      INSTALL_RPATH "$ORIGIN/${to_lib}" INSTALL_RPATH_USE_LINK_PATH TRUE BUILD_WITH_INSTALL_RPATH TRUE)
    if(NOT target MATCHES "^graft(-cli)?$")
      install(TARGETS ${target} DESTINATION ${destination} COMPONENT ${component})
    endif()
  endif()
endfunction()

# Call it once all targets are defined.
function(graft_install)
  graft_product_targets(targets)
  foreach(target IN LISTS targets)
    graft_install_target(${target})
  endforeach()
  install(TARGETS graft graft-cli graft_sdk EXPORT GraftTargets
    RUNTIME DESTINATION bin COMPONENT runtime
    LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT sdk)
  install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/graft/targets
    DESTINATION lib/graft COMPONENT runtime)

  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(generated ${PROJECT_BINARY_DIR}/sdk)
  write_basic_package_version_file(${generated}/GraftConfigVersion.cmake
    COMPATIBILITY AnyNewerVersion)
  foreach(module graft graft-plugin)
    configure_file(${here}/${module}.pc.in ${generated}/${module}.pc @ONLY)
    install(FILES ${generated}/${module}.pc DESTINATION lib/pkgconfig COMPONENT sdk)
  endforeach()
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/sdk/include DESTINATION . COMPONENT sdk)
  install(EXPORT GraftTargets NAMESPACE Graft:: DESTINATION lib/cmake/Graft COMPONENT sdk)
  install(FILES ${here}/GraftConfig.cmake ${generated}/GraftConfigVersion.cmake
                ${here}/GraftPlugin.cmake ${here}/plugin.map
    DESTINATION lib/cmake/Graft COMPONENT sdk)
  if(SKBUILD)
    return()
  endif()

  install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
    ${PROJECT_SOURCE_DIR}/LICENSE
    DESTINATION share/doc/graft COMPONENT sdk)
  # As in the source, so that the manual's links hold.
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/graft COMPONENT sdk)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/sdk/examples
    DESTINATION share/doc/graft/sdk USE_SOURCE_PERMISSIONS COMPONENT sdk)
  file(CREATE_LINK ../../../../include ${generated}/include SYMBOLIC)
  install(FILES ${generated}/include DESTINATION share/doc/graft/sdk COMPONENT sdk)
  install(FILES ${PROJECT_SOURCE_DIR}/tests/sdk/accelerator.cpp
    DESTINATION share/doc/graft/tests/sdk COMPONENT sdk)
  foreach(component runtime compiler sdk)
    install(FILES ${PROJECT_SOURCE_DIR}/LICENSE
      DESTINATION share/doc/graft-${component} RENAME copyright COMPONENT ${component})
  endforeach()
endfunction()
