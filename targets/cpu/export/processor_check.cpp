#include "cpu/export/processor_check.hpp"

#include "cpu/export/driver.hpp"
#include "cpu/features.hpp"

namespace graft::cpu {
namespace {

constexpr std::string_view kAlwaysSupported = R"llvm(
define i32 @${name}_is_supported() nounwind {
  ret i32 1
})llvm";

// The kernel's AT_HWCAP and AT_HWCAP2.
constexpr std::string_view kSupportedOnAarch64 = R"llvm(
declare i64 @getauxval(i64) nounwind

define i32 @${name}_is_supported() nounwind {
  %first = call i64 @getauxval(i64 16)
  %second = call i64 @getauxval(i64 26)
  %first.present = and i64 %first, ${hwcap}
  %second.present = and i64 %second, ${hwcap_2}
  %a = icmp eq i64 %first.present, ${hwcap}
  %b = icmp eq i64 %second.present, ${hwcap_2}
  %all = and i1 %a, %b
  %verdict = zext i1 %all to i32
  ret i32 %verdict
})llvm";

// A virtual machine takes microseconds over each CPUID, so a yes is remembered.
constexpr std::string_view kSupportedOnX86 = R"llvm(
@was_supported = internal global i32 0

define internal {i32, i32, i32, i32} @cpuid(i32 %leaf, i32 %part) nounwind {
  %words = call {i32, i32, i32, i32} asm sideeffect "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 %part)
  ret {i32, i32, i32, i32} %words
}

define internal i1 @has_all(i32 %word, i32 %needed) nounwind {
  %present = and i32 %word, %needed
  %all = icmp eq i32 %present, %needed
  ret i1 %all
}

define i32 @${name}_is_supported() nounwind {
entry:
  %earlier = load atomic i32, ptr @was_supported monotonic, align 4
  %is_known = icmp ne i32 %earlier, 0
  br i1 %is_known, label %done, label %ask
ask:
  %leaf0 = call {i32, i32, i32, i32} @cpuid(i32 0, i32 0)
  %leaf1 = call {i32, i32, i32, i32} @cpuid(i32 1, i32 0)
  %highest = extractvalue {i32, i32, i32, i32} %leaf0, 0
  %has_leaf7 = icmp uge i32 %highest, 7
  %leaf7.raw = call {i32, i32, i32, i32} @cpuid(i32 7, i32 0)
  %leaf7 = select i1 %has_leaf7, {i32, i32, i32, i32} %leaf7.raw, {i32, i32, i32, i32} zeroinitializer
  %leaf7.1 = call {i32, i32, i32, i32} @cpuid(i32 7, i32 1)
  %leaf7.1.eax = extractvalue {i32, i32, i32, i32} %leaf7.1, 0
  %leaf1.ecx = extractvalue {i32, i32, i32, i32} %leaf1, 2
  %leaf7.ebx = extractvalue {i32, i32, i32, i32} %leaf7, 1
  %leaf7.ecx = extractvalue {i32, i32, i32, i32} %leaf7, 2
  %has_state = call i1 @has_all(i32 %leaf1.ecx, i32 ${has_saved_state})
  br i1 %has_state, label %read_state, label %judge
read_state:
  %halves = call {i32, i32} asm sideeffect "xgetbv", "={ax},={dx},{cx}"(i32 0)
  %low = extractvalue {i32, i32} %halves, 0
  br label %judge
judge:
  %state = phi i32 [0, %ask], [%low, %read_state]
  %a = call i1 @has_all(i32 %leaf1.ecx, i32 ${leaf_1_ecx})
  %b = call i1 @has_all(i32 %leaf7.ebx, i32 ${leaf_7_ebx})
  %c = call i1 @has_all(i32 %leaf7.ecx, i32 ${leaf_7_ecx})
  %d = call i1 @has_all(i32 %state, i32 ${saved_state})
  %ab = and i1 %a, %b
  %cd = and i1 %c, %d
  %e = call i1 @has_all(i32 %leaf7.1.eax, i32 ${leaf_7_1_eax})
  %abcd = and i1 %ab, %cd
  %all = and i1 %abcd, %e
  %verdict = zext i1 %all to i32
  store atomic i32 %verdict, ptr @was_supported monotonic, align 4
  ret i32 %verdict
done:
  ret i32 1
})llvm";

}  // namespace

std::string print_processor_check(std::string_view name, const Processor& processor) {
  const FeatureBits needed = bits_of(processor.features);
  return fill_in(processor.features.empty() ? kAlwaysSupported
                 : processor.is_x86()       ? kSupportedOnX86
                                            : kSupportedOnAarch64,
                 {{"name", std::string(name)},
                  {"has_saved_state", concat(kHasSavedState)},
                  {"leaf_1_ecx", concat(needed.leaf_1_ecx)},
                  {"leaf_7_ebx", concat(needed.leaf_7_ebx)},
                  {"leaf_7_ecx", concat(needed.leaf_7_ecx)},
                  {"leaf_7_1_eax", concat(needed.leaf_7_1_eax)},
                  {"hwcap", concat(needed.hwcap)},
                  {"hwcap_2", concat(needed.hwcap_2)},
                  {"saved_state", concat(needed.saved_state)}});
}

}  // namespace graft::cpu
