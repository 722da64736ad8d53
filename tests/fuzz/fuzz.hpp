// What all fuzzers share. Each defines `fuzz`, which may refuse its input but fail in no other way.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "graft/cxx/error.hpp"

void fuzz(std::string_view input);

inline void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "finding: %s\n", otherwise);
  std::abort();
}

// NOLINTNEXTLINE(misc-definitions-in-headers): each fuzzer is one file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const graft::Error& error) {
    require(error.code() == GRAFT_INVALID_INPUT || error.code() == GRAFT_UNSUPPORTED, error.what());
  }
  return 0;
}
