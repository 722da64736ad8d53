#include "runtime/thread_pool.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "graft/runtime.hpp"

namespace graft::host {
namespace {

// Between barriers each thread reads what all the others wrote, with no atomics of its own.
// Returns the team's size, or 0 if a thread saw a stale value.
uint32_t exchange_rounds(const TeamSource& source, int64_t rounds) {
  std::vector<int64_t> slots(source.count());
  std::atomic<bool> is_stale = false;
  uint32_t count = 0;
  Threads(&source).run_region([&](const Team& team) {
    if (team.index() == 0) count = team.count();
    for (int64_t round = 1; round <= rounds; ++round) {
      slots[team.index()] = round;
      team.barrier();
      if (std::accumulate(slots.begin(), slots.end(), int64_t{0}) != round * team.count())
        is_stale = true;
      team.barrier();
    }
  });
  return is_stale ? 0 : count;
}

bool do_all_workers_sleep() {
  for (const std::filesystem::path& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id;
    std::string name;
    std::string state;
    std::ifstream(task / "stat") >> id >> name >> state;
    if (name == "(graft-worker)" && state != "S") return false;
  }
  return true;
}

TEST(ConcurrentTeams, SeeEachOthersWritesAfterABarrierAtAnySize) {
  for (const size_t count : {1, 2, 3, 5, 16, 18}) {
    const TeamSource source(count);
    for (int region = 0; region < 5; ++region) EXPECT_EQ(exchange_rounds(source, 20), count);
  }
}

TEST(ConcurrentTeams, WakeUpAfterTheyHaveGoneToSleep) {
  const TeamSource source(3);
  std::atomic<int> passed = 0;
  Threads(&source).run_region([&](const Team& team) {
    if (team.index() == 0) {
      while (!do_all_workers_sleep()) std::this_thread::yield();
      EXPECT_EQ(passed, 0);
    }
    team.barrier();
    ++passed;
  });
  EXPECT_EQ(passed, 3);
  while (!do_all_workers_sleep()) std::this_thread::yield();
  EXPECT_EQ(exchange_rounds(source, 2), 3);
}

TEST(ConcurrentTeams, AreSmallerWhileThePoolIsBusy) {
  const TeamSource whole_pool(20);
  const TeamSource other(2);
  uint32_t count = 0;
  Threads(&whole_pool).run_region([&](const Team& team) {
    if (team.index() == 0) std::thread([&] { count = exchange_rounds(other, 2); }).join();
  });
  EXPECT_EQ(count, 1);
  EXPECT_EQ(exchange_rounds(other, 2), 2);
}

TEST(ConcurrentTeams, ShareThePool) {
  const TeamSource source(8);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int region = 0; region < 30; ++region) {
        EXPECT_GT(exchange_rounds(source, 3), 0);
        park_idle_workers();
      }
    });
  }
}

TEST(Teams, AreCompleteAgainInAChildOfFork) {
  const TeamSource source(3);
  ASSERT_EQ(exchange_rounds(source, 2), 3);
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(exchange_rounds(source, 2)));
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), 3);
  EXPECT_EQ(exchange_rounds(source, 2), 3);
}

}  // namespace
}  // namespace graft::host
