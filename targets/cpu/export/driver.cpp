#include "cpu/export/driver.hpp"

#include "cpu/export/processor_check.hpp"
#include "cpu/export/team.hpp"
#include "cpu/export/template.hpp"
#include "graft/cxx/text.hpp"

namespace graft::cpu {
namespace {

// The cases are script.hpp's actions, in order.
constexpr std::string_view kFollower = R"llvm(
define internal i32 @follow(ptr %steps, ptr %constants, ptr %frame, ptr %team, i1 %saturates) nounwind {
entry:
  br label %next
next:
  %at = phi ptr [%steps, %entry], [%after, %assign], [%after, %store], [%after, %copy], [%goal, %jump], [%after, %launch]
  %after = getelementptr [4 x i32], ptr %at, i64 1
  %step = load [4 x i32], ptr %at
  %action = extractvalue [4 x i32] %step, 0
${find_operands}  %a = load i64, ptr %a.at
  %b = load i64, ptr %b.at
  %a.pointer = inttoptr i64 %a to ptr
  %address = getelementptr i8, ptr %a.pointer, i64 %b
  %is_less = icmp slt i64 %a, %b
  %is_add = icmp eq i32 %action, 0
  br i1 %is_add, label %add, label %choose
choose:
  switch i32 %action, label %leave [
    i32 1, label %subtract  i32 2, label %multiply  i32 3, label %divide  i32 4, label %min
    i32 5, label %max  i32 6, label %less  i32 7, label %equal  i32 8, label %load
    i32 9, label %load_byte  i32 10, label %locate  i32 11, label %store  i32 12, label %copy
    i32 13, label %jump  i32 14, label %launch]
add:
  %sum = call {i64, i1} @llvm.sadd.with.overflow.i64(i64 %a, i64 %b)
  br label %check
subtract:
  %difference = call {i64, i1} @llvm.ssub.with.overflow.i64(i64 %a, i64 %b)
  br label %check
multiply:
  %product = call {i64, i1} @llvm.smul.with.overflow.i64(i64 %a, i64 %b)
  %signs = xor i64 %a, %b
  br label %check
check:
  %checked = phi {i64, i1} [%sum, %add], [%difference, %subtract], [%product, %multiply]
  %sign = phi i64 [%a, %add], [%a, %subtract], [%signs, %multiply]
  %wrapped = extractvalue {i64, i1} %checked, 0
  %overflows = extractvalue {i64, i1} %checked, 1
  br i1 %overflows, label %overflow, label %assign
overflow:
  %is_negative = icmp slt i64 %sign, 0
  %extreme = select i1 %is_negative, i64 -9223372036854775807, i64 9223372036854775807
  br i1 %saturates, label %assign, label %too_large
divide:
  %divisor = call i64 @llvm.smax.i64(i64 %b, i64 1)
  %truncated = sdiv i64 %a, %divisor
  %remainder = srem i64 %a, %divisor
  %borrow = ashr i64 %remainder, 63
  %quotient = add i64 %truncated, %borrow
  br label %assign
min:
  %lesser = select i1 %is_less, i64 %a, i64 %b
  br label %assign
max:
  %greater = select i1 %is_less, i64 %b, i64 %a
  br label %assign
less:
  %below = zext i1 %is_less to i64
  br label %assign
equal:
  %is_equal = icmp eq i64 %a, %b
  %same = zext i1 %is_equal to i64
  br label %assign
load:
  %word = load i64, ptr %address
  br label %assign
load_byte:
  %byte = load i8, ptr %address
  %widened = zext i8 %byte to i64
  br label %assign
locate:
  %location = ptrtoint ptr %a.at to i64
  br label %assign
assign:
  %result = phi i64 [%wrapped, %check], [%extreme, %overflow], [%quotient, %divide], [%lesser, %min], [%greater, %max], [%below, %less], [%same, %equal], [%word, %load], [%widened, %load_byte], [%location, %locate]
  store i64 %result, ptr %c.at
  br label %next
store:
  %stored = load i64, ptr %c.at
  store i64 %stored, ptr %address
  br label %next
copy:
  %destination = load ptr, ptr %c.at
  call void @llvm.memcpy.p0.p0.i64(ptr %destination, ptr %a.pointer, i64 %b, i1 false)
  br label %next
jump:
  %label = getelementptr [4 x i32], ptr %steps, i32 %c.operand
  %is_zero = icmp eq i64 %a, 0
  %goal = select i1 %is_zero, ptr %label, ptr %after
  br label %next
launch:
  %has_failed = call i1 @launch(ptr %team, ptr %a.pointer, ptr %c.at, i64 %b)
  br i1 %has_failed, label %bad_index, label %next
leave:
  %outcome = trunc i64 %a to i32
  ret i32 %outcome
bad_index:
  ret i32 ${bad_index}
too_large:
  ret i32 ${bad_size}
}
)llvm";

constexpr std::string_view kFindOperand =
    R"llvm(  %${x}.operand = extractvalue [4 x i32] %step, ${field}
  %${x}.is_constant = icmp slt i32 %${x}.operand, 0
  %${x}.complement = xor i32 %${x}.operand, -1
  %${x}.index = select i1 %${x}.is_constant, i32 %${x}.complement, i32 %${x}.operand
  %${x}.table = select i1 %${x}.is_constant, ptr %constants, ptr %frame
  %${x}.at = getelementptr i64, ptr %${x}.table, i32 %${x}.index
)llvm";

constexpr std::string_view kEntry = R"llvm(
${script}
define i32 @${name}_${entry}(${parameters}) nounwind uwtable "probe-stack"="inline-asm" {
  %own = alloca %Team, align 128
  %frame = alloca [${slots} x i64], align 64
  store %Team zeroinitializer, ptr %own
  %team = ${team}
  store ptr %team, ptr %frame
  %processor = call i64 @choose_processor()
  %processor.at = getelementptr i64, ptr %frame, i64 1
  store i64 %processor, ptr %processor.at
${stores}  %outcome = call i32 @follow(ptr @${entry}.steps, ptr @${entry}.constants, ptr %frame, ptr %team, i1 ${saturates})
  call void @join_helpers(ptr %own)
  ret i32 %outcome
}
)llvm";

std::string print_entry(const LibraryModel& model, const Entry& entry) {
  Names parameters;
  std::string stores;
  for (const std::string_view type : entry.types) {
    const std::string name = concat("%parameter", parameters.size());
    const std::string_view conversion = type == "ptr"   ? "ptrtoint"
                                        : type == "i32" ? "sext"
                                                        : "bitcast";
    stores += concat("  ", name, ".word = ", conversion, ' ', type, ' ', name, " to i64\n  ", name,
                     ".at = getelementptr i64, ptr %frame, i64 ",
                     Entry::kHiddenParameters + parameters.size(), "\n  store i64 ", name,
                     ".word, ptr ", name, ".at\n");
    parameters.push_back(concat(type, ' ', name));
  }
  return fill_in(kEntry, {{"script", entry.script.print(entry.name)},
                          {"name", model.name},
                          {"team", !model.is_fixed && entry.name == "run"
                                       ? "call ptr @team_for(ptr %parameter0, ptr %own)"
                                       : "getelementptr i8, ptr %own, i64 0"},
                          {"entry", entry.name},
                          {"parameters", join(parameters)},
                          {"slots", concat(entry.script.frame_slots())},
                          {"stores", stores},
                          {"saturates", entry.script.saturates() ? "true" : "false"}});
}

}  // namespace

std::string print_driver(const LibraryModel& model, const Interface& interface,
                         const LibraryData& data, const std::string& triple) {
  const bool is_x86 = triple.starts_with("x86");
  std::string find_operands;
  for (int field = 1; const char* operand : {"c", "a", "b"})
    find_operands += fill_in(kFindOperand, {{"x", operand}, {"field", concat(field++)}});
  const std::map<std::string, std::string_view> stored = data.by_symbol();
  std::string move_weights;
  for (const auto& [symbol, bytes] : stored)
    move_weights +=
        concat("  call void @move_to_huge_pages(ptr @", symbol, ", i64 ", bytes.size(), ")\n");
  const Blanks blanks{{"name", model.name},
                      {"move_weights", move_weights},
                      {"kept", concat(CallLayout::kKept)},
                      {"futex", is_x86 ? "202" : "98"},
                      {"bad_workspace", concat(int{kBadWorkspace})},
                      {"no_room", concat(int{kNoRoom})},
                      {"find_operands", find_operands},
                      {"relax", is_x86 ? "@llvm.x86.sse2.pause()" : "@llvm.aarch64.isb(i32 15)"},
                      {"member_bytes", concat(kMemberBytes)},
                      {"bad_index", concat(int{kIndexOutOfRange})},
                      {"bad_size", concat(int{kBadSize})}};
  std::string text = concat("target triple = \"", triple, "\"\n", fill_in(kTeam, blanks),
                            fill_in(kFollower, blanks), print_processor_check(model, is_x86));
  if (!model.is_fixed) text += fill_in(kKeeping, blanks);
  for (const Entry& entry : interface.entries) {
    text += print_entry(model, entry);
    for (const std::string& symbol : entry.script.symbols()) {
      if (!stored.contains(symbol))
        text += concat("declare hidden i32 @", symbol, "(ptr, i64, ptr)\n");
    }
  }
  for (const auto& [symbol, bytes] : stored)
    text += concat('@', symbol, " = external hidden constant i8\n");
  return text;
}

}  // namespace graft::cpu
