// What a kernel is given: one step's tensors and attributes.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "graft/cxx/context.hpp"
#include "program.hpp"
#include "tensor.hpp"

namespace graft::reference {

class Call {
 public:
  Call(const Step& step, const std::vector<Tensor>& slots, const Context& context)
      : step_(step), slots_(slots), context_(context) {}

  const std::string& op() const { return step_.op; }
  size_t input_count() const { return step_.inputs.size(); }
  const Tensor& input(size_t index) const { return slots_[step_.inputs.at(index)]; }
  // Allocated and not empty, but not initialised.
  const Tensor& output(size_t index = 0) const { return slots_[step_.outputs.at(index)]; }

  int64_t get_int(std::string_view name) const { return find(name).ints.at(0); }
  const Dims& get_ints(std::string_view name) const { return find(name).ints; }
  double get_float(std::string_view name) const { return find(name).number; }
  const std::string& get_string(std::string_view name) const { return find(name).text; }

  // The numbers 0 to `count - 1`. Kernels loop over these, which makes each of them cancellable.
  class Range {
   public:
    struct Iterator {
      int64_t operator*() const { return index; }
      bool operator!=(const Iterator& end) const { return index < end.index; }
      void operator++() {
        ++index;
        if (++call->iterations_ % kIterationsPerPoll == 0) call->context_.throw_if_cancelled();
      }

      Call* call;
      int64_t index;
    };

    Range(Call* call, int64_t count) : call_(call), count_(count) {}
    Iterator begin() const { return {call_, 0}; }
    Iterator end() const { return {call_, count_}; }

   private:
    Call* call_;
    int64_t count_;
  };
  Range range(int64_t count) { return {this, count}; }

 private:
  static constexpr uint64_t kIterationsPerPoll = 1 << 16;

  const Argument& find(std::string_view name) const {
    for (const Argument& argument : step_.arguments) {
      if (argument.name == name) return argument;
    }
    throw invalid_input("the attribute '", name, "' is missing");
  }

  const Step& step_;
  const std::vector<Tensor>& slots_;
  Context context_;
  uint64_t iterations_ = 0;
};

using Kernel = void (*)(Call&);
using KernelTable = std::unordered_map<std::string_view, Kernel>;

KernelTable composite_kernels();
KernelTable elementwise_kernels();
KernelTable movement_kernels();
KernelTable product_kernels();
KernelTable reduction_kernels();
KernelTable selection_kernels();

// Null for an op outside the op set.
Kernel find_kernel(std::string_view op);

}  // namespace graft::reference
