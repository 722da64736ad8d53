// What the codegen and graft-llvm send each other over a socket: lists of byte strings. A request
// starts with the name of a tool. The reply is "done" and the result, or "failed" and why.
#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graft::llvmgen {

// False once the other side is gone.
template <class Byte, class Call>
bool transfer_all(Byte* bytes, size_t size, const Call& call) {
  while (size > 0) {
    const ssize_t count = call(bytes, size);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes += count;
    size -= count;
  }
  return true;
}

inline bool send_message(int socket, const std::vector<std::string_view>& parts) {
  const auto put = [&](const void* bytes, size_t size) {
    return transfer_all(static_cast<const char*>(bytes), size, [&](const char* at, size_t left) {
      return send(socket, at, left, MSG_NOSIGNAL);
    });
  };
  std::vector<uint64_t> header{parts.size()};
  for (const std::string_view part : parts) header.push_back(part.size());
  bool is_sent = put(header.data(), header.size() * sizeof(uint64_t));
  for (const std::string_view part : parts) is_sent = is_sent && put(part.data(), part.size());
  return is_sent;
}

inline std::optional<std::vector<std::string>> receive_message(int socket) {
  const auto get = [&](void* bytes, size_t size) {
    return transfer_all(static_cast<char*>(bytes), size,
                        [&](char* at, size_t left) { return recv(socket, at, left, 0); });
  };
  uint64_t count = 0;
  if (!get(&count, sizeof count)) return std::nullopt;
  std::vector<uint64_t> sizes(count);
  if (!get(sizes.data(), count * sizeof(uint64_t))) return std::nullopt;
  std::vector<std::string> parts;
  for (const uint64_t size : sizes) {
    if (!get(parts.emplace_back(size, '\0').data(), size)) return std::nullopt;
  }
  return parts;
}

}  // namespace graft::llvmgen
