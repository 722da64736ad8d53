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
