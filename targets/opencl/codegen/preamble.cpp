#include "opencl/codegen/preamble.hpp"

#include <algorithm>

#include "opencl/codegen/ranges.hpp"
#include "opencl/plan.hpp"

namespace graft::opencl {
namespace {

using kernelgen::Instruction;
using kernelgen::Kernel;
using kernelgen::Op;

constexpr std::string_view kAccesses = R"(
#define PIXEL(image, element) read_imagef(image, \
    (int2)((uint)(element) / 4 % IMAGE_WIDTH, (uint)(element) / 4 / IMAGE_WIDTH))

// Compilers for processors split vloadn into scalars, and drop OpenCL's prefetch.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define UNALIGNED(type) struct __attribute__((packed, may_alias)) { type lanes; }
#define LOAD(space, type, n, address) (((space const UNALIGNED(type)*)(address))->lanes)
#define STORE(space, type, n, address, value) ((space UNALIGNED(type)*)(address))->lanes = (value)
#define PREFETCH(address) __builtin_prefetch((const void*)(size_t)(address), 0, 2)
#else
#define LOAD(space, type, n, address) vload##n(0, address)
#define STORE(space, type, n, address, value) vstore##n(value, 0, address)
#define PREFETCH(address)
#endif
)";

// A driver's compiler drops the conversions between one of these and the next.
constexpr std::string_view kHalfArithmetic = R"(
#if defined(DEVICE_HAS_F16) && defined(cl_khr_fp16)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define MAD_IN_F16(n, a, b, c) \
    convert_float##n(convert_half##n(a) * convert_half##n(b) + convert_half##n(c))
#else
#define MAD_IN_F16(n, a, b, c) ((a) * (b) + (c))
#endif
)";

// Sums wrap, which those of ints may not.
constexpr std::string_view kByteProducts = R"(
#if defined(DEVICE_HAS_BYTE_DOT) && defined(__opencl_c_integer_dot_product_input_4x8bit)
#define QUAD(a, b) dot(a, b)
#else
#define QUAD(a, b) (mul24((int)a.s0, (int)b.s0) + mul24((int)a.s1, (int)b.s1) + \
                    mul24((int)a.s2, (int)b.s2) + mul24((int)a.s3, (int)b.s3))
#endif
#define ADD_QUAD(a, b, c) as_int(as_uint(c) + as_uint(QUAD(a, b)))
)";

// Without them, each work-item is a sub-group. What their minimum and maximum make of a NaN is
// open.
constexpr std::string_view kSubGroups = R"(
#if defined(DEVICE_HAS_SUB_GROUPS) && \
    (defined(cl_khr_subgroups) || defined(cl_intel_subgroups) || defined(__opencl_c_subgroups))
#ifdef cl_khr_subgroups
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
#define SUB_GROUP get_sub_group_id()
#define SUB_GROUPS get_num_sub_groups()
#define SUB_GROUP_WORKER get_sub_group_local_id()
#define FOLD(function, x) function(x)
#else
#define SUB_GROUP get_local_id(0)
#define SUB_GROUPS get_local_size(0)
#define SUB_GROUP_WORKER 0
#define FOLD(function, x) (x)
#endif
#define KEEPING_NAN(function, x) (FOLD(sub_group_any, isnan(x)) ? NAN : FOLD(function, x))
#define fold_add_float(x) FOLD(sub_group_reduce_add, x)
#define fold_min_float(x) KEEPING_NAN(sub_group_reduce_min, x)
#define fold_max_float(x) KEEPING_NAN(sub_group_reduce_max, x)
#define fold_add_int(x) as_int(FOLD(sub_group_reduce_add, as_uint(x)))
#define fold_min_int(x) FOLD(sub_group_reduce_min, x)
#define fold_max_int(x) FOLD(sub_group_reduce_max, x)
)";

template <class Test>
bool any_instruction(std::span<const Kernel> kernels, const Test& test) {
  return std::ranges::any_of(
      kernels, [&](const Kernel& kernel) { return std::ranges::any_of(kernel.body, test); });
}

}  // namespace

bool needs_f64(std::span<const Kernel> kernels) {
  return any_instruction(kernels,
                         [](const Instruction& at) { return at.type.dtype == DType::f64; });
}

std::string print_preamble(std::span<const Kernel> kernels) {
  const auto if_used = [&](Op op, std::string_view text) {
    return any_instruction(kernels, [&](const Instruction& at) { return at.op == op; }) ? text : "";
  };
  return concat(needs_f64(kernels) ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "",
                "#define ALIGNED __attribute__((aligned(", kLargestMultiple, ")))\n",
                "#define IMAGE_WIDTH ", kImageWidth, 'U', kAccesses,
                if_used(Op::multiply_add_in_f16, kHalfArithmetic), if_used(Op::dot, kByteProducts),
                if_used(Op::fold_sub_group, kSubGroups));
}

}  // namespace graft::opencl
