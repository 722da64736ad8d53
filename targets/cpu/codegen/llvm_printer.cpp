#include "cpu/codegen/llvm_printer.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/codegen/instructions.hpp"
#include "cpu/plan.hpp"
#include "llvm/text.hpp"

namespace graft::cpu {
namespace {

using kernelgen::Instruction;
using kernelgen::Kernel;
using kernelgen::kNoRef;
using kernelgen::Memory;
using kernelgen::Op;
using kernelgen::Type;
using llvmgen::llvm_type;
using llvmgen::LlvmBody;
using llvmgen::LlvmValue;

constexpr std::array<std::string_view, 6> kIntrinsics{"fabs", "sqrt", "floor",
                                                      "ceil", "rint", "copysign"};

constexpr int64_t kMostCloseStride = 4;

DType stored_as(DType dtype) { return dtype == DType::boolean ? DType::u8 : dtype; }

class KernelPrinter {
 public:
  KernelPrinter(const Kernel& kernel, const Processor& processor,
                std::set<std::string>& declarations)
      : kernel_(kernel), body_(declarations), instructions_(processor, body_) {}

  // The code is a function of its own whose parameters are the memories, since that is the simplest
  // way to tell LLVM that they do not overlap.
  std::string print(const std::string& symbol) {
    for (const Instruction& instruction : kernel_.body) values_.push_back(print(instruction));
    std::string parameters;
    std::string fetches;
    for (size_t i = 0; i < kernel_.memories.size(); ++i) {
      const Memory::Kind kind = kernel_.memories[i].kind;
      const int64_t place = kernel_.memories[i].place;
      if (kind == Memory::Kind::local) {
        stack_ += concat("  %m", i, " = alloca [", place, " x i8], align 64\n");
        continue;
      }
      parameters += concat(", ptr noalias %m", i);
      fetches += kind == Memory::Kind::scratch
                     ? concat("  %m", i, " = getelementptr i8, ptr %scratch, i64 ", place, "\n")
                     : concat("  %slot", i, " = getelementptr ptr, ptr %arguments, i64 ", place,
                              "\n  %m", i, " = load ptr, ptr %slot", i, "\n");
    }
    const auto addresses =
        std::ranges::count(kernel_.memories, Memory::Kind::argument, &Memory::kind);
    for (int64_t i = 0; i < std::ssize(kernel_.sizes); ++i) {
      parameters += concat(", i64 range(i64 ", kernel_.sizes[i].lowest, ", ",
                           kernel_.sizes[i].highest + 1, ") %size", i);
      fetches += concat("  %size_slot", i, " = getelementptr i64, ptr %arguments, i64 ",
                        addresses + i, "\n  %size", i, " = load i64, ptr %size_slot", i, "\n");
    }
    return concat("define internal i32 @", symbol,
                  "_body(i64 range(i64 0, 9223372036854775807) %task", parameters, ") #0 {\n",
                  stack_, "  %status = alloca i32\n  store i32 0, ptr %status\n", body_.text(),
                  "  %result = load i32, ptr %status\n  ret i32 %result\n}\n\n", "define i32 @",
                  symbol, "(ptr %arguments, i64 %task, ptr %scratch) #0 {\n", fetches,
                  "  %result = tail call i32 @", symbol, "_body(i64 %task", parameters,
                  ")\n  ret i32 %result\n}\n\n");
  }

 private:
  // An open loop or branch. Its labels and its counter are named after it.
  struct Block {
    std::string name;
    std::optional<LlvmValue> index;
  };

  LlvmValue print(const Instruction& at) {
    std::vector<LlvmValue> in;
    for (const kernelgen::Ref ref : at.operands) {
      if (ref != kNoRef) in.push_back(values_[ref]);
    }
    switch (at.op) {
      case Op::constant: return LlvmValue::constant(at.type, at.number);
      case Op::task: return {at.type, "%task"};
      case Op::size: return {at.type, concat("%size", at.number)};
      case Op::neg:
        if (is_float(at.type.dtype)) return body_.value(at.type, "fneg ", in[0]);
        return body_.arithmetic(Op::sub, LlvmValue::constant(at.type, 0), in[0]);
      case Op::multiply_add: return body_.intrinsic("fmuladd", in);
      case Op::equal:
      case Op::less:
      case Op::less_equal: return body_.compare(at.op, in[0], in[1]);
      case Op::select: return body_.select(in[0], in[1], in[2]);
      case Op::convert: return body_.convert(in[0], at.type.dtype);
      case Op::bitcast: return body_.bitcast(in[0], at.type);
      case Op::call:
        return std::ranges::count(kIntrinsics, at.name) > 0 ? body_.intrinsic(at.name, in)
                                                            : body_.library_call(at.name, in);
      case Op::splat: return body_.splat(in[0], at.type.lanes);
      case Op::shuffle: return body_.shuffle(in[0], in[1], at.lanes);
      case Op::load: return load(at);
      case Op::dot: return instructions_.dot(in[0], in[1], in[2]);
      case Op::matrix_dot: return instructions_.matrix_dot(in[0], in[1], in[2]);
      case Op::look_up:
        return instructions_.look_up(address(at, 0), values_[at.operands[1]], at.type.dtype);
      case Op::store: store(at, values_[at.operands[1]]); return {};
      case Op::prefetch:
        // To the second level: the first is too small to hold a panel that is not yet in use.
        body_.line("call void @llvm.prefetch.p0(ptr ", address(at, 0), ", i32 0, i32 2, i32 1)");
        return {};
      case Op::variable: return {at.type, declare(at.type)};
      case Op::read: return body_.value(at.type, "load ", llvm_type(at.type), ", ptr ", in[0].name);
      case Op::write: body_.line("store ", in[1], ", ptr ", in[0].name); return {};
      case Op::loop: return open_loop(in[0], in[1]);
      case Op::when: open({body_.new_name()}, in[0]); return {};
      case Op::end: close(); return {};
      case Op::leave: leave(in[0]); return {};
      case Op::fail: body_.line("store i32 1, ptr %status"); return {};
      case Op::add:
      case Op::sub:
      case Op::mul:
      case Op::div:
      case Op::rem:
      case Op::bit_and:
      case Op::bit_or:
      case Op::bit_xor:
      case Op::shift_left:
      case Op::shift_right: return body_.arithmetic(at.op, in[0], in[1]);
      case Op::worker:
      case Op::sub_group:
      case Op::fold_sub_group:
      case Op::multiply_add_in_f16:
      case Op::barrier: break;
    }
    throw internal_error("a kernel for a processor has an instruction of a GPU's");
  }

  std::string declare(Type type, const std::string& name = {}) {
    const std::string slot = "%" + (name.empty() ? body_.new_name() : name);
    stack_ += concat("  ", slot, " = alloca ", llvm_type(type), "\n");
    return slot;
  }

  std::string address(const Instruction& at, int64_t lane) {
    const std::string element = llvm_type({stored_as(at.type.dtype), 1});
    std::string pointer = concat("%m", at.memory);
    if (at.operands[0] != kNoRef)
      pointer = body_
                    .value({}, "getelementptr ", element, ", ptr ", pointer, ", ",
                           values_[at.operands[0]])
                    .name;
    const int64_t displacement = at.number + lane * at.stride;
    return displacement == 0 ? pointer
                             : body_
                                   .value({}, "getelementptr ", element, ", ptr ", pointer,
                                          ", i64 ", displacement)
                                   .name;
  }

  LlvmValue load(const Instruction& at) {
    const LlvmValue loaded = at.operands[2] == kNoRef
                                 ? load_all(at)
                                 : body_.load_first({stored_as(at.type.dtype), at.type.lanes},
                                                    address(at, 0), values_[at.operands[2]]);
    return at.type.dtype == DType::boolean ? body_.convert(loaded, DType::boolean) : loaded;
  }

  // Loads the elements between the lanes too, which is cheaper than a load for each lane.
  LlvmValue load_close_lanes(const Instruction& at) {
    const Type whole{stored_as(at.type.dtype), (at.type.lanes - 1) * std::abs(at.stride) + 1};
    const int64_t lowest_lane = at.stride < 0 ? at.type.lanes - 1 : 0;
    const LlvmValue all =
        body_.value(whole, "load ", llvm_type(whole), ", ptr ", address(at, lowest_lane),
                    ", align ", byte_width(whole.dtype));
    std::vector<int32_t> picked(at.type.lanes);
    for (int64_t lane = 0; lane < at.type.lanes; ++lane)
      picked[lane] = static_cast<int32_t>((lane - lowest_lane) * at.stride);
    return body_.shuffle(all, all, picked);
  }

  LlvmValue load_all(const Instruction& at) {
    if (at.stride != 1 && std::abs(at.stride) <= kMostCloseStride && at.type.lanes >= 8)
      return load_close_lanes(at);
    const Type piece{stored_as(at.type.dtype), at.stride == 1 ? at.type.lanes : 1};
    std::vector<LlvmValue> pieces;
    for (int64_t lane = 0; lane < at.type.lanes; lane += piece.lanes) {
      std::string pointer = address(at, lane);
      // A conditional move, which every architecture has, where masked loads are often slow.
      if (at.operands[1] != kNoRef)
        pointer = body_
                      .value({}, "select ", values_[at.operands[1]], ", ptr ", pointer,
                             ", ptr @zeros, !unpredictable !{}")
                      .name;
      pieces.push_back(body_.value(piece, "load ", llvm_type(piece), ", ptr ", pointer, ", align ",
                                   byte_width(piece.dtype)));
    }
    return body_.assemble(pieces);
  }

  void store(const Instruction& at, LlvmValue value) {
    if (at.type.dtype == DType::boolean) value = body_.convert(value, DType::u8);
    if (at.operands[2] != kNoRef)
      return body_.store_first(value, address(at, 0), values_[at.operands[2]]);
    for (int64_t lane = 0; lane < (at.stride == 1 ? 1 : at.type.lanes); ++lane) {
      const LlvmValue piece = at.stride == 1 ? value : body_.extract(value, lane);
      const std::string pointer = address(at, lane);
      body_.line("store ", piece, ", ptr ", pointer, ", align ", byte_width(value.type.dtype));
    }
  }

  LlvmValue open_loop(const LlvmValue& begin, const LlvmValue& end) {
    const std::string name = body_.new_name();
    const std::string counter = declare({}, name + ".counter");
    body_.line("store ", begin, ", ptr ", counter);
    body_.line("br label %", name, ".test");
    body_.label(name + ".test");
    const LlvmValue index = body_.value({}, "load i64, ptr ", counter);
    open({name, index}, body_.compare(Op::less, index, end));
    return index;
  }

  void open(const Block& block, const LlvmValue& condition) {
    body_.line("br ", condition, ", label %", block.name, ".body, label %", block.name, ".end");
    body_.label(block.name + ".body");
    blocks_.push_back(block);
  }

  void leave(const LlvmValue& condition) {
    const std::string rest = body_.new_name();
    body_.line("br ", condition, ", label %", blocks_.back().name, ".end, label %", rest);
    body_.label(rest);
  }

  void close() {
    const Block block = blocks_.back();
    blocks_.pop_back();
    if (block.index) {
      const LlvmValue next = body_.value({}, "add nsw ", *block.index, ", 1");
      body_.line("store ", next, ", ptr %", block.name, ".counter");
    }
    body_.line("br label %", block.name, block.index ? ".test" : ".end");
    body_.label(block.name + ".end");
  }

  const Kernel& kernel_;
  LlvmBody body_;
  Instructions instructions_;
  std::string stack_;
  std::vector<LlvmValue> values_;
  std::vector<Block> blocks_;
};

std::string function_attributes(const Processor& processor) {
  std::string features;
  for (const std::string& feature : processor.features)
    features += concat(features.empty() ? "+" : ",+", feature);
  const std::string tuning = concat(R"(nounwind noinline "probe-stack"="inline-asm" "tune-cpu"=")",
                                    processor.name, R"(" )");
  if (!processor.is_x86())
    return concat(tuning, R"("target-cpu"="generic" "target-features"="+neon)",
                  features.empty() ? "" : ",", features, "\"");
  return concat(
      tuning,
      R"("target-cpu"="x86-64" "prefer-vector-width"="512" "min-legal-vector-width"="512" "target-features"=")",
      features, "\"");
}

}  // namespace

std::string print_module(std::span<const Kernel> kernels, int64_t first_number,
                         const Processor& processor, const std::string& symbol_prefix) {
  std::set<std::string> declarations{"declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"};
  // Not a constant: LLVM would turn a choice between addresses into one between loads, with a
  // branch.
  std::string module =
      concat("target triple = \"", processor.triple,
             "\"\n\n@zeros = internal global [256 x i8] zeroinitializer, align 64\n\n");
  for (const Kernel& kernel : kernels)
    module += KernelPrinter(kernel, processor, declarations)
                  .print(symbol_prefix + kernel_symbol(first_number++));
  for (const std::string& declaration : declarations) module += declaration + "\n";
  return concat(module, "\nattributes #0 = { ", function_attributes(needed_by(kernels, processor)),
                " }\n");
}

}  // namespace graft::cpu
