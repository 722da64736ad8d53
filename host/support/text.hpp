// The parts that the host's messages are made of.
#pragma once

#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "graft/cxx/error.hpp"

namespace graft::host {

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

std::string join(const Names& names, std::string_view separator = ", ");
// Empty parts are left out, and the others trimmed.
Names split(std::string_view text, char separator);
bool contains(const Names& names, std::string_view name);

// Not empty, and only of letters, digits, '-', '_' and '.'.
bool is_plain_name(std::string_view text);

// "1 node", "2 nodes".
std::string counted(size_t count, std::string_view noun);

// "unknown pass 'fold-bach-norm'; did you mean 'fold-batch-norm'?", or the choices if none is near.
std::string unknown_name(std::string_view kind, std::string_view name, const Names& known);

template <class Map>
Names keys_of(const Map& map) {
  Names keys;
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

}  // namespace graft::host
