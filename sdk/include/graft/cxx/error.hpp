// Errors as exceptions, and text that is put together from parts.
#pragma once

#include <array>
#include <cerrno>
#include <charconv>
#include <concepts>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "graft/base.h"

namespace graft {

inline std::string_view view(graft_str text) { return {text.data, text.length}; }
inline graft_str borrow(std::string_view text) { return {text.data(), text.size()}; }

template <class... Parts>
std::string concat(const Parts&... parts);

namespace detail {

inline void append(std::string& text, std::string_view part) { text += part; }
inline void append(std::string& text, std::same_as<char> auto part) { text += part; }

template <class Number>
  requires(std::is_arithmetic_v<Number> && !std::same_as<Number, char> &&
           !std::same_as<Number, bool>)
void append(std::string& text, Number part) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), part).ptr);
}

template <class Part>
  requires requires(const Part& part) { to_string(part); }
void append(std::string& text, const Part& part) {
  text += to_string(part);
}

template <class Element>
void append(std::string& text, const std::vector<Element>& elements) {
  text += '[';
  for (size_t i = 0; i < elements.size(); ++i) text += concat(i ? ", " : "", elements[i]);
  text += ']';
}

}  // namespace detail

// Joins text, numbers, vectors and anything that has a `to_string`.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (detail::append(text, parts), ...);
  return text;
}

// Thrown in a plugin, it becomes the call's code and message. Other exceptions become `internal`,
// or `out_of_resources` if they tell of that.
class Error : public std::runtime_error {
 public:
  Error(graft_code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  graft_code code() const { return code_; }

  // A failed system call, as "WHAT: No such file or directory". It has `code` unless the errno
  // value tells of the machine's state, and not of the request.
  static Error of_system(graft_code code, std::string_view what, int number = errno) {
    const bool is_lack = number == ENOSPC || number == EDQUOT || number == EFBIG ||
                         number == ENOMEM || number == EMFILE || number == ENFILE ||
                         number == EAGAIN;
    return {is_lack ? GRAFT_OUT_OF_RESOURCES : code,
            concat(what, what.empty() ? "" : ": ", std::generic_category().message(number))};
  }
  static graft_code code_of(const std::system_error& error) {
    const std::error_condition cause = error.code().default_error_condition();
    if (cause.category() != std::generic_category()) return GRAFT_INTERNAL;
    return of_system(GRAFT_INTERNAL, "", cause.value()).code();
  }

 private:
  graft_code code_;
};

template <class... Parts>
Error invalid_input(const Parts&... parts) {
  return {GRAFT_INVALID_INPUT, concat(parts...)};
}

template <class... Parts>
Error unsupported(const Parts&... parts) {
  return {GRAFT_UNSUPPORTED, concat(parts...)};
}

// A bug in the code that throws it, as opposed to a user's mistake.
template <class... Parts>
Error internal_error(const Parts&... parts) {
  return {GRAFT_INTERNAL, concat(parts...)};
}

// A writer that appends to `text`.
inline graft_writer writer_to(std::string& text) {
  return {[](void* self, graft_str piece) { *static_cast<std::string*>(self) += view(piece); },
          &text};
}

}  // namespace graft
