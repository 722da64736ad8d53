// What the cost models know of the hardware. Nothing else in kernelgen depends on it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "graft/cxx/dtype.hpp"

namespace graft::kernelgen {

inline constexpr int64_t kCacheLine = 64;

enum class Style : uint8_t {
  cpu,          // A few threads, each with wide vectors and caches of its own.
  mobile_gpu,   // Thousands of threads with short vectors, and no fast shared memory.
  desktop_gpu,  // The same, in groups that share fast memory.
};

// The best instruction that sums products of bytes in 32 bits.
enum class ByteDot : uint8_t {
  none,
  mixed,        // Four of u8 by i8: VNNI.
  signed_only,  // Four of i8 by i8: NEON's sdot.
  matrix,       // As `mixed`, and two rows by two columns of eight: NEON's i8mm.
};

// What the planner and the schedules that all machines share need to know of a kind of machine.
struct Family {
  bool has_thread_per_item;  // Otherwise a task is many items, and a thread runs many tasks.
  bool has_own_caches;       // A thread can keep blocks of a tensor near, and prefetch the next.
  int64_t most_map_vectors;  // In one item of an elementwise kernel.
  int64_t sum_chains;        // Independent sums, which hide the latency of an addition.
  int64_t left_run;          // Elements of a product's left row that are loaded as fast as one.
};

inline constexpr Family kProcessors{false, true, 128, 4, 1};
inline constexpr Family kGpus{true, false, 1, 1, 4};

struct Machine {
  int64_t vector_bytes = 16;
  int64_t vector_registers = 16;
  int64_t multiply_adds_per_cycle = 2;  // Of whole vectors.
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t threads = 1;  // Schedules suit this many, and are right for any number.

  Style style = Style::cpu;
  bool has_dear_launches = false;  // Each kernel goes through a driver.
  bool has_f64 = true;
  int64_t most_lanes = 64;
  int64_t most_fused_nodes = 48;  // Bounds a kernel's arguments, and the time to compile it.
  int64_t most_workers = 1;       // That can share a task.
  int64_t shared_bytes = 0;       // For the workers of one task.
  int64_t most_image_pixels = 0;  // Of four floats each.
  bool has_lane_masks = false;    // A load or a store can leave some lanes out.
  bool has_short_dot = false;     // Pairs of i16 are multiplied and added in one instruction.
  ByteDot byte_dot = ByteDot::none;
  bool multiplies_bf16 = false;   // Products round their operands to bf16, and take them in pairs.
  bool converts_f16 = true;       // A vector at a time, in hardware.
  bool has_near_weights = false;  // The model's are so few that they stay in the last cache.
  bool stores_halves = false;     // Large f32 tensors are kept as f16.
  bool multiplies_f16 = false;    // Products take short runs of their sums in f16.
  bool has_sub_groups = false;    // Runs of a task's workers combine values without memory.
  bool has_exclusive_stores = false;  // No two tasks or workers may store to one place.
  int64_t largest_buffer = INT64_MAX;

  bool is_gpu() const { return style != Style::cpu; }
  bool has_mixed_dot() const { return byte_dot == ByteDot::mixed || byte_dot == ByteDot::matrix; }
  // That the best instruction for such factors takes at once.
  int64_t products_in_lane(DType factors) const {
    if (factors == DType::bf16) return multiplies_bf16 ? 2 : 1;
    if (!is_integer(factors) || bit_width(factors) > 16) return 1;
    if (byte_dot == ByteDot::none) return has_short_dot ? 2 : 1;
    return byte_dot == ByteDot::matrix ? 8 : 4;
  }
  const Family& family() const { return is_gpu() ? kGpus : kProcessors; }
  int64_t lanes(DType dtype) const {
    return std::clamp<int64_t>(vector_bytes / byte_width(dtype), 1, most_lanes);
  }
};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace graft::kernelgen
