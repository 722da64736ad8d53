#include "support/machine.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "graft/cxx/text.hpp"
#include "support/files.hpp"

namespace graft::host {
namespace {

// Without a quota, version 2 of control groups says "max", and version 1 says -1.
size_t quota_in(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : SIZE_MAX;
}

// The process's group in the hierarchy that has `controller`. That of version 2 names none.
std::optional<fs::path> own_group(std::string_view controller) {
  std::ifstream groups("/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (controllers == controller || contains(split(controllers, ','), controller)) return path;
  }
  return std::nullopt;
}

// The lowest from the group that is mounted down to the process's own.
size_t cpu_quota() {
  size_t lowest = SIZE_MAX;
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // ID PARENT DEVICE ROOT MOUNT-POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS
    if (line.find(" - cgroup") == std::string::npos) continue;
    const Names fields = split(line, ' ');
    const bool is_unified = contains(fields, "cgroup2");
    if (!is_unified && !contains(split(fields.back(), ','), "cpu")) continue;
    const std::optional<fs::path> own = own_group(is_unified ? "" : "cpu");
    if (!own) continue;
    fs::path group = fields.at(4);
    lowest = std::min(lowest, quota_in(group));
    for (const fs::path& step : own->lexically_relative(fields.at(3))) {
      if (step == "..") break;
      lowest = std::min(lowest, quota_in(group /= step));
    }
  }
  return lowest;
}

}  // namespace

size_t usable_cpu_count() {
  std::array<cpu_set_t, 8> allowed{};  // One holds 1,024 CPUs, and Linux allows 8,192.
  sched_getaffinity(0, sizeof allowed, allowed.data());
  return std::clamp<size_t>(CPU_COUNT_S(sizeof allowed, allowed.data()), 1, cpu_quota());
}

// What a failed call held is free again by now, so each probe asks for about what a compile needs.
std::optional<std::string> find_shortage() {
  constexpr size_t kMemory = size_t{256} << 20;
  constexpr uintmax_t kDisk = uintmax_t{1} << 20;
  std::array<Descriptor, 8> descriptors;
  for (Descriptor& descriptor : descriptors) {
    descriptor = Descriptor(open("/", O_PATH | O_CLOEXEC));
    if (!descriptor.is_open() && (errno == EMFILE || errno == ENFILE)) return "file descriptors";
  }
  void* memory = mmap(nullptr, kMemory, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return "memory";
  munmap(memory, kMemory);
  std::error_code unknown;
  const fs::path folder = fs::temp_directory_path(unknown);
  const fs::space_info room = fs::space(folder, unknown);
  if (room.capacity > 0 && room.available < kDisk) return concat("room in ", folder.string());
  return std::nullopt;
}

}  // namespace graft::host
