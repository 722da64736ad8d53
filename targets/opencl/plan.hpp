// The payload that the opencl codegen writes and the opencl runtime reads.
//
// Section "source" is the OpenCL C, "weights" holds the blocks, and "plan" is the Plan as CBOR.
//
// Offsets, sizes and counts in the plan, apart from those of blocks and groups, are references into
// its formulas, as graft/cxx/formulas.hpp has them: without open dimensions, plain numbers.
//
// A kernel's parameters are: for each argument a memory object and a long offset in bytes; a long
// for each size; the long number of tasks; if the step has scratch space, its buffer and the long
// bytes for each work-item; and if it may fail, the status buffer and the step's int number. A
// kernel that fails lowers the status to that number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graft/cxx/formulas.hpp"

namespace graft::opencl {

inline constexpr uint64_t kPayloadVersion = 2;
// In pixels of four channels. Every device with images allows twice this.
inline constexpr int64_t kImageWidth = 1024;

inline std::string kernel_name(int64_t number) { return "graft_" + std::to_string(number); }

// A part of the weights that becomes one memory object.
struct Block {
  enum class Kind : uint8_t { buffer, float_image, half_image };
  Kind kind = Kind::buffer;
  int64_t offset = 0;
  int64_t bytes = 0;

  int64_t row_bytes() const { return kImageWidth * 4 * (kind == Kind::half_image ? 2 : 4); }
};

struct Address {
  enum class Space : uint8_t { arena, weights, input, output };
  Space space = Space::arena;
  int64_t index = 0;   // Which arena, block, input or output.
  int64_t offset = 0;  // In bytes.
};

struct Step {
  std::string name;
  std::string sources;
  int64_t kernel = 0;
  std::vector<Address> arguments;
  std::vector<int64_t> sizes;
  int64_t tasks = 1;
  int64_t work_items = 1;
  // It divides `work_items`. Unless it is fixed, it is a power of two that the runtime may lower.
  int64_t group_size = 1;
  bool has_fixed_group = false;
  int64_t scratch_bytes = 0;  // For each work-item.
  bool may_fail = false;
  int64_t flops = 0;
  int64_t bytes = 0;
};

struct Plan {
  bool needs_f64 = false;
  std::vector<int64_t> arenas;  // The bytes of each. Each is one memory object.
  std::vector<Block> blocks;
  std::vector<Step> steps;
  std::vector<Formula> formulas;
};

std::vector<uint8_t> encode(const Plan& plan);
// Of this payload version or an earlier one.
Plan decode_plan(std::span<const std::byte> bytes, uint64_t version);

}  // namespace graft::opencl
