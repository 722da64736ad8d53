// Plugins share no variables, and may be unloaded while the driver stays. So the mark is the name
// of a mapping, which all of them can see and which lasts as long as the driver's own memory.
#include "opencl/api/driver_mark.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace graft::opencl {

pid_t mark_driver_process() {
  const std::string name = "graft-opencl-process-";
  const std::string listed = " /memfd:" + name;
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    if (const size_t at = line.find(listed); at != std::string::npos)
      return static_cast<pid_t>(std::strtol(&line[at + listed.size()], nullptr, 10));
  }
  // If this fails, each plugin still knows of its own use.
  const pid_t self = getpid();
  if (const int file = memfd_create((name + std::to_string(self)).c_str(), MFD_CLOEXEC);
      file >= 0) {
    [[maybe_unused]] const void* mark = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file, 0);
    close(file);
  }
  return self;
}

}  // namespace graft::opencl
