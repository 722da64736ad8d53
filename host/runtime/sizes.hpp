// The values of a program's symbols in one run, and the shapes that follow from them.
#pragma once

#include <span>

#include "artifact/program.hpp"

namespace graft::host {

// A run learns its symbols' values at the start, when a partition's results have their shapes, and
// when they have been written.
using Moment = size_t;
inline constexpr Moment kStart = 0;
inline Moment when_shaped(size_t partition) { return (2 * partition) + 1; }
inline Moment when_written(size_t partition) { return (2 * partition) + 2; }

// What can be worked out at one moment and no sooner, as indices into the program's lists.
struct Agendum {
  std::vector<size_t> symbols;
  std::vector<size_t> formulas;
  std::vector<size_t> conditions;
  std::vector<TensorId> tensors;  // Only those that are open.
  std::vector<size_t> outputs;
};

// By moment. Throws `invalid_input` if a partition would need a size before it is known.
std::vector<Agendum> draw_up_agenda(const Program& program);

// Nothing here allocates, unless it throws.
class Sizes {
 public:
  explicit Sizes(const Program& program);

  // Throws `invalid_input` outside the symbol's range.
  void bind(size_t symbol, int64_t value);
  void draw(size_t symbol);
  // Follows the binding of the agendum's symbols. The second throws if a condition does not hold.
  void compute(const Agendum& agendum);
  void settle(const Agendum& agendum);

  int64_t value(int64_t reference) const { return value_of(reference, values_); }
  const Dims& dims(TensorId tensor) const { return dims_[tensor]; }
  size_t byte_count(TensorId tensor) const { return byte_counts_[tensor]; }

  // Throws `invalid_input` unless the port's tensor has that shape, which is of its rank.
  void check_shape(const Port& port, std::string_view role, const int64_t* shape) const;

 private:
  std::string origin_of(const Symbol& symbol) const;
  std::string describe_symbols(std::vector<int64_t> references) const;

  const Program& program_;
  std::vector<int64_t> values_;
  std::vector<Dims> dims_;
  std::vector<size_t> byte_counts_;
};

}  // namespace graft::host
