find_package(Boost 1.74 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 3.38 REQUIRED)
find_package(Threads REQUIRED)
find_library(GRAFT_XXHASH_LIBRARY xxhash REQUIRED)

add_subdirectory(graph)

# All of libgraft but its C API, so that unit tests and fuzzers can reach inside.
add_library(graft_host STATIC
  artifact/cache.cpp
  artifact/format.cpp
  choices/database.cpp
  choices/task.cpp
  context/call.cpp
  context/config.cpp
  context/instruments.cpp
  context/plugin_ops.cpp
  context/settings.cpp
  context/shelves.cpp
  context/stack.cpp
  errors/codes.cpp
  errors/log.cpp
  errors/policy.cpp
  import/bodies.cpp
  import/external_data.cpp
  import/importer.cpp
  import/inputs.cpp
  import/source.cpp
  isolation/codegen.cpp
  isolation/pass.cpp
  isolation/worker.cpp
  loader/elf.cpp
  loader/identity.cpp
  loader/library.cpp
  loader/manifest.cpp
  loader/plugin.cpp
  loader/registry.cpp
  loader/session.cpp
  partition/backend.cpp
  partition/clusters.cpp
  partition/codegen.cpp
  partition/partitioner.cpp
  partition/selection.cpp
  pipeline/cached.cpp
  pipeline/driver.cpp
  pipeline/evaluator.cpp
  pipeline/export.cpp
  pipeline/passes.cpp
  pipeline/picture.cpp
  pipeline/report.cpp
  pipeline/schedule.cpp
  pipeline/target.cpp
  runtime/control_flow.cpp
  runtime/executor.cpp
  runtime/loaded_partition.cpp
  runtime/plan.cpp
  runtime/signal.cpp
  runtime/sizes.cpp
  runtime/state.cpp
  runtime/tensors.cpp
  runtime/thread_pool.cpp
  support/binary.cpp
  support/cache_folder.cpp
  support/files.cpp
  support/json.cpp
  support/machine.cpp
  tuning/builders.cpp
  tuning/confirmation.cpp
  tuning/job.cpp
  tuning/runner.cpp
  tuning/search.cpp
  tuning/tuner.cpp
  tuning/workload.cpp
  verification/constant_guard.cpp
  verification/oracle.cpp
  verification/tensors.cpp
  verification/trial.cpp
  verification/verifier.cpp
  worker/channel.cpp
  worker/process.cpp)
target_link_libraries(graft_host
  PUBLIC graft_graph nlohmann_json::nlohmann_json
  PRIVATE Boost::headers spdlog::spdlog SQLite::SQLite3 Threads::Threads
          ${GRAFT_XXHASH_LIBRARY} ${CMAKE_DL_LIBS})

add_library(graft SHARED
  api/crash.cpp api/documents.cpp api/model.cpp api/session.cpp api/state.cpp api/tune.cpp api/worker.cpp)
add_library(Graft::graft ALIAS graft)
target_link_libraries(graft PUBLIC Graft::sdk PRIVATE graft_host nlohmann_json::nlohmann_json)
target_compile_definitions(graft PRIVATE GRAFT_VERSION="${PROJECT_VERSION}")
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
set_target_properties(graft PROPERTIES SOVERSION 1 LINK_DEPENDS ${exports})
# Its threads and the plugins' tables outlive any dlclose. The build ID is part of cache keys.
target_link_options(graft PRIVATE
  "LINKER:--version-script=${exports}" "LINKER:-z,nodelete" "LINKER:--build-id")

# libgraft looks for this program in graft/ beside itself.
add_executable(graft-worker-process worker/main.c)
target_link_libraries(graft-worker-process PRIVATE graft)
set_target_properties(graft-worker-process PROPERTIES
  LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/graft)

add_subdirectory(cli)
