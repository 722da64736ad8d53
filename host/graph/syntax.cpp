#include "graph/syntax.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

namespace graft::host {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_word_part(char c) { return is_letter(c) || is_digit(c); }
bool is_name_part(char c) { return is_word_part(c) || c == '.'; }
bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }
bool is_continuation(char c) { return (c & 0xc0) == 0x80; }

// The bytes of the character that `text` starts with; 0 for a control or malformed UTF-8.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char c : text.substr(1, length - 1)) {
    if (!is_continuation(c)) return 0;
    code = (code << 6) | (c & 0x3f);
  }
  constexpr std::array<uint32_t, 3> kLowest{0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= kLowest[length - 2] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<uint8_t>(text.front());
    const size_t length = printable_length(text);
    if (byte == '"' || byte == '\\') result += '\\';
    if (length == 0) result += concat("\\x", kHexDigits[byte >> 4], kHexDigits[byte & 15]);
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result + '"';
}

std::string word_or_quoted(std::string_view name) {
  const bool is_word =
      !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, is_word_part);
  return is_word ? std::string(name) : in_quotes(name);
}

std::string value_name(std::string_view name) {
  const bool is_plain = !name.empty() && std::ranges::all_of(name, is_name_part);
  return '%' + (is_plain ? std::string(name) : in_quotes(name));
}

std::string to_base64(std::span<const std::byte> bytes) {
  std::string text(base64_length(bytes.size()), '=');
  size_t written = 0;
  uint32_t bits = 0;
  int count = 0;
  for (const std::byte byte : bytes) {
    bits = (bits << 8) | static_cast<uint32_t>(byte);
    for (count += 8; count >= 6; count -= 6)
      text[written++] = kBase64Digits[(bits >> (count - 6)) & 63];
  }
  if (count > 0) text[written] = kBase64Digits[(bits << (6 - count)) & 63];
  return text;
}

void from_base64(std::string_view text, std::span<std::byte> bytes) {
  static constexpr auto kValues = [] {
    std::array<uint8_t, 256> values{};
    values.fill(UINT8_MAX);
    for (uint8_t i = 0; i < 64; ++i) values[static_cast<uint8_t>(kBase64Digits[i])] = i;
    return values;
  }();
  size_t read = 0;
  uint32_t bits = 0;
  int count = 0;
  for (std::byte& byte : bytes) {
    for (; count < 8; count += 6) {
      const uint8_t value = kValues[static_cast<uint8_t>(text[read++])];
      if (value == UINT8_MAX) throw invalid_input("character ", read, " is no digit of base64");
      bits = (bits << 6) | value;
    }
    count -= 8;
    byte = static_cast<std::byte>(bits >> count);
  }
  if (text.find_first_not_of('=', read) != std::string_view::npos)
    throw invalid_input("the base64 text holds more bytes than the type");
}

Scanner::Scanner(std::string_view text) : text_(text) {
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
}

std::string Scanner::describe_mark() const {
  const std::string_view before = text_.substr(0, mark_);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  return concat("line ", std::ranges::count(before, '\n') + 1, ", column ",
                line.size() - std::ranges::count_if(line, is_continuation) + 1);
}

std::string_view Scanner::take_while(bool (*belongs)(char)) {
  const size_t start = at_;
  while (at_ < text_.size() && belongs(text_[at_])) ++at_;
  return text_.substr(start, at_ - start);
}

char Scanner::peek() {
  for (take_while(is_space); rest().starts_with('#'); take_while(is_space))
    take_while([](char c) { return c != '\n' && c != '\r'; });
  mark_ = at_;
  return at_ < text_.size() ? text_[at_] : '\0';
}

bool Scanner::at_end() {
  peek();
  return rest().empty();
}

bool Scanner::accept(std::string_view token) {
  peek();
  if (!rest().starts_with(token)) return false;
  const std::string_view after = rest().substr(token.size());
  if (is_word_part(token.back()) && !after.empty() && is_word_part(after.front())) return false;
  at_ += token.size();
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail_expecting(concat('\'', token, '\''));
}

void Scanner::fail_expecting(std::string_view what) {
  constexpr size_t kShown = 20;
  if (at_end()) throw invalid_input("expected ", what, ", but the text ends");
  const std::string_view found = take_while([](char c) { return !is_space(c); });
  throw invalid_input("expected ", what, ", found ", in_quotes(found.substr(0, kShown)));
}

std::string_view Scanner::word(std::string_view what) {
  if (!is_letter(peek())) fail_expecting(what);
  return take_while(is_word_part);
}

std::string Scanner::string() {
  if (peek() != '"') fail_expecting("a string");
  ++at_;
  std::string result;
  while (true) {
    result += take_while([](char c) { return c != '"' && c != '\\' && c != '\n'; });
    if (rest().empty() || rest().front() == '\n') throw invalid_input("the string is not closed");
    if (text_[at_++] == '"') return result;

    const std::string_view escape = rest().substr(0, 3);
    uint8_t byte = 0;
    if (escape.starts_with('"') || escape.starts_with('\\')) {
      result += text_[at_++];
    } else if (escape.size() == 3 && escape.front() == 'x' &&
               std::from_chars(&escape[1], &escape[2] + 1, byte, 16).ptr == &escape[2] + 1) {
      result += static_cast<char>(byte);
      at_ += escape.size();
    } else {
      mark_ = at_ - 1;
      throw invalid_input(R"(the escapes are \", \\ and \xNN)");
    }
  }
}

std::string Scanner::word_or_string(std::string_view what) {
  return peek() == '"' ? string() : std::string(word(what));
}

std::string Scanner::value_name() {
  if (!accept("%")) fail_expecting("a value such as %x");
  const size_t start = mark_;
  const bool is_quoted = rest().starts_with('"');
  std::string name = is_quoted ? string() : std::string(take_while(is_name_part));
  mark_ = start;
  if (name.empty() && !is_quoted) throw invalid_input("a name has to follow '%'");
  return name;
}

}  // namespace graft::host
