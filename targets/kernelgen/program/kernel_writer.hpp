// A builder whose kernel works on a program's tensors, and is launched in that program.
#pragma once

#include <string>
#include <vector>

#include "kernelgen/ir/tiling.hpp"
#include "kernelgen/program/program.hpp"

namespace graft::kernelgen {

class KernelWriter : public Builder {
 public:
  using VectorBody = std::function<void(const Expr& first, int64_t lanes)>;

  explicit KernelWriter(Program& program)
      : Builder(program.machine().has_lane_masks), program_(program) {}

  const Machine& machine() const { return program_.machine(); }
  bool may_approximate() const { return program_.may_approximate(); }

  // The tensor's first element. Its offset goes into the launch, so that more kernels are equal.
  Pointer pointer(const Tensor& tensor);

  // Splits `items` of about `item_cost` vector operations each into tasks, and runs `body` for each
  // item. Call it once.
  void parallel(const Size& items, const Size& item_cost, const LoopBody& body);

  // The same for each of the `vectors` of each line. Long lines are cut into equal pieces, so that
  // they spread over the threads.
  void parallel_vectors(const Size& lines, const Size& vectors, const Size& vector_cost,
                        const std::function<void(const Expr& line, const Expr& vector)>& body);

  // A loop whose rounds are dealt out among the task's workers.
  void shared_loop(const Size& count, const LoopBody& body);

  // Covers vector `number` of the `ceil_div(extent, lanes)` along a line. The last one overlaps the
  // one before if the extent is fixed, and is masked if it is open.
  void vector_at(const Expr& number, const Size& extent, int64_t lanes, const VectorBody& body);
  // A shared loop over all of them.
  void vector_loop(const Size& extent, int64_t lanes, const VectorBody& body);
  // A vector of `lanes`: the `count` lanes that `term` gives, which are fewer, and then `fill`.
  Expr partial_vector(const Size& count, Type type, const Expr& fill,
                      const std::function<Expr(int64_t lanes)>& term);

  // The launch is needless where an input and an output of the partition are one memory.
  void skip_if_tied(const Tensor& input, const Tensor& output) {
    for (const Tensor* port : {&input, &output})
      launch_.tie.push_back(program_.buffers()[port->buffer].place.number());
  }

  // The flops are products of `factors`.
  void launch(std::string name, const Size& flops = 0, DType factors = DType::f32);

 private:
  Program& program_;
  Launch launch_;
  std::vector<Pointer> pointers_;  // One for each argument.
};

}  // namespace graft::kernelgen
