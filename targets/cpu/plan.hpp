// The payload that the cpu codegen writes and the cpu runtime reads.
//
// Section "code" is an ELF shared object with the kernels, "weights" is what they read, and "plan"
// is the Plan below as CBOR. Its offsets, sizes and counts are references into its formulas, as
// graft/cxx/formulas.hpp has them: without open dimensions, plain numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graft/cxx/formulas.hpp"

namespace graft::cpu {

inline constexpr uint64_t kPayloadVersion = 1;

// Runs one task. The step's sizes follow its addresses in `arguments`.
// Returns nonzero if an index was out of range.
using KernelFunction = int32_t (*)(std::byte* const* arguments, int64_t task, std::byte* scratch);

inline std::string kernel_symbol(int64_t number) {
  return "graft_kernel_" + std::to_string(number);
}

struct Address {
  enum class Space : uint8_t { arena, weights, input, output };
  Space space = Space::arena;
  int64_t tensor = 0;  // Which input or output.
  int64_t offset = 0;  // In bytes.
};

struct Step {
  std::string name;
  std::string sources;
  int64_t kernel = 0;
  std::vector<Address> arguments;
  int64_t tasks = 1;
  int64_t flops = 0;
  int64_t bytes = 0;
  std::vector<int64_t> sizes;
};

struct Plan {
  std::string architecture;           // "x86_64" or "aarch64".
  std::vector<std::string> features;  // All that the code uses beyond the architecture's baseline.
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;  // For each thread.
  std::vector<Step> steps;
  std::vector<Formula> formulas;
};

std::vector<uint8_t> encode(const Plan& plan);
Plan decode_plan(std::span<const std::byte> bytes);

}  // namespace graft::cpu
