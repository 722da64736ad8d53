// The loop IR: structured loops over explicit vectors, which a backend prints in its own language.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graft/cxx/dtype.hpp"

namespace graft::kernelgen {

// A scalar, or a vector of any length. f16 and bf16 are only moved and converted.
struct Type {
  DType dtype = DType::i64;
  int64_t lanes = 1;
  auto operator<=>(const Type&) const = default;
};

enum class Op : uint8_t {
  constant,   // All lanes have the bits `number`.
  task,       // The index of the task that is running.
  worker,     // The index of the worker, among those that share the task.
  size,       // The launch's size number `number`.
  sub_group,  // The index that `number` names, as a `SubGroupIndex`.

  // Lane by lane, on operands of one type. Integers wrap; their `div` and `rem` need a divisor that
  // cannot trap, and shifts a count below the width.
  add,
  sub,
  mul,
  div,
  rem,
  neg,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  multiply_add,         // a * b + c, fused where the hardware does that.
  multiply_add_in_f16,  // The same on f32, which the hardware may first round to f16.
  equal,
  less,
  less_equal,
  select,
  // As the graph's `cast`, but a float outside an integer's range gives any value. f16 goes only to
  // and from f32, and bf16 nowhere.
  convert,
  bitcast,  // To a type of the same size, which may have other lanes.
  call,     // The C maths function `name`.

  splat,
  // c, plus the products of a and b, a word's neighbours for each lane: of i16 by i16, of u8 or i8
  // by i8, or with an f32 c of bf16 by bf16. With an i16 c, two neighbours of u8 by i8, whose sum
  // fits.
  dot,
  // The 2x2 i32 matrix c, plus the products of the two rows of eight u8 in a and those of i8 in b.
  matrix_dot,
  shuffle,  // The lanes of a and b, joined, that `lanes` lists.
  // For each lane, the "add", "min" or "max" that `name` says, over the workers of a sub-group. All
  // of them get here. A NaN wins.
  fold_sub_group,

  // Memory `memory`, at element a + `number`, with `stride` elements from lane to lane.
  // With an index c, and a stride of 1, only the lanes below c are accessed. The others load as 0.
  load,      // Zeros, and no access, if there is a condition b and it is false.
  store,     // Of the value b.
  prefetch,  // Any address is allowed.
  look_up,   // For each lane of the u8 b, that one of the 256 bytes at the address.

  variable,
  read,   // The variable a.
  write,  // The value b to the variable a.

  loop,     // Yields a, a + 1, ... while below b.
  when,     // The scalar condition a.
  end,      // Of the innermost loop or when.
  leave,    // The innermost loop, if the scalar condition a holds.
  fail,     // The run ends with "index out of range", after this kernel has gone on to its end.
  barrier,  // All workers get here, and then see what the others stored in shared memory.
};

// The machine cuts a task's workers into sub-groups, of sizes that only it knows.
enum class SubGroupIndex : uint8_t { own, count, worker };

constexpr bool has_result(Op op) {
  return op != Op::store && op != Op::prefetch && op != Op::write && op != Op::when &&
         op != Op::end && op != Op::leave && op != Op::fail && op != Op::barrier;
}

// An instruction's index in its kernel, which stands for its result.
using Ref = int32_t;
inline constexpr Ref kNoRef = -1;

struct Instruction {
  Op op = Op::constant;
  Type type;
  std::array<Ref, 3> operands{kNoRef, kNoRef, kNoRef};
  int64_t number = 0;
  int32_t memory = 0;
  int64_t stride = 1;
  std::vector<int32_t> lanes;
  std::string name;
  bool is_datum = false;  // Of a constant: kernels that differ only in such may become one.
  auto operator<=>(const Instruction&) const = default;
};

struct Memory {
  enum class Kind : uint8_t {
    argument,  // The launch's argument number `place`. What one writes, no other touches.
    scratch,   // The thread's scratch space, from byte `place`. Keeps nothing between tasks.
    local,     // `place` bytes on the stack.
    shared,    // `place` bytes that the task's workers have in common.
    image,     // An argument that is only read, four f32 at a time from a multiple of four.
  };
  Kind kind;
  int64_t place;
  bool holds_halves = false;  // Its f32 elements are stored as f16.
  auto operator<=>(const Memory&) const = default;
};

// What is known of a size that only the launch gives.
struct OpenSize {
  int64_t lowest;
  int64_t highest;
  int64_t multiple;
  auto operator<=>(const OpenSize&) const = default;
};

// The code of one task. Tasks of a launch are independent, and run in any order on any thread.
struct Kernel {
  std::vector<Instruction> body;
  std::vector<Memory> memories;
  std::vector<OpenSize> sizes;
  std::optional<int64_t> scratch_bytes = 0;  // Unless only the launch knows.
  int64_t workers = 1;  // Threads that run each task together. Such a task has no scratch space.
  auto operator<=>(const Kernel&) const = default;
};

}  // namespace graft::kernelgen
