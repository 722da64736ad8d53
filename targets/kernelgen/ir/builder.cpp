#include "kernelgen/ir/builder.hpp"

#include <algorithm>
#include <utility>

namespace graft::kernelgen {
namespace {

thread_local Builder* current_builder = nullptr;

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

const Expr* Pointer::active_of(int64_t lanes) const {
  const bool is_local = builder_->kernel_.memories[memory_].kind == Memory::Kind::local;
  return is_local ? nullptr : builder_->active_of(lanes);
}

Expr Pointer::load_first(const Expr& active, int64_t lanes, const Size& stride) const {
  if (stride == 1 && builder_->has_lane_masks_) {
    Instruction load = access(Op::load, lanes, 1);
    load.operands[2] = builder_->materialize(active, {});
    return builder_->emit(std::move(load));
  }
  const Pointer gathered = builder_->local(dtype_, lanes);
  gathered.store(builder_->constant({dtype_, lanes}, 0));
  builder_->loop(
      active, [&](const Expr& lane) { (gathered + lane).store((*this + lane * stride).load()); });
  return gathered.load(lanes);
}

Expr Pointer::load(int64_t lanes, const Size& stride) const {
  if (stride == 0) return splat(load(), lanes);
  if (const Expr* active = active_of(lanes)) return load_first(*active, lanes, stride);
  if (lanes == 1 || stride.is_fixed())
    return builder_->emit(access(Op::load, lanes, lanes == 1 ? 1 : stride.number()));
  const Pointer gathered = builder_->local(dtype_, lanes);
  for (int64_t lane = 0; lane < lanes; ++lane)
    (gathered + lane).store((*this + Expr(stride) * lane).load());
  return gathered.load(lanes);
}

Expr Pointer::load_if(const Expr& condition, int64_t lanes) const {
  if (condition.is(0)) return builder_->constant({dtype_, lanes}, 0);
  if (const Expr* active = active_of(lanes))
    return load_first(select(condition, *active, 0), lanes, 1);
  Instruction load = access(Op::load, lanes, 1);
  load.operands[1] = condition.ref();
  return builder_->emit(std::move(load));
}

void Pointer::store(const Expr& value, const Size& stride) const {
  const Expr* active = active_of(value.lanes());
  if (active && !(stride == 1 && builder_->has_lane_masks_)) {
    const Pointer staged = builder_->local(dtype_, value.lanes());
    staged.store(value);
    return builder_->loop(
        *active, [&](const Expr& lane) { (*this + lane * stride).store((staged + lane).load()); });
  }
  if (!stride.is_fixed()) {
    for (int64_t lane = 0; lane < value.lanes(); ++lane)
      (*this + Expr(stride) * lane).store(take_lanes(value, lane, 1));
    return;
  }
  Instruction store = access(Op::store, value.lanes(), stride.number());
  store.operands[1] = builder_->materialize(cast(value, dtype_), store.type);
  if (active) store.operands[2] = builder_->materialize(*active, {});
  builder_->emit(std::move(store));
}

void Pointer::prefetch() const { builder_->emit(access(Op::prefetch, 1, 1)); }

Expr Pointer::look_up(const Expr& bytes) const {
  Instruction instruction = access(Op::look_up, bytes.lanes(), 1);
  instruction.operands[1] = bitcast(bytes, DType::u8).ref();
  return builder_->emit(std::move(instruction));
}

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

Builder::Builder(bool has_lane_masks)
    : has_lane_masks_(has_lane_masks), outer_(std::exchange(current_builder, this)) {}
Builder::~Builder() { current_builder = outer_; }

Builder& Builder::current() {
  if (!current_builder) throw internal_error("an open size is used outside of a kernel");
  return *current_builder;
}

Expr Builder::open_size(const Size& size) {
  const int64_t number = std::ranges::find(sizes_, size) - sizes_.begin();
  if (number == std::ssize(sizes_)) {
    sizes_.push_back(size);
    kernel_.sizes.push_back({size.lowest(), size.highest(), size.multiple()});
  }
  return emit({.op = Op::size, .number = number});
}

Kernel Builder::take_kernel() {
  kernel_.scratch_bytes =
      scratch_bytes_.is_fixed() ? std::optional(scratch_bytes_.number()) : std::nullopt;
  return std::move(kernel_);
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

Pointer Builder::scratch(DType dtype, const Size& count) {
  const Size start = scratch_bytes_;
  scratch_bytes_ += round_up(count * byte_width(dtype), kCacheLine);
  if (start.is_fixed()) return add_memory({Memory::Kind::scratch, start.number()}, dtype);
  return add_memory({Memory::Kind::scratch, 0}, dtype) + start / byte_width(dtype);
}

Pointer Builder::local(DType dtype, int64_t count) {
  return add_memory({Memory::Kind::local, count * byte_width(dtype)}, dtype);
}

Pointer Builder::shared(DType dtype, int64_t count) {
  if (workers() == 1) return local(dtype, count);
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

void Builder::unrolled_loop(int64_t count, int64_t most, const LoopBody& body) {
  if (count > most) return loop(count, body);
  for (int64_t i = 0; i < count; ++i) body(i);
}

void Builder::loop_while(const Expr& count, const std::function<Expr(const Expr&)>& goes_on,
                         const LoopBody& body) {
  const Expr index =
      emit({.op = Op::loop, .operands = {materialize(0, {}), materialize(count, {}), kNoRef}});
  emit({.op = Op::leave,
        .operands = {materialize(!goes_on(index), {DType::boolean, 1}), kNoRef, kNoRef}});
  body(index);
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
  const Expr* active = active_of(condition.lanes());
  const Expr counted = active ? condition & lanes_below(*active, condition.lanes()) : condition;
  when(any_lane(counted), [&] { emit({.op = Op::fail}); });
}

void Builder::masked(int64_t lanes, const Expr& active, const std::function<void()>& body) {
  if (mask_) throw internal_error("a kernel has one lane mask inside another");
  mask_ = {lanes, active};
  body();
  mask_.reset();
}

Expr Builder::lane_numbers(int64_t lanes) {
  const Pointer numbers = local(DType::i32, lanes);
  for (int64_t lane = 0; lane < lanes; ++lane) (numbers + lane).store(lane);
  return numbers.load(lanes);
}

Expr Builder::lanes_below(const Expr& count, int64_t lanes) {
  return lane_numbers(lanes) < cast(count, DType::i32);
}

Expr Builder::emit(Instruction instruction) {
  const Type type = instruction.type;
  kernel_.body.push_back(std::move(instruction));
  return {this, static_cast<Ref>(kernel_.body.size() - 1), type};
}

Ref Builder::materialize(const Expr& value, Type type) {
  if (value.is_literal())
    return emit({.op = Op::constant,
                 .type = type,
                 .number = literal_bits(value, type.dtype),
                 .is_datum = is_float(type.dtype)})
        .ref();
  if (value.dtype() != type.dtype)
    throw internal_error("a kernel uses ", value.dtype(), " as ", type.dtype);
  if (value.lanes() != type.lanes) return splat(value, type.lanes).ref();
  if (value.number() == 0) return value.ref();
  return emit({.op = Op::add, .operands = {value.ref(), materialize(value.number(), type), kNoRef}})
      .ref();
}

}  // namespace graft::kernelgen
