// What the tuner's tests share.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "graft/embed.hpp"
#include "support/system.hpp"

namespace graft::test {

using Json = nlohmann::json;
using Lines = std::vector<std::string>;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

inline constexpr std::string_view kOneTask =
    "graft 1\ninput %x: f32[100]\n%y = neg(%x)\noutput y = %y\n";

// Two nodes are one task, which takes twenty times as long as the other.
inline constexpr std::string_view kTwoTasks = R"(graft 1
input %a: f32[5]
input %b: f32[50]
input %c: f32[50]
%x = neg(%a) from "small"
%y = neg(%b) from "left"
%z = neg(%c) from "right"
output x = %x
output y = %y
output z = %z
)";

inline Lines lines_of(const std::string& text) {
  std::istringstream stream(text);
  Lines lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

inline Lines those_with(Lines lines, std::string_view part) {
  std::erase_if(lines, [&](const std::string& line) { return line.find(part) == line.npos; });
  return lines;
}

// `type` is "trial" or "choice".
inline std::vector<Json> records_in(const std::string& database, std::string_view type) {
  std::vector<Json> records;
  for (const std::string& line : lines_of(embed::export_database(database))) {
    if (Json record = Json::parse(line); record["type"] == type) records.push_back(record);
  }
  return records;
}

// Of the trials, in order.
inline Lines knobs_in(const std::string& database) {
  Lines knobs;
  for (const Json& trial : records_in(database, "trial")) knobs.push_back(trial["knobs"].dump());
  return knobs;
}

inline size_t count_distinct(const Lines& lines) {
  return std::set(lines.begin(), lines.end()).size();
}

// The codes that occurred, as in {"crash":2}.
inline std::string errors_in(const Json& summary) {
  Json errors = Json::object();
  for (const auto& [code, count] : summary.at("errors").items()) {
    if (count != 0) errors[code] = count;
  }
  return errors.dump();
}

}  // namespace graft::test
