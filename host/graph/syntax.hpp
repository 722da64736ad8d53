// The tokens of the text form: how they are written, and how they are read.
#pragma once

#include <charconv>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "graft/cxx/error.hpp"

namespace graft::host {

inline constexpr int64_t kTextVersion = 1;

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

// In double quotes, with escapes for all that is not printable UTF-8.
std::string in_quotes(std::string_view text);
// The name of a symbol or an output, quoted only if it has to be.
std::string word_or_quoted(std::string_view name);
// With its '%'.
std::string value_name(std::string_view name);

std::string to_base64(std::span<const std::byte> bytes);
inline size_t base64_length(size_t bytes) { return (bytes + 2) / 3 * 4; }
// `text` has the length that `bytes` calls for. Throws `invalid_input` on a foreign character.
void from_base64(std::string_view text, std::span<std::byte> bytes);

// Reads tokens, skipping space and comments. Its errors are `invalid_input`.
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  // Where the latest token starts, which is the place that an error is reported at.
  size_t mark() const { return mark_; }
  void blame(size_t mark) { mark_ = mark; }
  std::string describe_mark() const;

  // The next token's first character; 0 at the end.
  char peek();
  bool at_end();
  // Takes a word or punctuation if it comes next.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  [[noreturn]] void fail_expecting(std::string_view what);

  std::string_view word(std::string_view what);
  std::string string();
  std::string word_or_string(std::string_view what);
  std::string value_name();

  template <class Number>
  Number number() {
    peek();
    Number result{};
    const auto [end, error] =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), result);
    if (error == std::errc::invalid_argument)
      fail_expecting(std::is_integral_v<Number> ? "an integer" : "a number");
    at_ = end - text_.data();
    if (error != std::errc()) throw invalid_input("the number is out of range");
    return result;
  }

 private:
  std::string_view rest() const { return text_.substr(at_); }
  std::string_view take_while(bool (*belongs)(char));

  std::string_view text_;
  size_t at_ = 0;
  size_t mark_ = 0;
};

}  // namespace graft::host
