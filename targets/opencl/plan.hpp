// The payload that the opencl codegen writes and the opencl runtime reads.
//
// Section "source" is the OpenCL C of all partitions, "weights" holds the blocks, and "plan" is the
// Plan as CBOR.
//
// The sizes of blocks and of groups are plain numbers, and never refer to the plan's formulas.
//
// A kernel's parameters are: for each argument a memory object and a long offset in bytes; a long
// for each size; the long number of tasks; if the step has scratch space, its buffer and the long
// bytes for each work-item; and if it may fail, the status buffer and the step's int number. A
// kernel that fails lowers the status to that number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "graft/runtime.hpp"
#include "launch/plan.hpp"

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

using launch::Address;

struct Step : launch::Step {
  int64_t work_items = 1;
  // It divides `work_items`. Unless it is fixed, it is a power of two that the runtime may lower.
  int64_t group_size = 1;
  bool has_fixed_group = false;
  int64_t scratch_bytes = 0;  // For each work-item.
  bool may_fail = false;
};

struct Plan : launch::Plan<Step> {
  bool needs_f64 = false;
  std::vector<int64_t> arenas;  // The bytes of each. Each is one memory object.
  std::vector<Block> blocks;
};

std::vector<uint8_t> encode(const Plan& plan);
Plan decode_plan(const Payload& payload);

}  // namespace graft::opencl
