// Texts with blanks.
#pragma once

#include <map>

#include "graft/cxx/error.hpp"

namespace graft::cpu {

using Blanks = std::map<std::string_view, std::string>;

// Replaces each ${key}. What it puts in is not searched again.
inline std::string fill_in(std::string_view text, const Blanks& values) {
  std::string result;
  for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
    const size_t end = text.find('}', start);
    result += concat(text.substr(0, start), values.at(text.substr(start + 2, end - start - 2)));
    text.remove_prefix(end + 1);
  }
  return result.append(text);
}

}  // namespace graft::cpu
