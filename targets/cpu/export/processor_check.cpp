#include "cpu/export/processor_check.hpp"

#include "cpu/export/template.hpp"
#include "cpu/features.hpp"

namespace graft::cpu {
namespace {

// The kernel's AT_HWCAP and AT_HWCAP2.
constexpr std::string_view kSupportedOnAarch64 = R"llvm(
declare i64 @getauxval(i64) nounwind

define internal i1 @has_features(i64 %hwcap, i64 %hwcap_2) nounwind {
  %first = call i64 @getauxval(i64 16)
  %second = call i64 @getauxval(i64 26)
  %first.present = and i64 %first, %hwcap
  %second.present = and i64 %second, %hwcap_2
  %a = icmp eq i64 %first.present, %hwcap
  %b = icmp eq i64 %second.present, %hwcap_2
  %all = and i1 %a, %b
  ret i1 %all
}
)llvm";

constexpr std::string_view kSupportedOnX86 = R"llvm(
define internal {i32, i32, i32, i32} @cpuid(i32 %leaf, i32 %part) nounwind {
  %words = call {i32, i32, i32, i32} asm sideeffect "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 %part)
  ret {i32, i32, i32, i32} %words
}

define internal i1 @has_all(i32 %word, i32 %needed) nounwind {
  %present = and i32 %word, %needed
  %all = icmp eq i32 %present, %needed
  ret i1 %all
}

define internal i1 @has_features(i32 %leaf_1_ecx, i32 %leaf_7_ebx, i32 %leaf_7_ecx, i32 %leaf_7_1_eax, i32 %saved_state) nounwind {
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
  %a = call i1 @has_all(i32 %leaf1.ecx, i32 %leaf_1_ecx)
  %b = call i1 @has_all(i32 %leaf7.ebx, i32 %leaf_7_ebx)
  %c = call i1 @has_all(i32 %leaf7.ecx, i32 %leaf_7_ecx)
  %d = call i1 @has_all(i32 %state, i32 %saved_state)
  %ab = and i1 %a, %b
  %cd = and i1 %c, %d
  %e = call i1 @has_all(i32 %leaf7.1.eax, i32 %leaf_7_1_eax)
  %abcd = and i1 %ab, %cd
  %all = and i1 %abcd, %e
  ret i1 %all
}
)llvm";

// A virtual machine takes microseconds over each CPUID, so a choice is remembered.
constexpr std::string_view kChoice = R"llvm(
@chosen = internal global i64 -1

define internal i64 @choose_processor() nounwind {
entry:
  %earlier = load atomic i64, ptr @chosen monotonic, align 8
  %is_known = icmp sge i64 %earlier, 0
  br i1 %is_known, label %known, label %ask
known:
  ret i64 %earlier
ask:
${questions}  store atomic i64 ${choice}, ptr @chosen monotonic, align 8
  ret i64 ${choice}
}

define i32 @${name}_is_supported() nounwind {
  %choice = call i64 @choose_processor()
  %is_supported = icmp sge i64 %choice, 0
  %verdict = zext i1 %is_supported to i32
  ret i32 %verdict
}
)llvm";

}  // namespace

std::string print_processor_check(const LibraryModel& model, bool is_x86) {
  std::string questions;
  std::string choice = "-1";
  for (size_t i = model.processors.size(); i-- > 0;) {
    const FeatureBits bits = bits_of(model.processors[i].features);
    const std::string needed =
        is_x86 ? concat("i32 ", bits.leaf_1_ecx, ", i32 ", bits.leaf_7_ebx, ", i32 ",
                        bits.leaf_7_ecx, ", i32 ", bits.leaf_7_1_eax, ", i32 ", bits.saved_state)
               : concat("i64 ", bits.hwcap, ", i64 ", bits.hwcap_2);
    questions += concat("  %has", i, " = call i1 @has_features(", needed, ")\n  %choice", i,
                        " = select i1 %has", i, ", i64 ", i, ", i64 ", choice, '\n');
    choice = concat("%choice", i);
  }
  return fill_in(concat(is_x86 ? kSupportedOnX86 : kSupportedOnAarch64, kChoice),
                 {{"name", model.name},
                  {"has_saved_state", concat(kHasSavedState)},
                  {"questions", questions},
                  {"choice", choice}});
}

}  // namespace graft::cpu
