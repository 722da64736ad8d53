// The payload that the cpu codegen writes and the cpu runtime reads.
//
// Section "code" is an ELF shared object with the kernels, "weights" is what they read, and "plan"
// is the Plan below as CBOR. A model's partitions share the first two. Code for further
// processors lies in the same two, and has "plan 1" and so on, from the most capable to the least.
// For a library, "object 0" and so on are what "code" was linked from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "graft/runtime.hpp"
#include "launch/plan.hpp"

namespace graft::cpu {

inline constexpr uint64_t kPayloadVersion = 1;

// Runs one task. The step's sizes follow its addresses in `arguments`.
// Returns nonzero if an index was out of range.
using KernelFunction = int32_t (*)(std::byte* const* arguments, int64_t task, std::byte* scratch);

inline std::string kernel_symbol(int64_t number) {
  return "graft_kernel_" + std::to_string(number);
}

using launch::Address;
using launch::Step;

struct Plan : launch::Plan<> {
  std::string architecture;           // "x86_64" or "aarch64".
  std::vector<std::string> features;  // All that the code uses beyond the architecture's baseline.
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;  // For each thread.
  std::string processor;      // Its name, for people.
  std::string symbol_prefix;  // Of the kernels.
};

inline std::string plan_section(size_t number) {
  return number == 0 ? "plan" : concat("plan ", number);
}

std::vector<uint8_t> encode(const Plan& plan);
// One for each processor.
std::vector<Plan> decode_plans(const Payload& payload);

}  // namespace graft::cpu
