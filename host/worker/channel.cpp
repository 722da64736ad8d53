#include "worker/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "graph/limits.hpp"

namespace graft::host {
namespace {

constexpr int kPatrolMilliseconds = 50;
constexpr uint64_t kMostParts = 1 << 20;

// `move(done)` sends or receives some of what is left, without blocking.
template <class Move>
bool move_all(int socket, short readiness, size_t length, const Patrol& patrol, const Move& move) {
  for (size_t done = 0; done < length;) {
    if (patrol) patrol();
    const ssize_t moved = move(done);
    if (moved > 0) {
      done += moved;
      continue;
    }
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) return false;
    pollfd waiting{socket, readiness, 0};
    poll(&waiting, 1, patrol ? kPatrolMilliseconds : -1);
  }
  return true;
}

}  // namespace

bool send_parts(int socket, const Parts& parts, const Patrol& patrol) {
  const auto write = [&](Bytes bytes) {
    return move_all(socket, POLLOUT, bytes.size(), patrol, [&](size_t done) {
      return ::send(socket, bytes.data() + done, bytes.size() - done, MSG_DONTWAIT | MSG_NOSIGNAL);
    });
  };
  std::vector<uint64_t> header{parts.size()};
  for (const Constant& part : parts) header.push_back(part.bytes().size());
  return write(std::as_bytes(std::span(header))) &&
         std::ranges::all_of(parts, [&](const Constant& part) { return write(part.bytes()); });
}

std::optional<Parts> receive_parts(int socket, const Patrol& patrol) {
  const auto read = [&](void* to, size_t length) {
    return move_all(socket, POLLIN, length, patrol, [&](size_t done) {
      return recv(socket, static_cast<std::byte*>(to) + done, length - done, MSG_DONTWAIT);
    });
  };
  uint64_t count = 0;
  if (!read(&count, sizeof count) || count == 0 || count > kMostParts) return std::nullopt;
  std::vector<uint64_t> lengths(count);
  if (!read(lengths.data(), count * sizeof count)) return std::nullopt;
  Parts parts;
  for (const uint64_t length : lengths) {
    if (length > static_cast<uint64_t>(kMaxTensorBytes)) return std::nullopt;
    std::byte* bytes = nullptr;
    parts.push_back(Constant::allocate(length, &bytes));
    if (!read(bytes, length)) return std::nullopt;
  }
  return parts;
}

}  // namespace graft::host
