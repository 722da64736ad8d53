// One kind of device's part of a NATS server: a JetStream work queue of jobs, and a stream of the
// data that they refer to. Failures are thrown as `device_error`.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "connection.hpp"

// libnats's own names for its handles.
struct __natsSubscription;
struct __jsCtx;

namespace graft::nats {

using Seconds = std::chrono::duration<double>;

// The server forgets jobs and data after this long, such as those of a tuner that was killed.
inline constexpr Seconds kRetention = std::chrono::hours(1);

// A job that a worker holds. It goes to another unless it is renewed or finished in time.
struct Lease {
  std::string text;
  uint64_t deliveries = 0;  // This one included.
  std::string receipt;
};

// A place is words with dots between them. A run's places all start with its name.
class Queue {
 public:
  // Connects as the context says, and makes the streams if they are missing. Throws
  // GRAFT_INVALID_USAGE unless it has credentials and the server insists on them. So does any
  // function that finds an open server after a reconnection.
  explicit Queue(const Context& context);

  const std::string& name() const { return name_; }
  // Without the credentials.
  const std::string& server() const { return connection_.server(); }
  bool is_closed() const;

  // Bytes of any length.
  void put(const std::string& place, std::string_view bytes) const;
  std::string get(const std::string& place, size_t length) const;
  // Drops all below the place.
  void drop(const std::string& place) const;

  // Short texts at one place, in order. `position` starts at 0, and is moved on.
  void append(const std::string& place, std::string_view text) const;
  std::optional<std::string> read_next(const std::string& place, uint64_t& position) const;

  // For tuners.
  void post_job(const std::string& run, std::string_view text) const;
  void withdraw_jobs(const std::string& run) const;
  // Whether any worker has shown itself since the last call. Waits that long for one.
  bool has_heard_of_worker(Seconds patience);

  // For workers. `show_presence` and `renew` may be called from another thread.
  Seconds join_workers(Seconds lease);  // Returns the queue's lease, which the first worker set.
  std::optional<Lease> take_job(Seconds patience);
  void show_presence() const;
  void renew(const Lease& lease) const { acknowledge(lease, "+WPI"); }
  void finish(const Lease& lease) const { acknowledge(lease, "+ACK"); }
  void give_back(const Lease& lease) const { acknowledge(lease, "-NAK"); }

 private:
  void add_stream(const std::string& stream, const std::string& subjects, bool is_work) const;
  void publish(const std::string& subject, std::string_view bytes) const;
  void purge(const std::string& stream, const std::string& subject) const;
  void acknowledge(const Lease& lease, const char* verb) const;
  void check_still_joined() const;
  void subscribe(const std::string& subject);

  std::string name_;
  std::string jobs_;  // The streams' names.
  std::string data_;
  std::string inbox_;
  std::optional<std::chrono::steady_clock::time_point> asked_at_;  // Of a request that is open.
  uint64_t joined_at_ = 0;                                         // In reconnections.
  // Each of these has to go before the one above it.
  Connection connection_;
  std::shared_ptr<__jsCtx> jet_stream_;
  std::shared_ptr<__natsSubscription> subscription_;  // A tuner's to presence, a worker's to jobs.
};

}  // namespace graft::nats
