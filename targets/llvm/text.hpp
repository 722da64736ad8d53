// The spelling of LLVM IR: types, constants and instructions on values.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>

#include "kernelgen/ir/kernel.hpp"

namespace graft::llvmgen {

using kernelgen::Type;

// In registers a bool is an i1, and f16 and bf16 are their bits.
std::string llvm_type(Type type);

struct LlvmValue {
  Type type;
  std::string name;

  static LlvmValue constant(Type type, int64_t bits);
};

// With its type, as an operand is written.
std::string to_string(const LlvmValue& value);

// The instructions of one function.
class LlvmBody {
 public:
  explicit LlvmBody(std::set<std::string>& declarations) : declarations_(declarations) {}

  const std::string& text() const { return text_; }
  std::string new_name() { return concat("v", next_name_++); }

  template <class... Parts>
  void line(const Parts&... parts) {
    text_ += concat("  ", parts..., "\n");
  }
  template <class... Parts>
  LlvmValue value(Type type, const Parts&... parts) {
    LlvmValue result{type, "%" + new_name()};
    line(result.name, " = ", parts...);
    return result;
  }
  void label(std::string_view name) { text_ += concat(name, ":\n"); }

  LlvmValue arithmetic(kernelgen::Op op, const LlvmValue& a, const LlvmValue& b);
  LlvmValue compare(kernelgen::Op op, const LlvmValue& a, const LlvmValue& b);
  LlvmValue select(const LlvmValue& condition, const LlvmValue& a, const LlvmValue& b);
  LlvmValue convert(const LlvmValue& x, DType to);
  LlvmValue bitcast(const LlvmValue& x, Type to) {
    return value(to, "bitcast ", x, " to ", llvm_type(to));
  }
  void declare(const std::string& function) { declarations_.insert("declare " + function); }
  LlvmValue call(Type result, const std::string& function, std::span<const LlvmValue> operands);
  // An intrinsic that is overloaded on its operands' type, such as "sqrt".
  LlvmValue intrinsic(std::string_view name, std::span<const LlvmValue> operands);
  // A function of the C library by its name for doubles, lane by lane.
  LlvmValue library_call(std::string_view name, std::span<const LlvmValue> operands);

  // Only the lanes of a vector that are below `count`. The others load as zero.
  LlvmValue load_first(Type type, const std::string& pointer, const LlvmValue& count);
  void store_first(const LlvmValue& vector, const std::string& pointer, const LlvmValue& count);

  LlvmValue extract(const LlvmValue& vector, int64_t lane);
  LlvmValue assemble(std::span<const LlvmValue> scalars);
  LlvmValue splat(const LlvmValue& scalar, int64_t lanes);
  LlvmValue shuffle(const LlvmValue& a, const LlvmValue& b, std::span<const int32_t> lanes);

 private:
  LlvmValue change_type(std::string_view instruction, const LlvmValue& x, DType to);
  LlvmValue lanes_below(const LlvmValue& count, int64_t lanes);

  std::set<std::string>& declarations_;
  std::string text_;
  int64_t next_name_ = 0;
};

}  // namespace graft::llvmgen
