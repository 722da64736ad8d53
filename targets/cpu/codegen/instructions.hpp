// The ops that stand for one instruction of some processors. LLVM does not reliably find those in
// their arithmetic, so they are named where the processor has them, and spelt out elsewhere.
#pragma once

#include "cpu/codegen/processor.hpp"
#include "llvm/text.hpp"

namespace graft::cpu {

class Instructions {
 public:
  using Value = llvmgen::LlvmValue;

  Instructions(const Processor& processor, llvmgen::LlvmBody& body)
      : processor_(processor), body_(body) {}

  Value dot(const Value& a, const Value& b, const Value& sums);
  Value matrix_dot(const Value& a, const Value& b, const Value& sums);
  Value look_up(const std::string& table, const Value& indices, DType dtype);

 private:
  std::optional<Value> named_dot(const Value& a, const Value& b, const Value& sums);
  Value spelt_dot(const Value& a, const Value& b, const Value& sums);
  // `count` lanes, `step` apart. Those past the end repeat the last.
  Value lanes_of(const Value& x, int64_t first, int64_t count, int64_t step = 1);

  const Processor& processor_;
  llvmgen::LlvmBody& body_;
};

}  // namespace graft::cpu
