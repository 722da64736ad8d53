#include "sample.hpp"
#include "support/run.hpp"
#include "support/samples.hpp"

namespace graft::test {
namespace {

std::string normal_form(std::string_view extent) {
  const host::Graph graph = parse(
      concat("symbol a: 1..100 symbol b: 1..100 symbol past: 0..9 input %x: f32[", extent, "]"));
  return graph.extents().to_text(graph.type(graph.inputs()[0]).shape[0]);
}

TEST(Extents, HaveANormalForm) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases{
      {"b + a + b", "a + 2 * b"},
      {"(a + 1) * (a - 1)", "a * a - 1"},
      {"a + 3 - a", "3"},
      {"100 - a", "100 - a"},
      {"6 * a * b / (2 * b)", "3 * a"},
      {"(a * past + a) / (past + 1)", "a"},
      {"(a - 1) / 2 + 1", "(a + 1) / 2"},
      {"((a + 1) / 2 + 1) / 2", "(a + 3) / 4"},
      {"(2 * a + 1) / 4", "a / 2"},
      {"a / 2 * 2", "2 * (a / 2)"},
      {"a / 101", "0"},
      {"a / b", "a / b"},
      {"min(a, 100)", "a"},
      {"max(a + 1, a)", "a + 1"},
      {"min(50, a) - min(a, 50)", "0"},
  };
  for (const auto& [written, normal] : cases) EXPECT_EQ(normal_form(written), normal) << written;
}

TEST(Extents, RefuseWhatHasNoValue) {
  const auto error = [](std::string_view text) { return error_of([&] { normal_form(text); }); };
  EXPECT_THAT(error("a / past"), Is(GRAFT_INVALID_INPUT, "divided by past, which may be zero"));
  EXPECT_THAT(error("a - (a + 1)"), Is(GRAFT_INVALID_INPUT, "an extent of -1 is negative"));
  EXPECT_THAT(error("a - 101"), Is(GRAFT_INVALID_INPUT, "an extent of a - 101 is negative"));
  EXPECT_THAT(error("a * 4611686018427387904 * 2"),
              Is(GRAFT_INVALID_INPUT, "does not fit 64 bits"));
  EXPECT_THAT(error(std::string(100'000, '(')), Is(GRAFT_UNSUPPORTED, "nested too deeply"));
}

int64_t apply(graft_extent_kind kind, int64_t a, int64_t b) {
  switch (kind) {
    case GRAFT_EXTENT_ADD: return a + b;
    case GRAFT_EXTENT_SUB: return a - b;
    case GRAFT_EXTENT_MUL: return a * b;
    case GRAFT_EXTENT_MIN: return std::min(a, b);
    case GRAFT_EXTENT_MAX: return std::max(a, b);
    default: return (a - (((a % b) + b) % b)) / b;
  }
}

// As a plugin would compute it.
int64_t compute(host::ExtentTable& table, graft_extent extent, const host::SymbolValues& values) {
  const graft_extent_info info = table.describe(extent);
  if (info.kind == GRAFT_EXTENT_NUMBER) return extent;
  if (info.kind == GRAFT_EXTENT_SYMBOL) return values.find(view(info.symbol))->second;
  return apply(info.kind, compute(table, info.left, values), compute(table, info.right, values));
}

TEST(Extents, KeepTheirValueAndBoundsThroughRandomArithmetic) {
  Random random(1);
  int checked = 0;
  for (int round = 0; round < 1000; ++round) {
    host::ExtentTable table;
    const host::SymbolValues values{{"a", random.integer(1, 100)}, {"b", random.integer(1, 100)}};
    std::vector<std::pair<graft_extent, int64_t>> known{{2, 2}, {3, 3}, {8, 8}};
    for (const auto& [name, value] : values)
      known.emplace_back(table.symbol(name, {1, 100}), value);
    for (int step = 0; step < 8; ++step) {
      const auto kind =
          static_cast<graft_extent_kind>(random.integer(GRAFT_EXTENT_ADD, GRAFT_EXTENT_MAX));
      const auto left = known[random.integer(3, std::ssize(known) - 1)];
      const auto right = known[random.integer(0, std::ssize(known) - 1)];
      // A divisor that cancels may be 0, and then there is no value to keep.
      if (kind == GRAFT_EXTENT_FLOOR_DIV && right.second == 0) continue;
      graft_extent result = 0;
      if (error_of([&] { result = table.combine(kind, left.first, right.first); }).code() !=
          GRAFT_OK)
        continue;
      const int64_t expected = apply(kind, left.second, right.second);
      const std::string text = table.to_text(result);
      ASSERT_EQ(compute(table, result, values), expected) << text;
      ASSERT_THAT(expected, testing::AllOf(testing::Ge(table.bounds(result).min),
                                           testing::Le(table.bounds(result).max)))
          << text;
      if (expected >= 0) {
        ASSERT_EQ(table.substitute(result, values), expected) << text;
        ASSERT_EQ(normal_form(text), text);
      }
      known.emplace_back(result, expected);
      ++checked;
    }
  }
  EXPECT_GT(checked, 7000);
}

}  // namespace
}  // namespace graft::test
