#include "runtime/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/signal.hpp"

namespace graft::host {
namespace {

using Body = void (*)(void* data, const graft_team* team);

// Lives on the stack of the thread that opened it.
class Region {
 public:
  Region(Body body, void* data, uint32_t count, Patience patience)
      : body_(body), data_(data), count_(count), patience_(patience) {}

  void take_part(uint32_t index) {
    struct Team : graft_team {
      Region* region;
    };
    const auto barrier = [](const graft_team* team) {
      static_cast<const Team*>(team)->region->wait_for_all(team->index);
    };
    const Team team{{sizeof(graft_team), index, count_, barrier}, this};
    body_(data_, &team);
  }

  const std::atomic<Patience>& patience() const { return patience_; }

 private:
  // Returns whether all have arrived, and then starts again.
  struct alignas(kNoFalseSharing) Gate {
    bool is_last_of(uint32_t count) {
      if (arrived.fetch_add(1, std::memory_order_acq_rel) + 1 < count) return false;
      arrived.store(0, std::memory_order_relaxed);
      return true;
    }
    std::atomic<uint32_t> arrived = 0;
  };

  // Threads queue for a counter's cache line, so they meet in small groups first.
  void wait_for_all(uint32_t index) {
    if (count_ == 1) return;
    const uint32_t round = rounds_.value();
    const uint32_t size = std::max<uint32_t>(4, (count_ + groups_.size() - 1) / groups_.size());
    const bool is_last =
        groups_[index / size].is_last_of(std::min(size, count_ - (index / size * size))) &&
        (count_ <= size || all_.is_last_of((count_ + size - 1) / size));
    is_last ? rounds_.advance() : rounds_.wait_past(round, patience_);
  }

  Body body_;
  void* data_;
  uint32_t count_;
  std::atomic<Patience> patience_;
  std::array<Gate, 8> groups_;
  Gate all_;
  Signal rounds_;
};

// Never destroyed, so that it can signal its end after the region is gone.
class Worker {
 public:
  void serve() {
    for (uint32_t served = 0;; ++served) {
      started_.wait_past(served, idle_patience_);
      region_->take_part(index_);
      last_cpu = sched_getcpu();
      finished_.advance();
    }
  }

  void start(Region& region, uint32_t index) {
    region_ = &region;
    index_ = index;
    idle_patience_.store(region.patience(), std::memory_order_relaxed);
    started_.advance();
  }
  void join() { finished_.wait_past(started_.value() - 1, region_->patience()); }
  void park() { idle_patience_.store(Patience::none, std::memory_order_relaxed); }

  Worker* next = nullptr;  // In the pool's idle list, or in a team.
  int last_cpu = -1;

 private:
  Region* region_ = nullptr;
  uint32_t index_ = 0;
  std::atomic<Patience> idle_patience_ = Patience::none;
  Signal started_;
  Signal finished_;
};

class Pool {
 public:
  // Never destroyed: its threads end with the process.
  static Pool& instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  void reserve(size_t worker_count) {
    const std::lock_guard lock(mutex_);
    wanted_ = std::max(wanted_, worker_count);
    spawn_missing();
  }

  void run_region(size_t most, Body body, void* data) {
    const Crew crew = hire(most - 1);
    Region region(body, data, crew.count + 1, crew.patience);
    Worker* worker = crew.first;
    for (uint32_t i = 1; i <= crew.count; ++i, worker = worker->next) worker->start(region, i);
    region.take_part(0);
    worker = crew.first;
    for (uint32_t i = 1; i <= crew.count; ++i, worker = worker->next) worker->join();
    dismiss(crew);
  }

  void park_idle() {
    const std::lock_guard lock(mutex_);
    for (Worker* worker = idle_; worker; worker = worker->next) worker->park();
  }

 private:
  struct Crew {
    Worker* first;
    Worker* last;
    uint32_t count;
    Patience patience;
  };

  // A child of fork has none of the threads, and makes new ones when it next opens a region.
  Pool() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] {
                     Pool& pool = instance();
                     pool.idle_ = nullptr;
                     pool.alive_ = pool.at_work_ = 0;
                     pool.mutex_.unlock();
                   });
  }

  void spawn_missing() noexcept {
    if (alive_ >= wanted_) return;
    // Signals are for the program's own threads. A new thread inherits this mask.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    try {
      for (; alive_ < wanted_; ++alive_) {
        Worker& worker = workers_.emplace_back();
        std::thread thread(&Worker::serve, &worker);
        pthread_setname_np(thread.native_handle(), "graft-worker");
        thread.detach();
        worker.next = std::exchange(idle_, &worker);
      }
    } catch (const std::exception&) {
      wanted_ = alive_;  // The system allows no more, so teams are smaller.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  // Crews come from the front of the list and go back in order, so a thread keeps its index, and
  // with it the data in its caches.
  Crew hire(size_t most) {
    const std::lock_guard lock(mutex_);
    spawn_missing();
    Crew crew{idle_, nullptr, 0, Patience::spin_then_yield};
    for (const int own_cpu = sched_getcpu(); idle_ && crew.count < most; ++crew.count) {
      crew.last = std::exchange(idle_, idle_->next);
      // Threads come to share a CPU while those of another library, such as BLAS, spin on the
      // others.
      if (crew.last->last_cpu == own_cpu) crew.patience = Patience::yield;
    }
    at_work_ += crew.count + 1;
    if (at_work_ > cpu_count_) crew.patience = Patience::yield;
    return crew;
  }

  void dismiss(const Crew& crew) {
    const std::lock_guard lock(mutex_);
    if (crew.last) crew.last->next = std::exchange(idle_, crew.first);
    at_work_ -= crew.count + 1;
  }

  const size_t cpu_count_ = usable_cpu_count();
  std::mutex mutex_;
  std::deque<Worker> workers_;
  Worker* idle_ = nullptr;
  size_t wanted_ = 0;
  size_t alive_ = 0;
  size_t at_work_ = 0;  // Workers, and the threads that hired them.
};

void run_region(const graft_threads* threads, Body body, void* data) noexcept {
  const size_t most = static_cast<const TeamSource*>(threads)->count();
  if (most == 1) return Region(body, data, 1, Patience::none).take_part(0);
  Pool::instance().run_region(most, body, data);
}

}  // namespace

TeamSource::TeamSource(size_t count)
    : graft_threads{sizeof(graft_threads), host::run_region}, count_(count) {
  if (count > 1) Pool::instance().reserve(count - 1);
}

void park_idle_workers() { Pool::instance().park_idle(); }

}  // namespace graft::host
