#include "kernelgen/ir/builder.hpp"

#include "kernelgen/machine.hpp"

namespace graft::kernelgen {
namespace {

int64_t literal_bits(const Expr& literal, DType dtype) {
  if (literal.is_known() && !is_float(dtype)) return literal.number();
  if (dtype == DType::f64) return std::bit_cast<int64_t>(literal.real());
  if (dtype == DType::f32) return std::bit_cast<uint32_t>(static_cast<float>(literal.real()));
  if (dtype == DType::f16) return to_f16_bits(literal.real());
  if (dtype == DType::bf16) return to_bf16_bits(literal.real());
  throw internal_error("a kernel uses ", literal.real(), " as ", dtype);
}

}  // namespace

Pointer Pointer::operator+(const Expr& elements) const {
  Pointer moved = *this;
  moved.offset_ = offset_ + elements;
  return moved;
}

Instruction Pointer::access(Op op, int64_t lanes, int64_t stride) const {
  return {.op = op,
          .type = {dtype_, lanes},
          .operands = {offset_.ref(), kNoRef, kNoRef},
          .number = offset_.number(),
          .memory = memory_,
          .stride = lanes == 1 ? 1 : stride};
}

Expr Pointer::load(int64_t lanes, int64_t stride) const {
  if (stride == 0) return splat(load(), lanes);
  return builder_->emit(access(Op::load, lanes, stride));
}

Expr Pointer::load_if(const Expr& condition, int64_t lanes) const {
  if (condition.is(0)) return builder_->constant({dtype_, lanes}, 0);
  Instruction load = access(Op::load, lanes, 1);
  load.operands[1] = condition.ref();
  return builder_->emit(std::move(load));
}

void Pointer::store(const Expr& value, int64_t stride) const {
  Instruction store = access(Op::store, value.lanes(), stride);
  store.operands[1] = builder_->materialize(cast(value, dtype_), store.type);
  builder_->emit(std::move(store));
}

void Pointer::prefetch() const { builder_->emit(access(Op::prefetch, 1, 1)); }

Expr Variable::get() const {
  return declaration_.builder()->emit({.op = Op::read,
                                       .type = declaration_.type(),
                                       .operands = {declaration_.ref(), kNoRef, kNoRef}});
}

void Variable::set(const Expr& value) const {
  Builder& builder = *declaration_.builder();
  const Type type = declaration_.type();
  builder.emit({.op = Op::write,
                .type = type,
                .operands = {declaration_.ref(), builder.materialize(value, type), kNoRef}});
}

Variable Builder::variable(Type type, const Expr& initial) {
  const Variable declared(emit({.op = Op::variable, .type = type}));
  declared.set(initial);
  return declared;
}

Pointer Builder::add_memory(Memory memory, DType dtype) {
  kernel_.memories.push_back(memory);
  return {this, static_cast<int32_t>(kernel_.memories.size() - 1), dtype};
}

Pointer Builder::scratch(DType dtype, int64_t count) {
  const int64_t start = kernel_.scratch_bytes;
  kernel_.scratch_bytes += round_up(count * byte_width(dtype), kCacheLine);
  return add_memory({Memory::Kind::scratch, start}, dtype);
}

Pointer Builder::local(DType dtype, int64_t count) {
  return add_memory({Memory::Kind::local, count * byte_width(dtype)}, dtype);
}

Pointer Builder::shared(DType dtype, int64_t count) {
  return add_memory({Memory::Kind::shared, count * byte_width(dtype)}, dtype);
}

void Builder::loop(const Expr& begin, const Expr& end, const LoopBody& body) {
  if (begin.ref() == end.ref() && end.number() - begin.number() <= 1) {
    if (end.number() > begin.number()) body(begin);
    return;
  }
  body(emit({.op = Op::loop, .operands = {materialize(begin, {}), materialize(end, {}), kNoRef}}));
  emit({.op = Op::end});
}

void Builder::when(const Expr& condition, const std::function<void()>& body) {
  if (condition.is_known()) {
    if (!condition.is(0)) body();
    return;
  }
  emit({.op = Op::when, .operands = {condition.ref(), kNoRef, kNoRef}});
  body();
  emit({.op = Op::end});
}

void Builder::fail_if(const Expr& condition) {
  const Expr any = fold_lanes(condition, [](const Expr& a, const Expr& b) { return a | b; });
  when(any, [&] { emit({.op = Op::fail}); });
}

Expr Builder::emit(Instruction instruction) {
  const Type type = instruction.type;
  kernel_.body.push_back(std::move(instruction));
  return {this, static_cast<Ref>(kernel_.body.size() - 1), type};
}

Ref Builder::materialize(const Expr& value, Type type) {
  if (value.is_literal())
    return emit({.op = Op::constant, .type = type, .number = literal_bits(value, type.dtype)})
        .ref();
  if (value.dtype() != type.dtype)
    throw internal_error("a kernel uses ", value.dtype(), " as ", type.dtype);
  if (value.lanes() != type.lanes) return splat(value, type.lanes).ref();
  if (value.number() == 0) return value.ref();
  return emit({.op = Op::add, .operands = {value.ref(), materialize(value.number(), type), kNoRef}})
      .ref();
}

}  // namespace graft::kernelgen
