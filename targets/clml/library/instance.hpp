// The bundled library on one device: its kernels, and operators as lists of commands.
#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <map>

#include "clml/api/operators.h"
#include "opencl/api/opencl.hpp"

namespace graft::clml {

// The sizes that kernels.cl is built with, and the most work-items in a group.
struct Tiles {
  int64_t lanes;
  int64_t rows;
  int64_t band;
  int64_t chunk;
  int64_t group;
};

// A tensor that is known only when the operator is enqueued.
enum class Operand { first_input, second_input, output, scratch };

// A kernel's argument. An operand stands for two: its buffer, and its offset.
class Argument {
 public:
  Argument(Operand operand) : operand_(operand) {}
  Argument(int64_t number) { hold(static_cast<cl_int>(number)); }
  Argument(float number) { hold(number); }
  Argument(cl_mem buffer) { hold(buffer); }
  Argument(cl_int2 numbers) { hold(numbers); }
  Argument(cl_int4 numbers) { hold(numbers); }

  void pass(cl_kernel kernel, cl_uint& index, const graft_clml_operands& operands) const;

 private:
  template <class T>
  void hold(const T& value) {
    size_ = sizeof(T);  // NOLINT(bugprone-sizeof-expression): a buffer is passed as its handle.
    std::memcpy(bytes_.data(), &value, size_);
  }

  std::optional<Operand> operand_;
  alignas(cl_int4) std::array<std::byte, sizeof(cl_int4)> bytes_{};
  size_t size_ = 0;
};

using Arguments = std::vector<Argument>;
using Command = std::function<void(const graft_clml_operands&)>;

struct ReadyOperator {
  std::vector<Command> commands;
  std::vector<opencl::OwnedMemory> constants;
  uint64_t scratch_bytes = 0;
};

class Instance {
 public:
  Instance(const graft_opencl_queue* queue, const Context& context);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  const opencl::Queue& queue() const { return queue_; }
  const Tiles& tiles() const { return tiles_; }
  // Not if its copies of the operands, which share a buffer, are too large for the device.
  bool prefers_clblast(size_t rows, size_t depth, size_t columns);

  // Runs a kernel's tasks. The first of these builds the program.
  Command launch(const std::string& kernel, int64_t tasks, Arguments arguments,
                 const Context& context);

  // The first input, [rows, depth], by `weights`, [depth, columns], in CLBlast.
  void add_product(ReadyOperator& op, size_t rows, size_t depth, size_t columns, cl_mem weights);

 private:
  opencl::Queue queue_;
  Tiles tiles_;
  bool prefers_clblast_;
  bool has_used_clblast_ = false;
  opencl::OwnedProgram program_;
  std::map<std::string, opencl::OwnedKernel> kernels_;
};

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace graft::clml
