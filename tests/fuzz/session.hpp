// A silent session with just the plugins that the fuzzer is after.
#pragma once

#include "graft/embed.hpp"

inline graft::embed::Session& session() {
  static graft::embed::Session shared(/*search=*/0);
  return shared;
}

// Loads the plugins before the first input, so that libFuzzer counts their coverage.
// NOLINTNEXTLINE(misc-definitions-in-headers): each fuzzer is one file.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  session().set_log(GRAFT_LOG_OUTPUT);
  for (const char* plugin : {GRAFT_FUZZED_PLUGINS}) session().add_plugin(plugin);
  return 0;
}
