// What kernelgen makes of a partition: kernels, the order to launch them in, and their memory.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "kernelgen/ir/kernel.hpp"
#include "kernelgen/machine.hpp"
#include "kernelgen/program/tensor.hpp"

namespace graft::kernelgen {

class Tasks;

enum class Space : uint8_t { arena, weights, input, output };

struct Buffer {
  Space space;
  Size bytes;
  // An input's or output's number; otherwise the first byte in its space, once memory is planned.
  Size place = 0;
  // Weights only. Writes them to zeroed memory, so that they are never held twice.
  std::function<void(std::byte*)> fill;
  // Weights that are a constant of the graph as it is.
  const std::byte* constant = nullptr;
  bool is_used = false;
  bool holds_halves = false;  // Its f32 elements are stored as f16, which `bytes` allows for.
  bool is_image = false;

  int64_t stored_width(DType dtype) const { return holds_halves ? 2 : byte_width(dtype); }
};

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
  Size tasks = 1;
  Size scratch_bytes = 0;
  Size flops = 0;
  Size bytes = 0;
};

// Borrows the graph's constants.
class Program {
 public:
  Program(const Machine& machine, bool may_approximate)
      : machine_(machine), may_approximate_(may_approximate) {}

  const Machine& machine() const { return machine_; }
  // Whether Winograd's algorithm and approximate functions are allowed.
  bool may_approximate() const { return may_approximate_; }

  // Null if all knobs are the cost model's.
  Tasks* tasks() const { return tasks_; }
  void set_tasks(Tasks* tasks) { tasks_ = tasks; }

  Tensor add_input(int64_t index, DType dtype, const Sizes& dims) {
    return add_dense({Space::input, 0, index}, dtype, dims);
  }
  Tensor add_output(int64_t index, DType dtype, const Sizes& dims) {
    return add_dense({Space::output, 0, index}, dtype, dims);
  }
  Tensor add_temporary(DType dtype, const Sizes& dims, const Axes& layout);
  Tensor add_temporary(DType dtype, const Sizes& dims) {
    return add_dense({Space::arena}, dtype, dims);
  }
  Tensor add_constant(DType dtype, const Sizes& dims, std::span<const std::byte> elements);
  Tensor add_weights(DType dtype, const Sizes& dims, std::function<void(std::byte*)> fill);

  // Has f32 weights read through the texture cache, if the machine has one that they fit. All loads
  // from them then have to suit `Memory::Kind::image`.
  void prefer_image(const Tensor& tensor);

  // The tensor's first element, if its contents and its shape are known now; otherwise null.
  const std::byte* constant_data(const Tensor& tensor) const;

  // Names the model's nodes for the launches that follow.
  void set_sources(std::string sources) { sources_ = std::move(sources); }
  // The launches that follow have no tasks if this turns out to be 0.
  void set_result_count(const Size& count) { result_count_ = count; }
  // Equal kernels are kept once.
  void add_launch(Kernel kernel, Launch launch);

  // Gives each used buffer its place. Temporaries whose lives do not overlap share memory.
  void plan_memory();

  const std::vector<Buffer>& buffers() const { return buffers_; }
  const std::vector<const Kernel*>& kernels() const { return kernels_; }
  const std::vector<Launch>& launches() const { return launches_; }
  const Size& arena_bytes() const { return arena_bytes_; }
  Size scratch_bytes() const;  // The most that a task needs.
  int64_t weight_bytes() const { return weight_bytes_; }

 private:
  Tensor add_dense(Buffer buffer, DType dtype, const Sizes& dims);

  Machine machine_;
  bool may_approximate_;
  Tasks* tasks_ = nullptr;
  std::string sources_;
  Size result_count_ = 1;
  std::vector<Buffer> buffers_;
  std::map<Kernel, int32_t> kernel_numbers_;
  std::vector<const Kernel*> kernels_;
  std::vector<Launch> launches_;
  Size arena_bytes_ = 0;
  int64_t weight_bytes_ = 0;
};

}  // namespace graft::kernelgen
