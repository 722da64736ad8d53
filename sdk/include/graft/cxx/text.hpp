// The parts that messages are made of.
#pragma once

#include <algorithm>
#include <cctype>
#include <numeric>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "graft/cxx/error.hpp"

namespace graft {

using Names = std::vector<std::string>;

template <class... Parts>
Error usage_error(const Parts&... parts) {
  return {GRAFT_INVALID_USAGE, concat(parts...)};
}

// Puts `subject` before the message of an error that passes through.
template <class Body>
auto concerning(std::string_view subject, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    if (error.code() == GRAFT_CANCELLED) throw;
    throw Error(error.code(), concat(subject, ": ", error.what()));
  }
}

inline std::string join(const Names& names, std::string_view separator = ", ") {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) text += concat(i ? separator : "", names[i]);
  return text;
}

// Empty parts are left out, and the others trimmed.
inline Names split(std::string_view text, char separator) {
  Names parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
    const size_t first = part.find_first_not_of(' ');
    if (first != std::string_view::npos)
      parts.emplace_back(part.substr(first, part.find_last_not_of(' ') + 1 - first));
  }
  return parts;
}

inline bool contains(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// Not empty, and only of letters, digits, '-', '_' and '.'.
inline bool is_plain_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
  });
}

// "1 node", "2 nodes".
inline std::string counted(size_t count, std::string_view noun) {
  return concat(count, ' ', noun, count == 1 ? "" : "s");
}

namespace detail {

inline size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t substituted = diagonal + (lower(letter) != lower(b[j]));
      diagonal = row[j + 1];
      row[j + 1] = std::min({substituted, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

inline const std::string* nearest(std::string_view name, const Names& known) {
  constexpr size_t kLongestComparedName = 200;
  const std::string* best = nullptr;
  size_t least = std::max<size_t>(2, name.size() / 3) + 1;
  if (name.size() > kLongestComparedName) return nullptr;
  for (const std::string& candidate : known) {
    const size_t distance = edit_distance(name, candidate);
    if (distance < least && distance < name.size()) {
      least = distance;
      best = &candidate;
    }
  }
  return best;
}

}  // namespace detail

// "unknown pass 'fold-bach-norm'; did you mean 'fold-batch-norm'?", or the choices if none is near.
inline std::string unknown_name(std::string_view kind, std::string_view name, const Names& known) {
  constexpr size_t kMostChoicesShown = 12;
  const std::string start = concat("unknown ", kind, " '", name, "'; ");
  if (const std::string* best = detail::nearest(name, known))
    return concat(start, "did you mean '", *best, "'?");
  if (known.empty()) return start + "there are none";
  Names shown(known.begin(), known.begin() + std::min(known.size(), kMostChoicesShown));
  if (shown.size() < known.size()) shown.emplace_back("...");
  return concat(start, "the choices are ", join(shown));
}

// "; did you mean 'relu'?", or nothing.
inline std::string near_name(std::string_view name, const Names& known) {
  const std::string* best = detail::nearest(name, known);
  return best ? concat("; did you mean '", *best, "'?") : "";
}

template <class Map>
Names keys_of(const Map& map) {
  Names keys;
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

}  // namespace graft
