// Both ends of the runner. In a queue, a run has these places:
//
//   RUN.shared.NAME.N   a part that several jobs have
//   RUN.JOB.N           another part of a job
//   RUN.JOB.NONCE       a report on it
//   RUN.outcomes        for each job that is done: "JOB 0 PLACE LENGTH", or "JOB CODE MESSAGE"
//
// A job's text is "graft/1 RUN JOB ATTEMPTS SECONDS", and "PLACE LENGTH" for each part.
#include "graft/runner.hpp"

#include <condition_variable>
#include <map>
#include <mutex>
#include <random>
#include <sstream>
#include <thread>

#include "queue.hpp"

namespace graft::nats {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kProtocol = "graft/1";
constexpr Seconds kTick(0.25);

std::string make_nonce() {
  std::random_device random;
  return concat('x', random(), 'x', random());
}

Seconds seconds_of(const Context& context, std::string_view key) {
  const Seconds time(context.get_float(key));
  if (time.count() < 0.1 || time > kRetention)
    throw Error(GRAFT_INVALID_USAGE, concat(key, " has to be from 0.1 to ", kRetention.count()));
  return time;
}

// Calls a function now and then, on a thread of its own.
class Pulse {
 public:
  template <class Beat>
  Pulse(Seconds period, Beat beat)
      : thread_([period, beat](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any sleep;
          do {
            beat();
          } while (!sleep.wait_for(lock, stop, period, [&] { return stop.stop_requested(); }));
        }) {}

 private:
  std::jthread thread_;
};

class Worker {
 public:
  Worker(Bench bench, const Context& context)
      : bench_(bench),
        context_(context),
        queue_(context),
        lease_(queue_.join_workers(seconds_of(context, "nats.lease_seconds"))) {}

  void serve() {
    const Pulse presence(kTick, [this] { queue_.show_presence(); });
    context_.log(GRAFT_LOG_NOTICE, "serving the queue ", queue_.name(), " of ", queue_.server());
    for (bool is_failing = false;;) {
      context_.throw_if_cancelled();
      try {
        if (is_failing) lease_ = queue_.join_workers(lease_);
        if (const std::optional<Lease> lease = queue_.take_job(kTick)) work_on(*lease);
        is_failing = false;
      } catch (const Error& error) {
        if (error.code() == GRAFT_CANCELLED || queue_.is_closed()) throw;
        context_.log(is_failing ? GRAFT_LOG_DEBUG : GRAFT_LOG_WARNING, error.what(), "; trying on");
        is_failing = true;
        std::this_thread::sleep_for(kTick);
      }
    }
  }

 private:
  void work_on(const Lease& lease) {
    std::istringstream text(lease.text);
    std::string protocol;
    std::string run;
    uint64_t attempts = 0;
    Job job;
    if (!(text >> protocol >> run >> job.id >> attempts >> job.seconds) || protocol != kProtocol) {
      context_.log(GRAFT_LOG_WARNING, "dropping a job that is not in the format ", kProtocol);
      return queue_.finish(lease);
    }
    context_.log(GRAFT_LOG_INFO, "measuring job ", job.id, ", delivery ", lease.deliveries);
    std::string outcome;
    try {
      if (lease.deliveries > attempts)
        throw Error(GRAFT_CRASH, concat("workers were lost ", attempts, " times over the job"));
      const Pulse renewal(lease_ / 4, [&] { queue_.renew(lease); });
      const std::string report = measure(job, text);
      const std::string place = concat(run, '.', job.id, '.', make_nonce());
      queue_.put(place, report);
      outcome = concat(graft_code{GRAFT_OK}, ' ', place, ' ', report.size());
    } catch (const Error& error) {
      if (error.code() == GRAFT_CANCELLED) {
        queue_.give_back(lease);
        throw;
      }
      outcome = concat(error.code(), ' ', error.what());
    }
    queue_.append(run + ".outcomes", concat(job.id, ' ', outcome));
    queue_.finish(lease);
  }

  std::string measure(Job job, std::istream& places) {
    constexpr size_t kMostKeptBytes = 128 << 20;
    if (kept_bytes_ > kMostKeptBytes) {
      kept_.clear();
      kept_bytes_ = 0;
    }
    std::map<std::string, std::string> own;
    std::string place;
    for (size_t length = 0; places >> place >> length;) {
      const bool is_shared = place.find(".shared.") != std::string::npos;
      auto& parts = is_shared ? kept_ : own;
      if (!parts.contains(place)) {
        parts.emplace(place, queue_.get(place, length));
        kept_bytes_ += is_shared ? length : 0;
      }
      job.parts.push_back({"", parts.at(place)});
    }
    return bench_.measure(job, context_);
  }

  Bench bench_;
  Context context_;
  Queue queue_;
  Seconds lease_;
  std::map<std::string, std::string> kept_;  // Shared parts, by their places.
  size_t kept_bytes_ = 0;
};

class Dispatcher {
 public:
  Dispatcher(Bench /*bench*/, Outcomes outcomes, const Context& context)
      : outcomes_(outcomes),
        patience_(seconds_of(context, "nats.wait_seconds")),
        attempts_(std::max<int64_t>(1, context.get_int("nats.attempts"))),
        queue_(context) {
    if (queue_.has_heard_of_worker(4 * kTick)) return;
    context.log(GRAFT_LOG_NOTICE, "waiting for a worker on the queue ", queue_.name());
    for (heard_at_ = Clock::now(); !queue_.has_heard_of_worker(kTick);) {
      context.throw_if_cancelled();
      check_patience();
    }
  }
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher() {
    queue_.withdraw_jobs(run_);
    queue_.drop(run_);
  }

  void submit(const Job& job, const Context& context) {
    std::string text = concat(kProtocol, ' ', run_, ' ', job.id, ' ', attempts_, ' ', job.seconds);
    for (const Job::Part& part : job.parts) {
      context.throw_if_cancelled();
      text += concat('\n', send(job.id, part), ' ', part.bytes.size());
    }
    queue_.post_job(run_, text);
    if (deadlines_.empty()) heard_at_ = Clock::now();
    deadlines_[job.id] = Clock::now() + kRetention + Seconds(job.seconds);
  }

  void collect(const Context& context) {
    constexpr Seconds kPause(0.01);
    try {
      for (const auto start = Clock::now(); !read_outcomes() && Clock::now() < start + kTick;) {
        context.throw_if_cancelled();
        if (queue_.has_heard_of_worker(kPause)) heard_at_ = Clock::now();
        check_patience();
      }
    } catch (const Error&) {
      queue_.withdraw_jobs(run_);
      deadlines_.clear();
      throw;
    }
    std::erase_if(deadlines_, [&](const auto& entry) {
      if (Clock::now() < entry.second) return false;
      outcomes_.give_up(entry.first, GRAFT_DEVICE_ERROR, "the job expired in the queue");
      return true;
    });
  }

  static void serve(Bench bench, const Context& context) { Worker(bench, context).serve(); }

 private:
  struct Sent {
    std::string place;
    Clock::time_point time;
  };

  // Returns its place.
  std::string send(uint64_t job, const Job::Part& part) {
    const auto known = shared_.find(part.name);
    if (known != shared_.end() && Clock::now() < known->second.time + kRetention / 2)
      return known->second.place;
    std::string place = part.name.empty() ? concat(run_, '.', job, '.', ++part_count_)
                                          : concat(run_, ".shared.", part.name, '.', ++part_count_);
    queue_.put(place, part.bytes);
    if (!part.name.empty()) shared_[std::string(part.name)] = {place, Clock::now()};
    return place;
  }

  // Whether there was any.
  bool read_outcomes() {
    const size_t waiting = deadlines_.size();
    while (const std::optional<std::string> line =
               queue_.read_next(run_ + ".outcomes", position_)) {
      std::istringstream text(*line);
      uint64_t job = 0;
      graft_code code = GRAFT_OK;
      if (!(text >> job >> code) || deadlines_.erase(job) == 0) continue;
      std::string word;
      if (size_t length = 0; code == GRAFT_OK && text >> word >> length) {
        outcomes_.deliver(job, queue_.get(word, length));
      } else {
        std::getline(text >> std::ws, word, '\0');
        outcomes_.give_up(job, code, word);
      }
      queue_.drop(concat(run_, '.', job));
    }
    return deadlines_.size() < waiting;
  }

  void check_patience() const {
    if (Clock::now() < heard_at_ + patience_) return;
    throw Error(GRAFT_DEVICE_ERROR,
                concat("no worker has served the queue ", queue_.name(), " for ", patience_.count(),
                       " s; start one with 'graft worker --queue ", queue_.name(), "'"));
  }

  Outcomes outcomes_;
  Seconds patience_;
  int64_t attempts_;
  Queue queue_;
  std::string run_ = make_nonce();
  std::map<std::string, Sent, std::less<>> shared_;
  uint64_t part_count_ = 0;
  std::map<uint64_t, std::chrono::time_point<Clock, Seconds>> deadlines_;  // Of the jobs out.
  uint64_t position_ = 0;
  Clock::time_point heard_at_;
};

}  // namespace
}  // namespace graft::nats

GRAFT_PLUGIN(R"json({
  "name": "nats",
  "version": "0.1.0",
  "abi": [1, 1],
  "description": "Measures candidates on other machines, through a NATS server with JetStream",
  "provides": [{"kind": "runner"}],
  "config": [
    {"key": "nats.server", "default": "", "help": "The server's URL, such as tls://lab:4222"},
    {"key": "nats.credentials", "default": "",
     "help": "A file that holds USER:PASSWORD or a token, or a NATS .creds file"},
    {"key": "nats.tls_ca", "default": "",
     "help": "Use TLS, and trust the authorities in this PEM file"},
    {"key": "nats.tls_cert", "default": "",
     "help": "This end's certificate, for a server that asks for one"},
    {"key": "nats.tls_key", "default": "", "help": "The key of that certificate"},
    {"key": "nats.allow_plaintext", "default": false,
     "help": "Lets the password and the code cross the network without TLS"},
    {"key": "nats.queue", "default": "",
     "help": "Names the kind of device; empty is the target and the architecture, as in cpu-x86_64"},
    {"key": "nats.attempts", "default": 3,
     "help": "How often a job is handed out before it counts as a crash"},
    {"key": "nats.lease_seconds", "default": 10.0,
     "help": "After this long a silent worker's job goes to another; the queue's first worker sets it"},
    {"key": "nats.wait_seconds", "default": 60.0,
     "help": "How long a tuner waits while no worker shows itself"}
  ]
})json",
             graft::runner<graft::nats::Dispatcher>("nats"))
