// The memory of a loaded partition: its code, and the arena of a run.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace graft::cpu {

// A shared object that is loaded from memory.
class Code {
 public:
  // Partitions that have the image at one address get one library.
  static std::shared_ptr<const Code> shared(std::span<const std::byte> image);

  explicit Code(std::span<const std::byte> image);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  void* find(const std::string& symbol) const;

 private:
  void* library_ = nullptr;
};

// Zeroed pages, huge ones where the system has them.
class Pages {
 public:
  explicit Pages(size_t bytes);
  std::byte* data() const { return data_; }

 private:
  std::shared_ptr<void> mapping_;
  std::byte* data_;
};

}  // namespace graft::cpu
