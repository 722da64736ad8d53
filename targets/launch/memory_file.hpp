// Bytes for the linker and the dynamic loader, which take only paths.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include "graft/cxx/error.hpp"

namespace graft::launch {

class OwnedDescriptor {
 public:
  explicit OwnedDescriptor(int number) : number_(number) {}
  OwnedDescriptor(const OwnedDescriptor&) = delete;
  OwnedDescriptor& operator=(const OwnedDescriptor&) = delete;
  ~OwnedDescriptor() {
    if (number_ >= 0) close(number_);
  }

  int descriptor() const { return number_; }
  std::string path() const { return concat("/proc/self/fd/", number_); }

 private:
  int number_;
};

class MemoryFile : public OwnedDescriptor {
 public:
  MemoryFile(std::span<const std::byte> bytes, graft_code failure)
      : OwnedDescriptor(memfd_create("graft-kernels", MFD_CLOEXEC)) {
    if (descriptor() < 0)
      throw Error::of_system(failure, "cannot make a file in memory for the kernels' code");
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR)
        throw Error::of_system(failure, "cannot hold the kernels' code in memory");
      if (written > 0) bytes = bytes.subspan(written);
    }
  }
};

}  // namespace graft::launch
