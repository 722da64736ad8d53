// Structs that start with their size, as base.h describes them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace graft::host {

// A copy with zeros for the members that its maker did not know. Null gives all zeros.
template <class Struct>
Struct read_growable(const Struct* given) {
  Struct complete{};
  if (given) std::memcpy(&complete, given, std::min<uint64_t>(given->size, sizeof complete));
  complete.size = sizeof complete;
  return complete;
}

// Writes the members that the caller knows.
template <class Struct>
void write_growable(Struct* target, Struct value) {
  value.size = target->size;
  std::memcpy(target, &value, std::min<uint64_t>(value.size, sizeof value));
}

}  // namespace graft::host
