#include "opencl/codegen/printer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include "opencl/codegen/c_text.hpp"
#include "opencl/codegen/ranges.hpp"

namespace graft::opencl {
namespace {

using kernelgen::Instruction;
using kernelgen::Kernel;
using kernelgen::kNoRef;
using kernelgen::Memory;
using kernelgen::Ref;

DType stored_as(DType dtype) { return dtype == DType::boolean ? DType::u8 : dtype; }

// A run of lanes that one load or store moves.
struct Piece {
  int64_t first;
  int64_t lanes;
};

std::vector<Piece> pieces_of(const Instruction& access) {
  const int64_t lanes = access.type.lanes;
  if (access.stride == 1 && padded_lanes(lanes) == lanes) return {{0, lanes}};
  // The last lane goes alone, since a load repeats it.
  std::vector<Piece> pieces;
  for (int64_t first = 0; first < lanes; first += pieces.back().lanes) {
    const auto room = static_cast<uint64_t>(access.stride == 1 ? lanes - 1 - first : 1);
    pieces.push_back({first, std::max<int64_t>(1, std::bit_floor(room))});
  }
  return pieces;
}

CValue by_lane(Type type, const std::function<std::string(int64_t lane)>& text_of) {
  std::vector<CValue> lanes;
  lanes.reserve(type.lanes);
  for (int64_t lane = 0; lane < type.lanes; ++lane)
    lanes.push_back({{type.dtype, 1}, text_of(lane)});
  return assemble(lanes);
}

class KernelPrinter {
 public:
  KernelPrinter(const Kernel& kernel, const KernelUse& use, const Hardware& hardware)
      : kernel_(kernel),
        use_(use),
        is_gpu_(hardware.machine.is_gpu()),
        has_global_scratch_(has_global_scratch(kernel, hardware)),
        ranges_(find_ranges(kernel, use.most_tasks)),
        accesses_(kernel.memories.size()) {}

  std::string print(const std::string& name) {
    depth_ = has_global_scratch_ ? 2 : 1;
    for (const Instruction& instruction : kernel_.body) values_.push_back(print(instruction));

    std::string parameters;
    std::string memories;
    if (has_global_scratch_) {
      memories = "  scratch += get_global_id(0) * scratch_bytes;\n";
    } else if (kernel_.scratch_bytes > 0) {
      memories = concat("  __local uchar scratch[", *kernel_.scratch_bytes, "] ALIGNED;\n");
    }
    for (size_t i = 0; i < kernel_.memories.size(); ++i) declare_memory(i, parameters, memories);
    for (size_t i = 0; i < kernel_.sizes.size(); ++i) parameters += concat("long size", i, ", ");
    parameters += "long tasks";
    if (has_global_scratch_) parameters += ", __global uchar* restrict scratch, long scratch_bytes";
    if (may_fail(kernel_)) parameters += ", __global int* status, int step";

    const bool has_fixed_group = kernel_.workers > 1 || !is_gpu_;
    const std::string attribute =
        concat("__attribute__((reqd_work_group_size(", kernel_.workers, ", 1, 1))) ");
    return concat("__kernel ", has_fixed_group ? attribute : "", "void ", name, "(", parameters,
                  ") {\n", memories, variables_, for_each_task(), "}\n");
  }

 private:
  // How a memory is used.
  struct Access {
    DType dtype = DType::u8;
    bool is_written = false;
  };

  std::string for_each_task() const {
    if (kernel_.workers > 1) return "  const size_t task = get_group_id(0);\n" + body_;
    if (has_global_scratch_) {
      return concat(
          "  for (long task = get_global_id(0); task < tasks; task += get_global_size(0)) {\n",
          body_, "  }\n");
    }
    return concat("  const size_t task = get_global_id(0);\n",
                  is_gpu_ ? "  if (task >= tasks) return;\n" : "", body_);
  }

  std::string_view address_space(int32_t memory) const {
    switch (kernel_.memories[memory].kind) {
      case Memory::Kind::scratch: return has_global_scratch_ ? "__global" : "__local";
      case Memory::Kind::shared: return "__local";
      case Memory::Kind::local: return "__private";
      default: return "__global";
    }
  }

  void declare_memory(size_t i, std::string& parameters, std::string& memories) const {
    const Memory& memory = kernel_.memories[i];
    const DType dtype = memory.holds_halves ? DType::f16 : accesses_[i].dtype;
    const std::string space =
        concat(address_space(static_cast<int32_t>(i)), accesses_[i].is_written ? " " : " const ");
    const std::string pointer = concat(space, c_type({dtype, 1}), "*");
    switch (memory.kind) {
      case Memory::Kind::image:
        parameters += concat("__read_only image2d_t m", i, ", long offset", i, ", ");
        break;
      case Memory::Kind::argument:
        parameters += concat(space, "uchar* restrict base", i, ", long offset", i, ", ");
        memories +=
            concat("  ", pointer, " m", i, " = (", pointer, ")(base", i, " + offset", i, ");\n");
        break;
      case Memory::Kind::scratch:
        memories +=
            concat("  ", pointer, " m", i, " = (", pointer, ")(scratch + ", memory.place, ");\n");
        break;
      default:
        memories +=
            concat("  ", address_space(static_cast<int32_t>(i)), " ", c_type({dtype, 1}), " m", i,
                   "[", std::max<int64_t>(1, memory.place / byte_width(dtype)), "] ALIGNED;\n");
    }
  }

  template <class... Parts>
  void line(const Parts&... parts) {
    body_ += concat(std::string(2 * depth_, ' '), parts..., "\n");
  }

  std::string new_name() { return concat("v", names_++); }

  CValue named(const CValue& value) {
    const std::string name = new_name();
    line("const ", c_type(value.type), " ", name, " = ", value, ";");
    return {value.type, name};
  }

  // Whether an index is held in an int. A processor would only have to widen it again.
  bool is_narrow(Ref ref) const { return is_gpu_ && ranges_[ref].fits_int(); }
  Ref current() const { return static_cast<Ref>(values_.size()); }

  // For where an int and a long are equally right.
  std::string index(Ref ref) const {
    const Instruction& source = kernel_.body[ref];
    if (source.op != Op::constant || !ranges_[ref].fits_int()) return values_[ref].text;
    return source.number < 0 ? concat("(", source.number, ")") : concat(source.number);
  }

  CValue operand(Ref ref) const {
    const bool widens = is_narrow(ref) && kernel_.body[ref].op != Op::constant;
    return widens ? CValue{{}, concat("((long)", values_[ref], ")")} : values_[ref];
  }

  CValue named_index(const std::string& text) {
    const std::string name = new_name();
    line("const ", is_narrow(current()) ? "int " : "long ", name, " = ", text, ";");
    return {{}, name};
  }

  // An operation on indices that is known not to wrap.
  CValue index_arithmetic(const Instruction& at) {
    const auto [a, b, c] = at.operands;
    if (at.op == Op::select)
      return named_index(concat(values_[a], " ? ", index(b), " : ", index(c)));
    const auto is_small = [&](Ref ref) {
      return ranges_[ref].fits_int() && ranges_[ref].is_natural();
    };
    std::string as = is_narrow(current()) ? "" : "(long)";
    if ((at.op == Op::div || at.op == Op::rem) && is_small(a) && is_small(b)) as = "(uint)";
    return named_index(concat(as, index(a), symbol_of(at.op), index(b)));
  }

  CValue print(const Instruction& at) {
    const auto [a, b, c] = at.operands;
    switch (at.op) {
      case Op::constant: return constant(at.type, at.number);
      case Op::task: return named_index("task");
      case Op::size: return named_index(concat("size", at.number));
      case Op::worker: return named_index("get_local_id(0)");
      case Op::sub_group:
        return named_index(std::array{"SUB_GROUP", "SUB_GROUPS", "SUB_GROUP_WORKER"}.at(at.number));
      case Op::load: return load(at);
      case Op::look_up: return look_up(at);
      case Op::store: store(at); return {};
      case Op::prefetch:
        if (!is_gpu_) line("PREFETCH(m", at.memory, " + ", element_index(at, 0), ");");
        return {};
      case Op::variable:
        variables_ += concat("  ", c_type(at.type), " r", current(), ";\n");
        return {at.type, concat("r", current())};
      case Op::read: return named(values_[a]);
      case Op::write: line(values_[a], " = ", operand(b), ";"); return {};
      case Op::loop: {
        const std::string name = new_name();
        line("for (", is_narrow(current()) ? "int " : "long ", name, " = ", index(a), "; ", name,
             " < ", index(b), "; ++", name, ") {");
        ++depth_;
        return {{}, name};
      }
      case Op::when:
        line("if (", values_[a], ") {");
        ++depth_;
        return {};
      case Op::end:
        --depth_;
        line("}");
        return {};
      case Op::leave: line("if (", values_[a], ") break;"); return {};
      case Op::fail: line("atomic_min(status, step);"); return {};
      case Op::barrier: line("barrier(CLK_LOCAL_MEM_FENCE);"); return {};
      default: return ranges_[current()].is_bounded ? index_arithmetic(at) : named(compute(at));
    }
  }

  CValue compute(const Instruction& at) {
    std::vector<CValue> in;
    for (const Ref ref : at.operands) {
      if (ref != kNoRef) in.push_back(operand(ref));
    }
    switch (at.op) {
      case Op::neg:
        if (is_float(at.type.dtype)) return {at.type, concat("-", in[0])};
        return arithmetic(Op::sub, constant(at.type, 0), in[0]);
      // In one expression, so that the compiler may fuse it.
      case Op::multiply_add: return {at.type, concat(in[0], " * ", in[1], " + ", in[2])};
      case Op::equal:
      case Op::less:
      case Op::less_equal:
        if (in[0].type == Type{})
          return compare(at.op, {{}, index(at.operands[0])}, {{}, index(at.operands[1])});
        return compare(at.op, in[0], in[1]);
      case Op::select: return select(in[0], in[1], in[2]);
      case Op::convert:
        if (in[0].type.dtype == DType::f16 || at.type.dtype == DType::f16)
          return convert_half(in[0], at.type);
        return convert(in[0], at.type.dtype);
      case Op::bitcast: return bitcast(in[0], at.type);
      case Op::multiply_add_in_f16:
        return {at.type, concat("MAD_IN_F16(", lanes_suffix(at.type.lanes), ", ", in[0], ", ",
                                in[1], ", ", in[2], ")")};
      case Op::dot:
        return by_lane(at.type, [&](int64_t lane) {
          return concat("ADD_QUAD(", take_lanes(in[0], 4 * lane, 4), ", ",
                        take_lanes(in[1], 4 * lane, 4), ", ", take_lanes(in[2], lane, 1), ")");
        });
      case Op::fold_sub_group:
        return by_lane(at.type, [&](int64_t lane) {
          return concat("fold_", at.name, '_', c_type({at.type.dtype, 1}), "(",
                        take_lanes(in[0], lane, 1), ")");
        });
      case Op::call: return call(at.name, in);
      case Op::splat: return splat(in[0], at.type.lanes);
      case Op::shuffle: return opencl::shuffle(in[0], in[1], at.lanes);
      default: return arithmetic(at.op, in[0], in[1]);
    }
  }

  static CValue call(const std::string& name, const std::vector<CValue>& in) {
    const Type type = in[0].type;
    // PoCL 3.1 gets small angles wrong in a vector that also has a large one.
    if (type.lanes == 1 || (name != "sin" && name != "cos" && name != "tan"))
      return {type, concat(name, "(", in[0], in.size() > 1 ? ", " + in[1].text : "", ")")};
    return by_lane(type,
                   [&](int64_t lane) { return call(name, {take_lanes(in[0], lane, 1)}).text; });
  }

  // Without an extension, only loads and stores know of half.
  CValue convert_half(const CValue& x, Type to) {
    const std::string bits = new_name();
    const std::string suffix = lanes_suffix(to.lanes);
    line("ushort ", bits, "[", padded_lanes(to.lanes), "] ALIGNED;");
    if (to.dtype == DType::f16) {
      line("vstore_half", suffix, "_rte(", x, ", 0, (__private half*)", bits, ");");
      return {to, to.lanes == 1 ? bits + "[0]" : concat("vload", suffix, "(0, ", bits, ")")};
    }
    line(to.lanes == 1 ? concat(bits, "[0] = ", x)
                       : concat("vstore", suffix, "(", x, ", 0, ", bits, ")"),
         ";");
    return {to, concat("vload_half", suffix, "(0, (__private const half*)", bits, ")")};
  }

  std::string element_index(const Instruction& at, int64_t lane) const {
    const int64_t displacement = at.number + lane * at.stride;
    const Ref base = at.operands[0];
    if (base == kNoRef) return concat("(", displacement, ")");
    if (displacement == 0) return index(base);
    const bool may_overflow =
        is_narrow(base) && (ranges_[base].highest + displacement > INT32_MAX ||
                            ranges_[base].lowest + displacement < INT32_MIN);
    return concat("(", may_overflow ? "(long)" : "", index(base), " + ", displacement, ")");
  }

  bool is_aligned(const Instruction& at, Piece piece) const {
    const Memory& memory = kernel_.memories[at.memory];
    const int64_t base =
        memory.kind == Memory::Kind::argument ? use_.alignments[memory.place] : kLargestMultiple;
    const Ref offset = at.operands[0];
    return base >= piece.lanes * byte_width(at.type.dtype) &&
           (at.number + piece.first) % piece.lanes == 0 &&
           (offset == kNoRef || ranges_[offset].multiple >= piece.lanes);
  }

  CValue load_piece(const Instruction& at, Piece piece) const {
    const Memory& memory = kernel_.memories[at.memory];
    const Type type{stored_as(at.type.dtype), piece.lanes};
    const std::string element = element_index(at, piece.first);
    if (memory.kind == Memory::Kind::image) {
      if (piece.lanes != 4)
        throw internal_error("a kernel reads ", piece.lanes, " lanes of an image");
      return {type, concat("PIXEL(m", at.memory, ", ", element, ")")};
    }
    const std::string address = concat("(m", at.memory, " + ", element, ")");
    const std::string_view space = address_space(at.memory);
    const std::string suffix = lanes_suffix(piece.lanes);
    if (memory.holds_halves)
      return {type, concat("vload_half", suffix, "(0, (", space, " const half*)", address, ")")};
    if (piece.lanes == 1) return {type, concat("m", at.memory, "[", element, "]")};
    if (is_aligned(at, piece))
      return {type, concat("(*(", space, " const ", c_type(type), "*)", address, ")")};
    return {type, concat("LOAD(", space, ", ", c_type(type), ", ", suffix, ", ", address, ")")};
  }

  CValue load(const Instruction& at) {
    accesses_[at.memory].dtype = stored_as(at.type.dtype);
    std::vector<CValue> pieces;
    for (const Piece piece : pieces_of(at)) pieces.push_back(load_piece(at, piece));
    CValue loaded = assemble(pieces);
    // With a scalar condition, only the chosen operand is evaluated.
    if (const Ref condition = at.operands[1]; condition != kNoRef)
      loaded = select(values_[condition], loaded, constant(loaded.type, 0));
    loaded = named(loaded);
    return at.type.dtype == DType::boolean ? named(convert(loaded, DType::boolean)) : loaded;
  }

  CValue look_up(const Instruction& at) {
    accesses_[at.memory].dtype = at.type.dtype;
    return named(by_lane(at.type, [&](int64_t lane) {
      return concat("m", at.memory, "[", element_index(at, 0), " + ",
                    take_lanes(values_[at.operands[1]], lane, 1), "]");
    }));
  }

  void store(const Instruction& at) {
    accesses_[at.memory] = {stored_as(at.type.dtype), true};
    CValue value = operand(at.operands[1]);
    if (at.type.dtype == DType::boolean) value = named(convert(value, DType::u8));
    const std::string_view space = address_space(at.memory);
    for (const Piece piece : pieces_of(at)) {
      const CValue part = take_lanes(value, piece.first, piece.lanes);
      const std::string element = element_index(at, piece.first);
      const std::string address = concat("(m", at.memory, " + ", element, ")");
      const std::string suffix = lanes_suffix(piece.lanes);
      if (kernel_.memories[at.memory].holds_halves) {
        line("vstore_half", suffix, "_rte(", part, ", 0, (", space, " half*)", address, ");");
      } else if (piece.lanes == 1) {
        line("m", at.memory, "[", element, "] = ", part, ";");
      } else if (is_aligned(at, piece)) {
        line("*(", space, " ", c_type(part.type), "*)", address, " = ", part, ";");
      } else {
        line("STORE(", space, ", ", c_type(part.type), ", ", suffix, ", ", address, ", ", part,
             ");");
      }
    }
  }

  const Kernel& kernel_;
  const KernelUse& use_;
  bool is_gpu_;
  bool has_global_scratch_;
  std::vector<Range> ranges_;
  std::vector<Access> accesses_;
  std::vector<CValue> values_;
  std::string variables_;
  std::string body_;
  size_t depth_ = 1;
  int64_t names_ = 0;
};

}  // namespace

bool may_fail(const Kernel& kernel) {
  return std::ranges::count(kernel.body, Op::fail, &Instruction::op) > 0;
}

bool has_global_scratch(const Kernel& kernel, const Hardware& hardware) {
  return !kernel.scratch_bytes ||
         *kernel.scratch_bytes > (hardware.machine.is_gpu() ? 0 : hardware.local_bytes);
}

std::string print_kernel(const Kernel& kernel, const std::string& name, const KernelUse& use,
                         const Hardware& hardware) {
  return KernelPrinter(kernel, use, hardware).print(name);
}

}  // namespace graft::opencl
