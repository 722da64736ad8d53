// Runs the files in cases/, whose format docs/passes.md describes.
#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>

#include "equivalence.hpp"
#include "graph/text.hpp"
#include "support/system.hpp"

namespace graft::test {
namespace {

struct Case {
  std::string pass;
  std::string title;
  std::string given;  // Constants that all cases of the file may use.
  std::string before;
  std::string after;
  bool stays = true;
  Rounding rounding = Rounding::same;

  friend void PrintTo(const Case& one, std::ostream* stream) { *stream << one.title; }
};

void read_cases(const std::filesystem::path& path, std::vector<Case>& cases) {
  Case blank{.pass = path.stem(), .given = "graft 1\n"};
  std::string* section = &blank.given;
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("== ")) {
      cases.push_back(blank);
      cases.back().title = line.substr(3);
      section = &cases.back().before;
    } else if (line == "-- becomes" || line == "-- becomes, rounding aside") {
      cases.back().stays = false;
      if (line.ends_with("aside")) cases.back().rounding = Rounding::may_differ;
      section = &cases.back().after;
    } else {
      *section += line + '\n';
    }
  }
}

std::vector<Case> all_cases() {
  const std::filesystem::directory_iterator folder(CASES_FOLDER);
  std::vector<Case> cases;
  for (const auto& file : std::set(begin(folder), end(folder))) read_cases(file, cases);
  return cases;
}

std::string declarations(const std::string& text) {
  std::string found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("symbol ") || line.starts_with("input ") || line.starts_with("const "))
      found += line + '\n';
  }
  return found;
}

class Pass : public testing::TestWithParam<Case> {};

TEST_P(Pass, GivesTheExpectedGraphAndTheSameNumbers) {
  const Case& one = GetParam();
  const std::string before = one.given + one.before;
  const std::string expected =
      one.stays ? before : one.given + declarations(one.before) + one.after;
  const std::string actual =
      run_passes(before, one.pass == "pipeline" ? PassList() : only(one.pass));
  EXPECT_EQ(actual, host::to_text(host::parse_graph(expected)));
  if (!one.stays) {
    EXPECT_TRUE(compute_the_same(before, actual, one.rounding));
  }
}

std::string name_of(const testing::TestParamInfo<Case>& info) {
  std::string name = info.param.pass + '_' + info.param.title;
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Cases, Pass, testing::ValuesIn(all_cases()), name_of);

}  // namespace
}  // namespace graft::test
