// Messages between the host and a worker process.
#pragma once

#include <functional>
#include <optional>

#include "support/files.hpp"

namespace graft::host {

// A message is a list of byte strings. Each arrives aligned, so that an artifact is used in place.
using Parts = std::vector<Constant>;

inline Constant part_of(std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  return {owner, bytes_of(*owner)};
}

// Is called every few milliseconds of waiting, and throws to give up.
using Patrol = std::function<void()>;

// Both take a stream socket, and yield false or nothing once the other end is gone or garbled.
bool send_parts(int socket, const Parts& parts, const Patrol& patrol);
std::optional<Parts> receive_parts(int socket, const Patrol& patrol);

// Where a worker finds its socket.
inline constexpr int kWorkerSocket = 3;

// What the first part of a worker's message starts with. A code or level and a text follow.
enum class Reply : uint64_t { log, result };

}  // namespace graft::host
