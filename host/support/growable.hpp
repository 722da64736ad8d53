// Structs that start with their size, as base.h describes them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "graft/cxx/error.hpp"

namespace graft::host {

// A copy with zeros for the members that its maker did not know. Null gives all zeros.
template <class Struct>
Struct read_growable(const Struct* given) {
  Struct complete{};
  if (given) std::memcpy(&complete, given, std::min<uint64_t>(given->size, sizeof complete));
  complete.size = sizeof complete;
  return complete;
}

// The same, for a struct whose later members would change what is asked for.
template <class Struct>
Struct read_request(const Struct* given) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  for (uint64_t at = sizeof(Struct); given && at < given->size; ++at) {
    if (bytes[at] != 0) throw unsupported("the call sets an option that needs a newer Graft");
  }
  return read_growable(given);
}

// Writes the members that both know, and zeroes those that only the caller does.
template <class Struct>
void write_growable(Struct* target, Struct value) {
  const uint64_t room = target->size;
  value.size = std::min<uint64_t>(room, sizeof value);
  std::memset(static_cast<void*>(target), 0, room);
  std::memcpy(target, &value, value.size);
}

}  // namespace graft::host
