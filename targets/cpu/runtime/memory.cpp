#include "cpu/runtime/memory.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

#include "graft/cxx/error.hpp"
#include "launch/memory_file.hpp"

namespace graft::cpu {
namespace {

using launch::MemoryFile;

constexpr size_t kHugePage = size_t{2} << 20;

constexpr graft_code kFailure = GRAFT_DEVICE_ERROR;

// The dynamic loader knows a library by its path, and descriptors are used again. So the path
// spells out the file's inode, which no other has while the library is loaded, in steps that lead
// nowhere.
std::string unique_path(const MemoryFile& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0)
    throw Error::of_system(kFailure, "cannot identify the kernels' code");
  std::string path = "/proc/self/fd/";
  for (ino_t rest = status.st_ino; rest != 0; rest /= 2) path += rest % 2 == 0 ? "./" : ".//";
  return concat(path, file.descriptor());
}

}  // namespace

// An image outlives the partitions that have it, so its address means no other while they live.
std::shared_ptr<const Code> Code::shared(std::span<const std::byte> image) {
  static std::mutex mutex;
  static std::map<const std::byte*, std::weak_ptr<const Code>> loaded;
  const std::lock_guard lock(mutex);
  std::erase_if(loaded, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<const Code> code = loaded[image.data()].lock();
  if (!code) loaded[image.data()] = code = std::make_shared<const Code>(image);
  return code;
}

Code::Code(std::span<const std::byte> image) {
  const MemoryFile file(image, kFailure);
  library_ = dlopen(unique_path(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library_) throw Error(kFailure, concat("cannot load the kernels' code: ", dlerror()));
}

Code::~Code() { dlclose(library_); }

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
    throw Error::of_system(kFailure,
                           concat("cannot allocate ", bytes, " bytes for intermediate tensors"));
  mapping_.reset(start, [length](void* pages) { munmap(pages, length); });
  size_t room = length;
  data_ = static_cast<std::byte*>(std::align(alignment, used, start, room));
  if (alignment == kHugePage) madvise(data_, used, MADV_HUGEPAGE);
}

}  // namespace graft::cpu
