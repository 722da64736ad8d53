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

  // Covers vector `number` of the `ceil_div(extent, lanes)` along a line. The last one is masked if
  // the extent is open. Otherwise it overlaps the one before, or is shorter if stores are
  // exclusive.
  void vector_at(const Expr& number, const Size& extent, int64_t lanes, const VectorBody& body);
  // A shared loop over all of them.
  void vector_loop(const Size& extent, int64_t lanes, const VectorBody& body);
  // A vector of `lanes`: the `count` lanes that `term` gives, which are fewer, and then `fill`.
  Expr partial_vector(const Size& count, Type type, const Expr& fill,
                      const std::function<Expr(int64_t lanes)>& term);

  // How many cells of a tile, from its cell `i` on, are for another task to store. Below 1, none.
  Expr foreign_cells(const Span& tile, const Expr& i = 0) const;
  Expr owns(const Span& tile, const Expr& i) const { return foreign_cells(tile, i) <= 0; }
  // Leaves out so many of the leading lanes.
  void store_own(const Pointer& to, const Expr& value, const Expr& foreign, const Size& stride = 1);

  // The launch is needless where an input and an output of the partition are one memory.
  void skip_if_tied(const Tensor& input, const Tensor& output) {
    for (const Tensor* port : {&input, &output})
      launch_.tie.push_back(program_.buffers()[port->buffer].place.number());
  }

  // The flops are products of `factors`.
  void launch(std::string name, const Size& flops = 0, DType factors = DType::f32);

 private:
  void cover_vector(const Expr& number, const Size& extent, int64_t lanes, bool may_overlap,
                    const VectorBody& body);

  Program& program_;
  Launch launch_;
  std::vector<Pointer> pointers_;  // One for each argument.
};

}  // namespace graft::kernelgen
