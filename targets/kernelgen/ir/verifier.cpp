#include "kernelgen/ir/verifier.hpp"

#include <algorithm>

#include "graft/cxx/error.hpp"
#include "kernelgen/ir/expr.hpp"
#include "kernelgen/ir/printer.hpp"

namespace graft::kernelgen {
namespace {

constexpr Type kIndex{};
constexpr Type kCondition{DType::boolean, 1};

int64_t size_of(Type type) { return type.lanes * byte_width(type.dtype); }

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel), is_visible_(kernel.body.size()) {}

  void run() {
    for (; ref_ < std::ssize(kernel_.body); ++ref_) {
      check_operands();
      check_types();
      is_visible_[ref_] = has_result(at().op);
      if (at().op == Op::loop || at().op == Op::when) open_.push_back(ref_);
      if (at().op != Op::end) continue;
      std::fill(is_visible_.begin() + open_.back(), is_visible_.begin() + ref_, false);
      open_.pop_back();
    }
    if (open_.empty()) return;
    ref_ = open_.back();
    require(false, "it has no end");
  }

 private:
  const Instruction& at() const { return kernel_.body[ref_]; }
  bool has(size_t operand) const { return at().operands[operand] != kNoRef; }

  void require(bool holds, std::string_view fault) const {
    if (!holds)
      throw internal_error("a kernel is invalid at '", print_instruction(kernel_, ref_),
                           "': ", fault);
  }

  Type type_of(size_t operand) const {
    require(has(operand), "an operand is missing");
    return kernel_.body[at().operands[operand]].type;
  }

  void expect(std::initializer_list<Type> types) const {
    for (size_t i = 0; i < at().operands.size(); ++i)
      require(i < types.size() ? type_of(i) == types.begin()[i] : !has(i),
              "its operands do not fit");
  }

  void check_operands() const {
    for (size_t i = 0; i < at().operands.size(); ++i) {
      const Ref operand = at().operands[i];
      if (operand == kNoRef) continue;
      require(operand >= 0 && operand < ref_ && is_visible_[operand], "an operand is out of scope");
      const bool wants_variable = i == 0 && (at().op == Op::read || at().op == Op::write);
      require((kernel_.body[operand].op == Op::variable) == wants_variable,
              "only read and write take a variable");
    }
  }

  void check_access() const {
    require(at().memory >= 0 && at().memory < std::ssize(kernel_.memories),
            "there is no such memory");
    require(!has(0) || type_of(0) == kIndex, "its offset is no index");
    require(!has(2) || (type_of(2) == kIndex && at().stride == 1), "its mask does not fit");
    if (at().op == Op::look_up)
      return require(
          byte_width(at().type.dtype) == 1 && type_of(1) == Type{DType::u8, at().type.lanes},
          "it takes bytes");
    if (at().op != Op::store)
      return require(!has(1) || type_of(1) == kCondition, "its condition is none");
    require(type_of(1) == at().type, "it stores another type");
    require(kernel_.memories[at().memory].kind != Memory::Kind::image, "an image is only read");
  }

  void check_arithmetic(std::initializer_list<Type> types) const {
    expect(types);
    require(computed_as(type_of(0).dtype) == type_of(0).dtype,
            "16-bit floats are only moved and converted");
  }

  void check_dot() const {
    const Type own = at().type;
    const DType left = type_of(0).dtype;
    const int64_t lanes = size_of(own) / byte_width(left);
    const DType sum = left == DType::bf16 ? DType::f32 : DType::i32;
    require(byte_width(left) <= 2 &&
                (own.dtype == sum || (own.dtype == DType::i16 && left == DType::u8)),
            "there is no such product");
    expect({{left, lanes}, {left == DType::u8 ? DType::i8 : left, lanes}, own});
  }

  void check_types() const {
    const Type own = at().type;
    require(own.lanes > 0, "it has no lanes");
    switch (at().op) {
      case Op::constant:
      case Op::task:
      case Op::worker:
      case Op::sub_group:
      case Op::variable:
      case Op::fail:
      case Op::barrier: return expect({});
      case Op::size:
        return require(at().number >= 0 && at().number < std::ssize(kernel_.sizes),
                       "there is no such size");
      case Op::add:
      case Op::sub:
      case Op::mul:
      case Op::div:
      case Op::rem:
      case Op::bit_and:
      case Op::bit_or:
      case Op::bit_xor:
      case Op::shift_left:
      case Op::shift_right: return check_arithmetic({own, own});
      case Op::neg:
      case Op::fold_sub_group: return check_arithmetic({own});
      case Op::multiply_add:
      case Op::multiply_add_in_f16: return check_arithmetic({own, own, own});
      case Op::call: return has(1) ? check_arithmetic({own, own}) : check_arithmetic({own});
      case Op::equal:
      case Op::less:
      case Op::less_equal:
        require(own == Type{DType::boolean, type_of(0).lanes}, "its result is no condition");
        return check_arithmetic({type_of(0), type_of(0)});
      case Op::select:
        return expect(
            {type_of(0).lanes == 1 ? kCondition : Type{DType::boolean, own.lanes}, own, own});
      case Op::convert: return expect({{type_of(0).dtype, own.lanes}});
      case Op::bitcast:
        require(size_of(type_of(0)) == size_of(own), "the widths differ");
        return expect({type_of(0)});
      case Op::splat: return expect({{own.dtype, 1}});
      case Op::dot: return check_dot();
      case Op::matrix_dot: return expect({{DType::u8, 16}, {DType::i8, 16}, {DType::i32, 4}});
      case Op::shuffle:
        require(std::ssize(at().lanes) == own.lanes && std::ranges::min(at().lanes) >= 0 &&
                    std::ranges::max(at().lanes) < 2 * type_of(0).lanes,
                "its lanes do not fit");
        return expect({{own.dtype, type_of(0).lanes}, type_of(0)});
      case Op::load:
      case Op::store:
      case Op::look_up:
      case Op::prefetch: return check_access();
      case Op::read: return expect({own});
      case Op::write: return expect({own, own});
      case Op::loop: return expect({kIndex, kIndex});
      case Op::when: return expect({kCondition});
      case Op::leave:
        require(!open_.empty() && kernel_.body[open_.back()].op == Op::loop, "it is in no loop");
        return expect({kCondition});
      case Op::end: return require(!open_.empty(), "nothing is open");
    }
  }

  const Kernel& kernel_;
  Ref ref_ = 0;
  std::vector<bool> is_visible_;
  std::vector<Ref> open_;
};

}  // namespace

void verify(const Kernel& kernel) { Verifier(kernel).run(); }

}  // namespace graft::kernelgen
