#include "cpu/runtime/memory.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "graft/cxx/error.hpp"

namespace graft::cpu {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

Error system_failure(std::string_view what) {
  return {GRAFT_DEVICE_ERROR,
          concat("cannot ", what, ": ", std::generic_category().message(errno))};
}

void write_all(int file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw system_failure("hold the kernels' code in memory");
    if (written > 0) bytes = bytes.subspan(written);
  }
}

}  // namespace

// The file stays open: the dynamic loader knows a library by its path, so a descriptor that was
// used again would get it the code of another model.
Code::Code(std::span<const std::byte> image) : file_(memfd_create("graft-kernels", MFD_CLOEXEC)) {
  if (file_ < 0) throw system_failure("make a file in memory for the kernels' code");
  try {
    write_all(file_, image);
    library_ = dlopen(concat("/proc/self/fd/", file_).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library_)
      throw Error(GRAFT_DEVICE_ERROR, concat("cannot load the kernels' code: ", dlerror()));
  } catch (...) {
    close(file_);
    throw;
  }
}

Code::~Code() {
  dlclose(library_);
  close(file_);
}

void* Code::find(const std::string& symbol) const {
  void* address = dlsym(library_, symbol.c_str());
  if (!address) throw invalid_input("the cpu partition's code lacks ", symbol);
  return address;
}

Pages::Pages(size_t bytes) {
  const size_t alignment = bytes >= kHugePage / 2 ? kHugePage : 1;
  const size_t used = (bytes + alignment - 1) / alignment * alignment;
  const size_t length = used + alignment;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    throw system_failure(concat("allocate ", bytes, " bytes for intermediate tensors"));
  mapping_.reset(start, [length](void* pages) { munmap(pages, length); });
  size_t room = length;
  data_ = static_cast<std::byte*>(std::align(alignment, used, start, room));
  if (alignment == kHugePage) madvise(data_, used, MADV_HUGEPAGE);
}

}  // namespace graft::cpu
