// The bundled library on one device: its kernels, and operators as lists of commands.
#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "clml/api/operators.h"
#include "opencl/api/opencl.hpp"

namespace graft::clml {

// What kernels are shaped for.
struct Tiles {
  bool suit_cpu;  // A few work-items have many tasks each, and caches of their own.
  int64_t lanes;
  int64_t registers;  // For vectors.
  int64_t threads;    // That fill the device.
  int64_t local_floats;
};

// Where a tensor starts. That is known only when the operator is enqueued.
struct Start {
  enum class In : uint8_t { input, output, scratch };

  In in = In::output;
  size_t input = 0;
  int64_t offset = 0;  // In elements.

  graft_clml_buffer among(const graft_clml_operands& operands) const;
};

struct LocalMemory {
  size_t bytes;
};

// A kernel's argument. A start stands for two: its buffer, and its offset.
class Argument {
 public:
  Argument(Start start) : start_(start) {}
  Argument(LocalMemory memory) : size_(memory.bytes), is_local_(true) {}
  Argument(int64_t number) { hold(static_cast<cl_int>(number)); }
  Argument(float number) { hold(number); }
  Argument(cl_mem buffer) { hold(buffer); }
  Argument(cl_float2 numbers) { hold(numbers); }
  Argument(cl_int2 numbers) { hold(numbers); }
  Argument(cl_int4 numbers) { hold(numbers); }

  const std::optional<Start>& start() const { return start_; }
  void pass(cl_kernel kernel, cl_uint index) const;

 private:
  template <class T>
  void hold(const T& value) {
    size_ = sizeof(T);  // NOLINT(bugprone-sizeof-expression): a buffer is passed as its handle.
    std::memcpy(bytes_.data(), &value, size_);
  }

  std::optional<Start> start_;
  alignas(cl_int4) std::array<std::byte, sizeof(cl_int4)> bytes_{};
  size_t size_ = 0;
  bool is_local_ = false;
};

using Arguments = std::vector<Argument>;
using Command = std::function<void(const graft_clml_operands&)>;

// A kernel of a file in kernels/, and the macros that it is built with.
struct Kernel {
  std::string file;
  std::map<std::string, int64_t> macros;
  std::string name = file;
  std::string helpers;  // Another file, which comes before it.
};

struct ReadyOperator {
  std::vector<Command> commands;
  std::vector<opencl::OwnedMemory> constants;
  uint64_t scratch_bytes = 0;
};

// A matrix whose rows are contiguous.
struct Matrix {
  Start start;
  int64_t pitch;
};

class Instance {
 public:
  Instance(const graft_opencl_queue* queue, const Context& context);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  const opencl::Queue& queue() const { return queue_; }
  const Tiles& tiles() const { return tiles_; }

  // Runs a kernel's tasks on at most so many work-items, or on as many as suit the device. The
  // first use of a file with those macros builds it.
  Command launch(const Kernel& kernel, int64_t tasks, Arguments arguments, const Context& context,
                 std::optional<int64_t> most_items = {});

  // Whether it has added CLBlast's y = x w, or with `adds` y += x w. It does not if it prefers its
  // own, or if CLBlast's copies of the operands, which share a buffer, are too large for the
  // device. `prepare` adds what has to come first, and returns the weights.
  bool add_clblast(ReadyOperator& op, const std::array<size_t, 3>& rows_depth_columns, Matrix x,
                   const std::function<cl_mem()>& prepare, Matrix y, bool adds);

 private:
  cl_program program_for(const Kernel& kernel, const Context& context);

  opencl::Queue queue_;
  Tiles tiles_;
  bool prefers_clblast_;
  bool has_used_clblast_ = false;
  std::map<std::string, opencl::OwnedProgram> programs_;
};

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

}  // namespace graft::clml
