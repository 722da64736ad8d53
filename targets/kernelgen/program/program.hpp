// What kernelgen makes of a partition: launches of kernels, in order, and their memory.
#pragma once

#include <string>
#include <vector>

#include "kernelgen/program/buffers.hpp"
#include "kernelgen/program/kernel_table.hpp"

namespace graft::kernelgen {

struct Argument {
  BufferId buffer;
  Size byte_offset;
};

struct Launch {
  std::string name;     // Made by kernelgen, never from the model's text.
  std::string sources;  // The model's nodes.
  int32_t kernel = 0;
  std::vector<Argument> arguments;
  Sizes sizes;
  KernelTable::Data data;
  Size tasks = 1;
  Size scratch_bytes = 0;
  Size flops = 0;
  Size bytes = 0;
  int64_t peak_multiple = 1;  // Of the f32 peak, for its arithmetic.
  // The numbers of an input and an output. Where those are one memory, it has nothing to do.
  std::vector<int64_t> tie;
};

class Program {
 public:
  Program(const Machine& machine, bool may_approximate, std::vector<Buffer> buffers,
          KernelTable& kernels)
      : machine_(machine),
        may_approximate_(may_approximate),
        buffers_(std::move(buffers)),
        kernels_(&kernels) {}

  const Machine& machine() const { return machine_; }
  bool may_approximate() const { return may_approximate_; }

  // The launches that follow stand for these nodes, and have no tasks where `is_run` is 0.
  void begin(std::string sources, const Size& is_run) {
    sources_ = std::move(sources);
    is_run_ = is_run;
  }
  void add_launch(Kernel kernel, Launch launch);

  // Completes the launches once the table has all kernels, and gives each used buffer its place.
  // Temporaries whose lives do not overlap share memory.
  void finish(const std::function<int64_t(const Buffer&)>& place_weights);

  const std::vector<Buffer>& buffers() const { return buffers_; }
  const std::vector<Launch>& launches() const { return launches_; }
  const Size& arena_bytes() const { return arena_bytes_; }
  Size scratch_bytes() const;  // The most that a task needs.

 private:
  Machine machine_;
  bool may_approximate_;
  std::vector<Buffer> buffers_;
  KernelTable* kernels_;
  std::string sources_;
  Size is_run_ = 1;
  std::vector<Launch> launches_;
  Size arena_bytes_ = 0;
};

}  // namespace graft::kernelgen
