// Writes one kernel: its memory, variables and control flow.
#pragma once

#include <functional>
#include <optional>

#include "kernelgen/ir/expr.hpp"

namespace graft::kernelgen {

class Pointer {
 public:
  Pointer() = default;
  Pointer(Builder* builder, int32_t memory, DType dtype)
      : builder_(builder), memory_(memory), dtype_(dtype) {}

  DType dtype() const { return dtype_; }
  Pointer operator+(const Expr& elements) const;

  Expr load(int64_t lanes = 1, const Size& stride = 1) const;
  // Zeros where the scalar condition is false, in which case the address may be anything.
  Expr load_if(const Expr& condition, int64_t lanes = 1) const;
  void store(const Expr& value, const Size& stride = 1) const;
  void prefetch() const;
  // Of a table of 256 bytes.
  Expr look_up(const Expr& bytes) const;

 private:
  Instruction access(Op op, int64_t lanes, int64_t stride) const;
  const Expr* active_of(int64_t lanes) const;
  Expr load_first(const Expr& active, int64_t lanes, const Size& stride) const;

  Builder* builder_ = nullptr;
  int32_t memory_ = 0;
  DType dtype_ = DType::f32;
  Expr offset_;
};

// A register that can be assigned to, and so carries a value out of a loop or a branch.
class Variable {
 public:
  explicit Variable(const Expr& declaration) : declaration_(declaration) {}
  Expr get() const;
  void set(const Expr& value) const;

 private:
  Expr declaration_;
};

class Builder {
 public:
  using LoopBody = std::function<void(const Expr&)>;

  explicit Builder(bool has_lane_masks);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  // The one that this thread made last, of those that live.
  static Builder& current();
  Expr open_size(const Size& size);

  Expr task() { return emit({.op = Op::task}); }
  int64_t workers() const { return kernel_.workers; }
  Expr worker() { return workers() == 1 ? Expr(0) : emit({.op = Op::worker}); }
  void set_workers(int64_t count) { kernel_.workers = count; }
  Expr sub_group(SubGroupIndex index) {
    return emit({.op = Op::sub_group, .number = static_cast<int64_t>(index)});
  }
  void barrier() {
    if (workers() > 1) emit({.op = Op::barrier});
  }

  Expr constant(Type type, const Expr& literal) { return {this, materialize(literal, type), type}; }
  Expr constant_bits(DType dtype, int64_t bits) {
    return emit({.op = Op::constant, .type = {dtype, 1}, .number = bits, .is_datum = true});
  }
  Variable variable(Type type, const Expr& initial);
  Variable variable(const Expr& initial) { return variable(initial.type(), initial); }

  Pointer scratch(DType dtype, const Size& count);
  Pointer local(DType dtype, int64_t count);
  Pointer shared(DType dtype, int64_t count);

  // A loop that is known to run once or never leaves no loop behind, and its index is known.
  void loop(const Expr& begin, const Expr& end, const LoopBody& body);
  void loop(const Expr& count, const LoopBody& body) { loop(0, count, body); }
  // Written out if the count is no more than `most`.
  void unrolled_loop(int64_t count, int64_t most, const LoopBody& body);
  // Ends early at the first index for which `goes_on` is false.
  void loop_while(const Expr& count, const std::function<Expr(const Expr&)>& goes_on,
                  const LoopBody& body);
  void when(const Expr& condition, const std::function<void()>& body);
  void fail_if(const Expr& condition);

  // Within `body`, vectors of `lanes` have only their first `active` lanes, which is at least one.
  // The others touch no memory but locals, and fail nothing.
  void masked(int64_t lanes, const Expr& active, const std::function<void()>& body);
  // Null outside a mask, and for vectors of another length.
  const Expr* active_of(int64_t lanes) const {
    return mask_ && mask_->lanes == lanes ? &mask_->active : nullptr;
  }
  // 0, 1, 2, ... as i32.
  Expr lane_numbers(int64_t lanes);
  // Whether each lane is below `count`.
  Expr lanes_below(const Expr& count, int64_t lanes);

  Expr emit(Instruction instruction);
  // The instruction that holds `value` as `type`.
  Ref materialize(const Expr& value, Type type);

 protected:
  Pointer add_memory(Memory memory, DType dtype);
  Kernel take_kernel();
  const Sizes& sizes() const { return sizes_; }
  const Size& scratch_bytes() const { return scratch_bytes_; }

 private:
  friend class Pointer;

  struct Mask {
    int64_t lanes;
    Expr active;
  };

  bool has_lane_masks_;
  std::optional<Mask> mask_;
  Builder* outer_;
  Kernel kernel_;
  Sizes sizes_;
  Size scratch_bytes_;
};

}  // namespace graft::kernelgen
