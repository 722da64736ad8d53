#include "files/labels.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graft/cxx/error.hpp"
#include "support/utf8.hpp"

namespace graft::cli {
namespace {

using Labels = std::vector<std::string>;

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\x1a";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

Labels from_lines(std::string_view text, int64_t class_count) {
  Labels lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.emplace_back(trim(text.substr(0, end)));
    text.remove_prefix(end);
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  }
  // A blank line is a class without a name only if that makes the count right.
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  if (std::ssize(lines) != class_count) std::erase(lines, "");
  return lines;
}

// A vocabulary may start with a bracket too, as in "[PAD]".
bool resembles_json(std::string_view text) {
  text = trim(text);
  while (text.starts_with("//") && text.find('\n') != std::string_view::npos) {
    text = trim(text.substr(text.find('\n')));
  }
  if (text.starts_with('{')) return text.ends_with('}');
  return text.starts_with('[') && trim(text.substr(1)).find_first_of("\"'") == 0;
}

nlohmann::json parse_json(std::string_view text) try {
  return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
} catch (const nlohmann::json::exception& error) {
  const std::string_view message = error.what();
  throw invalid_input("it is not valid JSON: ", message.substr(message.find("] ") + 2));
}

Labels from_json(const nlohmann::json& root) {
  const nlohmann::json& table = root.contains("id2label") ? root["id2label"] : root;
  Labels labels;
  for (size_t index = 0; index < table.size(); ++index) {
    const auto entry = table.is_array() ? table.begin() + index : table.find(concat(index));
    if (entry == table.end()) throw invalid_input("it has no label for class ", index);
    // Keras's class index has pairs such as ["n01440764", "tench"].
    const nlohmann::json& label = entry->is_array() && !entry->empty() ? entry->back() : *entry;
    if (!label.is_string()) throw invalid_input("the label of class ", index, " is no string");
    labels.push_back(label.get<std::string>());
  }
  return labels;
}

}  // namespace

Labels parse_labels(std::string_view file, int64_t class_count) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string text = host::decode_utf8(file);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  // The other formats have a grammar that refuses this.
  if (text.find('\0') != std::string::npos) throw invalid_input(host::kNotUtf8);
  if (trim(text).starts_with("```") && trim(text).ends_with("```")) {
    throw invalid_input("it is wrapped in a Markdown code fence; remove the lines with ```");
  }
  Labels labels =
      resembles_json(text) ? from_json(parse_json(text)) : from_lines(text, class_count);
  if (std::ssize(labels) != class_count) {
    throw invalid_input("it has ", labels.size(), labels.size() == 1 ? " label" : " labels",
                        ", and the output has ", class_count, " classes");
  }
  return labels;
}

}  // namespace graft::cli
