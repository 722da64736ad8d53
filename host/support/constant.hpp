// The elements of a constant, a section or a file.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>

#include "graft/base.h"

namespace graft::host {

// Immutable bytes that copies share. They are freed with the last copy.
class Constant {
 public:
  Constant() = default;
  // A view of memory that `owner` keeps alive, such as a mapped file.
  Constant(std::shared_ptr<const void> owner, std::span<const std::byte> bytes)
      : owner_(std::move(owner)), bytes_(bytes) {}

  // Zeroed memory aligned to GRAFT_ALIGNMENT. Fill in `*elements` before anyone reads it.
  static Constant allocate(size_t size, std::byte** elements) {
    // calloc leaves a large block's pages untouched, which an aligned allocation and memset do not.
    size_t space = size + GRAFT_ALIGNMENT;
    void* start = std::calloc(space, 1);
    if (start == nullptr) throw std::bad_alloc();
    std::shared_ptr<const void> owner(start, [](void* block) { std::free(block); });
    *elements = static_cast<std::byte*>(std::align(GRAFT_ALIGNMENT, size, start, space));
    // Huge pages make a large block several times quicker to fill.
    constexpr size_t kHugePage = size_t{2} << 20;
    if (std::align(kHugePage, kHugePage, start, space))
      madvise(start, space / kHugePage * kHugePage, MADV_HUGEPAGE);
    return {std::move(owner), {*elements, size}};
  }

  static Constant copy_of(std::span<const std::byte> bytes) {
    std::byte* elements = nullptr;
    Constant copy = allocate(bytes.size(), &elements);
    std::copy_n(bytes.data(), bytes.size(), elements);
    return copy;
  }

  std::span<const std::byte> bytes() const { return bytes_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

 private:
  std::shared_ptr<const void> owner_;
  std::span<const std::byte> bytes_;
};

}  // namespace graft::host
