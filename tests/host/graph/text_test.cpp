#include "sample.hpp"
#include "support/run.hpp"
#include "support/samples.hpp"

namespace graft::test {
namespace {

using testing::HasSubstr;

constexpr std::string_view kEverything = R"(graft 1
symbol "batch size": 1..32
symbol seq: 0..512
input %0: f32["batch size", seq + 1]
input %"naïve \"x\"\\\x0a\xff": bool[]
const %c0: f32[6] = [nan, -nan, -0, -inf, 1e-45, 3.4028235e+38]
%1, %2 = top_k(%c0) {axis = 0, k = 2, largest = 0} : f32[2], i64[2] from "a", "b" meta {"p.k" = "v"}
%3 = clip(%0) {min = -inf, max = 0.1} : f32["batch size", seq + 1]
%4 = slice(%3) {starts = [0, seq], shape = [1, min(seq / 2, 7)], steps = [1, -1]} : f32[1, min(seq / 2, 7)]
const %c1: u64[2] = [0, 18446744073709551615]
const %c2: f16[3] = [65504, 5.9604645e-08, -0]
const %c3: f32[1] = base64 "AQDAfw=="
const %c4: i64[1] = [-9223372036854775808]
const %c5: f64[2, 0] = []
output where = %2
output "" = %4
output "1st" = %c1
output half = %c2
output payload = %c3
output lowest = %c4
output empty = %c5
)";

TEST(Text, PrintsWhatItParsed) {
  EXPECT_EQ(host::to_text(host::parse_graph(kEverything)), kEverything);
}

TEST(Text, KeepsEveryBitOfRandomConstants) {
  Random random(1);
  for (const auto& [dtype, name] : kDTypeNames) {
    for (const int64_t count : {1, 64, 65, 66, 67, 200'000}) {
      Sample sample("");
      const int highest = dtype == DType::boolean ? 1 : 255;
      const Value constant = sample.graph.build_constant(dtype, {count}, [&](auto bytes) {
        for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.integer(0, highest));
      });
      sample.store.add_output("y", constant.id());
      const host::Graph parsed = host::parse_graph(sample.graph.to_text());
      EXPECT_TRUE(
          std::ranges::equal(parsed.value(parsed.outputs()[0]).constant->bytes(), constant.bytes()))
          << count << " of " << name;
    }
  }
}

TEST(Text, IsTheSameForGraphsOfOneStructure) {
  EXPECT_EQ(normalized("input %x: f32[] %a = neg(%x) %b = abs(%x) %y = sub(%a, %b) output y = %y"),
            normalized("input %x: f32[] %q = abs(%x) %p = neg(%x) %r = sub(%p, %q) output y = %r"));
}

TEST(Text, MayHaveAByteOrderMarkCommentsAndAnyLineEnds) {
  const std::string text =
      "\xEF\xBB\xBF# hello\r\ngraft 1\r\ninput %x: i8[] # note\routput y = %x\r\n";
  EXPECT_TRUE(host::is_graph_text(text));
  EXPECT_FALSE(host::is_graph_text("grafted 1"));
  EXPECT_EQ(host::to_text(host::parse_graph(text)), "graft 1\ninput %x: i8[]\noutput y = %x\n");
}

TEST(Text, LeavesOutLargeConstantsOnRequest) {
  EXPECT_THAT(host::to_text(host::parse_graph(kEverything), 5),
              HasSubstr("const %c0: f32[6] = ...\n"));
}

TEST(Text, IsCutAtOutputsOrValues) {
  const std::string text = R"(graft 1
    input %unused: f32[1]
    input %x: f32[1]
    %inner = neg(%x)
    %sum = add(%inner, %unused)
    output total = %sum
    output same = %x)";
  EXPECT_EQ(host::to_text(host::parse_graph(text, {}, std::vector<std::string>{"inner", "same"})),
            normalized("input %x: f32[1] %a = neg(%x) output inner = %a output same = %x"));
  EXPECT_THAT(error_of([&] { host::parse_graph(text, {}, std::vector<std::string>{"outer"}); }),
              Is(GRAFT_INVALID_USAGE, "unknown output, value or node 'outer'"));
}

TEST(Text, ErrorsGiveTheirPlace) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases{
      {"inptu %x", "line 2, column 1: expected a node, 'input', 'const', 'symbol' or 'output'"},
      {"input %\"é\": f33[]", "line 2, column 13: unknown element type 'f33'"},
      {"input %x: f32[2", "line 2, column 16: expected ',' or ']', but the text ends"},
      {"input %x: f32[n]", "line 2, column 15: symbol 'n' is not defined above"},
      {"input %x: f32[]\n%x = neg(%x)", "line 3, column 1: %x is defined twice"},
      {"%y = neg(%y)", "line 2, column 10: %y is not defined above"},
      {"input %x: i8[]\n%y = exp(%x)", "line 3, column 6: exp takes floats, not i8"},
      {"%y = iota() {shape = [2]} : i64[3]", "column 29: the result is i64[2], not i64[3]"},
      {"%y, %z = iota() {shape = [2]}", "iota has 1 result, not 2"},
      {"const %c: u8[1] = [256]", "line 2, column 20: 256 does not fit u8"},
      {"const %c: f16[1] = [70000]", "70000 does not fit f16"},
      {"const %c: f32[1] = [1e39]", "the number is out of range"},
      {"const %c: f32[100000000000] = [1]", "the type needs 100000000000 elements, not 1"},
      {"const %c: f32[1] = ...", "the elements were left out"},
      {"const %c: u8[3] = base64 \"AA!A\"", "character 3 is no digit of base64"},
      {"const %c: bool[1] = base64 \"Ag==\" output y = %c", "a byte other than 0 and 1"},
      {"output \"y = %x\n", "line 2, column 8: the string is not closed"},
      {"output \"\\q\"", "line 2, column 9: the escapes are"},
      {"symbol n: 5..2", "5..2 is no range for dimension 'n'"},
  };
  for (const auto& one : cases)
    EXPECT_THAT(error_of([&] { parse(one.first); }), Is(GRAFT_INVALID_INPUT, one.second));
  EXPECT_THAT(error_of([] { host::parse_graph("graft 2"); }), Is(GRAFT_UNSUPPORTED, "version 2"));
}

TEST(Text, CutShortAnywhereIsRefusedOrStillAGraph) {
  for (size_t length = 0; length < kEverything.size(); ++length) {
    const std::string part(kEverything.substr(0, length));
    EXPECT_THAT(error_of([&] { host::parse_graph(part); }).code(),
                testing::AnyOf(GRAFT_OK, GRAFT_INVALID_INPUT));
  }
}

}  // namespace
}  // namespace graft::test
