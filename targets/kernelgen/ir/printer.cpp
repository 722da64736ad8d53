#include "kernelgen/ir/printer.hpp"

#include "graft/cxx/error.hpp"

namespace graft::kernelgen {
namespace {

std::string_view name_of(Op op) {
  switch (op) {
    case Op::constant: return "constant";
    case Op::task: return "task";
    case Op::worker: return "worker";
    case Op::size: return "size";
    case Op::sub_group: return "sub_group";
    case Op::fold_sub_group: return "fold_sub_group";
    case Op::multiply_add_in_f16: return "multiply_add_in_f16";
    case Op::add: return "add";
    case Op::sub: return "sub";
    case Op::mul: return "mul";
    case Op::div: return "div";
    case Op::rem: return "rem";
    case Op::neg: return "neg";
    case Op::bit_and: return "bit_and";
    case Op::bit_or: return "bit_or";
    case Op::bit_xor: return "bit_xor";
    case Op::shift_left: return "shift_left";
    case Op::shift_right: return "shift_right";
    case Op::multiply_add: return "multiply_add";
    case Op::equal: return "equal";
    case Op::less: return "less";
    case Op::less_equal: return "less_equal";
    case Op::select: return "select";
    case Op::convert: return "convert";
    case Op::bitcast: return "bitcast";
    case Op::call: return "call";
    case Op::splat: return "splat";
    case Op::dot: return "dot";
    case Op::matrix_dot: return "matrix_dot";
    case Op::look_up: return "look_up";
    case Op::shuffle: return "shuffle";
    case Op::load: return "load";
    case Op::store: return "store";
    case Op::prefetch: return "prefetch";
    case Op::variable: return "variable";
    case Op::read: return "read";
    case Op::write: return "write";
    case Op::loop: return "loop";
    case Op::when: return "when";
    case Op::end: return "end";
    case Op::leave: return "leave";
    case Op::fail: return "fail";
    case Op::barrier: return "barrier";
  }
  return "?";
}

std::string_view name_of(Memory::Kind kind) {
  switch (kind) {
    case Memory::Kind::argument: return "argument";
    case Memory::Kind::scratch: return "scratch";
    case Memory::Kind::local: return "local";
    case Memory::Kind::shared: return "shared";
    case Memory::Kind::image: return "image";
  }
  return "?";
}

std::string value_name(Ref ref) { return concat('%', ref); }

// m2[%7 + 16 by 4]
std::string print_access(const Instruction& at) {
  std::string offset = at.operands[0] == kNoRef ? "" : value_name(at.operands[0]);
  if (offset.empty() || at.number != 0) offset += concat(offset.empty() ? "" : " + ", at.number);
  std::string text =
      concat(" m", at.memory, '[', offset, at.stride == 1 ? "" : concat(" by ", at.stride), ']');
  if (at.operands[1] != kNoRef)
    text += concat(at.op == Op::store     ? " = "
                   : at.op == Op::look_up ? " at "
                                          : " if ",
                   value_name(at.operands[1]));
  if (at.operands[2] != kNoRef) text += concat(" lanes below ", value_name(at.operands[2]));
  return text;
}

std::string print_operands(const Instruction& at) {
  if (at.op == Op::load || at.op == Op::store || at.op == Op::prefetch || at.op == Op::look_up)
    return print_access(at);
  if (at.op == Op::constant && is_float(at.type.dtype))
    return concat(' ', load_element<double>(at.type.dtype, &at.number, 0));
  if (at.op == Op::constant || at.op == Op::size) return concat(' ', at.number);
  std::string text = at.name.empty() ? "" : " " + at.name;
  for (const Ref operand : at.operands) {
    if (operand != kNoRef) text += " " + value_name(operand);
  }
  return at.lanes.empty() ? text : concat(text, ' ', at.lanes);
}

}  // namespace

std::string to_string(Type type) {
  return type.lanes == 1 ? concat(type.dtype) : concat(type.dtype, 'x', type.lanes);
}

std::string print_instruction(const Kernel& kernel, Ref ref) {
  const Instruction& at = kernel.body[ref];
  const std::string call = concat(name_of(at.op), print_operands(at));
  return has_result(at.op) ? concat(value_name(ref), ": ", at.type, " = ", call) : call;
}

std::string print_kernel(const Kernel& kernel) {
  std::string text = kernel.workers > 1 ? concat("  ", kernel.workers, " workers\n") : "";
  for (size_t i = 0; i < kernel.memories.size(); ++i)
    text += concat("  m", i, " = ", name_of(kernel.memories[i].kind), ' ', kernel.memories[i].place,
                   '\n');
  size_t depth = 1;
  for (Ref ref = 0; ref < std::ssize(kernel.body); ++ref) {
    const Op op = kernel.body[ref].op;
    if (op == Op::end && depth > 1) --depth;
    text += concat(std::string(2 * depth, ' '), print_instruction(kernel, ref), '\n');
    if (op == Op::loop || op == Op::when) ++depth;
  }
  return text;
}

}  // namespace graft::kernelgen
