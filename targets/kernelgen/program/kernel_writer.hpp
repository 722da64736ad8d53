// A builder whose kernel works on a program's tensors, and is launched in that program.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "kernelgen/ir/builder.hpp"
#include "kernelgen/program/program.hpp"

namespace graft::kernelgen {

class KernelWriter : public Builder {
 public:
  explicit KernelWriter(Program& program) : program_(program) {}

  const Machine& machine() const { return program_.machine(); }
  bool may_approximate() const { return program_.may_approximate(); }

  // The tensor's first element. Its offset goes into the launch, so that more kernels are equal.
  Pointer pointer(const Tensor& tensor);

  // Splits `items` of about `item_cost` vector operations each into tasks, and runs `body` for each
  // item. Call it once.
  void parallel(int64_t items, int64_t item_cost, const LoopBody& body);

  // A loop whose rounds are dealt out among the task's workers.
  void shared_loop(int64_t count, const LoopBody& body);

  // A shared loop over `extent` elements in vectors of at most `lanes`. The last may overlap the
  // one before.
  void vector_loop(int64_t extent, int64_t lanes,
                   const std::function<void(const Expr& first, int64_t lanes)>& body);

  void launch(std::string name, int64_t flops = 0);

 private:
  Program& program_;
  Launch launch_;
  std::map<std::tuple<BufferId, int64_t, DType>, Pointer> pointers_;
};

// "1x3x224x224", for kernels' names.
std::string shape_name(const Dims& dims);

}  // namespace graft::kernelgen
