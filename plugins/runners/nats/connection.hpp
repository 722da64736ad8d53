// A connection to a NATS server that lets nobody in without credentials.
#pragma once

#include <chrono>
#include <memory>

#include "login.hpp"

// libnats's own names for its handles.
struct __natsConnection;
struct __natsOptions;

namespace graft::nats {

// Throws GRAFT_DEVICE_ERROR unless `status` is NATS_OK.
void check(int status, std::string_view attempt);

class Connection {
 public:
  // Throws GRAFT_INVALID_USAGE if the server is open to all.
  explicit Connection(const Context& context);

  __natsConnection* get() const { return handle_.get(); }
  // Without the credentials.
  const std::string& server() const { return server_; }

  bool is_up() const;
  // The library reconnects by itself, and may find another server at the address.
  uint64_t reconnections() const;

  // Call it, on one thread, before sending anything of worth and before using what has arrived.
  // After a reconnection it checks the server again. If that is open, this and all later calls
  // throw GRAFT_INVALID_USAGE.
  void vouch() const;
  // The same, after waiting that long for a connection that is down. Throws if it stays so.
  void await(std::chrono::milliseconds patience) const;

 private:
  void refuse_open_server() const;

  std::string server_;
  std::shared_ptr<__natsOptions> anonymous_;
  std::shared_ptr<__natsConnection> handle_;
  mutable uint64_t vouched_reconnections_ = 0;
  mutable bool is_open_to_all_ = false;
};

}  // namespace graft::nats
