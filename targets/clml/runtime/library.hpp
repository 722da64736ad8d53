// An open operator library. api/operators.h states what each function does; here they throw.
#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "clml/api/operators.h"
#include "clml/runtime/schedule.hpp"
#include "graft/runtime.hpp"

namespace graft::clml {

// Safe to use from several threads.
class Library {
 public:
  struct Created {
    std::shared_ptr<void> handle;  // It goes before the library does.
    uint64_t scratch_bytes = 0;
  };

  // All partitions on one queue share an instance, and with it the library's kernels.
  static std::shared_ptr<Library> open(const Device& device, const Context& context);

  Library(const graft_clml_library& table, const graft_opencl_queue* queue, const Context& context);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  const graft_clml_library& table() const { return table_; }
  const graft_opencl_queue* queue() const { return queue_; }

  Created create(const Network& network, const LibraryCall& call,
                 std::span<const std::byte> constants, const Context& context);
  void enqueue(const Operator& op, const Created& created, const graft_clml_operands& operands);

 private:
  graft_clml_library table_;
  const graft_opencl_queue* queue_;
  void* instance_ = nullptr;
  std::mutex mutex_;
};

}  // namespace graft::clml
