# Plugins that go wrong. They lie apart from the bundled ones, so only a test that asks gets them.
set(folder ${PROJECT_BINARY_DIR}/tests/faults)
add_compile_options(-O0 -Wno-unused-parameter)

graft_add_plugin(thrower SOURCES throwing_pass.cpp DIRECTORY ${folder})
graft_add_plugin(cyclic SOURCES cyclic_pass.cpp DIRECTORY ${folder})
graft_add_plugin(failing SOURCES failing.c DIRECTORY ${folder})

# graft_add_plugin would refuse to link some of these.
foreach(fault wrong_abi no_manifest no_entry no_table missing_symbol aborts_on_load)
  add_library(fault-${fault} MODULE unloadable.c)
  target_link_libraries(fault-${fault} PRIVATE Graft::sdk)
  target_compile_definitions(fault-${fault} PRIVATE FAULT_${fault})
  set_target_properties(fault-${fault} PROPERTIES
    PREFIX "" OUTPUT_NAME ${fault} LIBRARY_OUTPUT_DIRECTORY ${folder})
  set_property(GLOBAL APPEND PROPERTY GRAFT_PLUGIN_TARGETS fault-${fault})
endforeach()

# Each lies in a folder of its own, which a test can name to drop it in.
add_library(sabotage OBJECT sabotage.cpp)
target_link_libraries(sabotage PUBLIC Graft::sdk)
function(graft_add_saboteurs kind provides)
  foreach(fault IN LISTS ARGN)
    set(name ${kind}-${fault})
    graft_add_plugin(${name} SOURCES saboteur.c LIBRARIES sabotage DIRECTORY ${folder}/${name})
    string(REPLACE "\"" "\\\"" escaped "${provides}")
    target_compile_definitions(graft-plugin-${name} PRIVATE NAME="${name}" "PROVIDES=\"${escaped}\"")
  endforeach()
endfunction()

set(shared is-sound crashes-at-load segfaults exits hangs miscomputes wants-exact-sizes)
graft_add_saboteurs(pass [=[[{"kind": "pass"}]]=] ${shared} ties-a-knot misfuses)
graft_add_saboteurs(pass [=[[{"kind": "pass", "tolerance": 0.01}]]=] is-lossy)
graft_add_saboteurs(backend [=[[{"kind": "codegen"}, {"kind": "runtime"}]]=] ${shared}
  overclaims overclaims-and-fails segfaults-in-run hangs-in-run needs-its-process
  shares-its-scratch writes-its-input forgets-to-finish errs-in-one-node exports-graphs)
graft_add_saboteurs(search [=[[{"kind": "search"}]]=] is-sound leaves-the-space dies-of-errors)
