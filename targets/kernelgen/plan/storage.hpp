// Where each of a partition's values lies.
#pragma once

#include <unordered_map>

#include "kernelgen/fusion/grouping.hpp"
#include "kernelgen/plan/plan.hpp"

namespace graft::kernelgen {

class Storage {
 public:
  Storage(const Graph& partition, Plan& plan);

  bool has(Value value) const { return tensors_.contains(value); }
  Tensor of(Value value);
  std::optional<Tensor> of_optional(Value value) {
    return value ? std::optional(of(value)) : std::nullopt;
  }
  void set(Value value, const Tensor& tensor) { tensors_[value] = tensor; }

  // Finds room for a value that is about to be computed, with `layout`'s innermost axis contiguous.
  // If it can, that is where the value has to end up anyway: in an output, or in a concat's result.
  Tensor allocate(Value value, const Axes& layout) { return allocate(value, layout, 0); }

  // [images, channels, parts]: sums that add up to each channel's total of an image. The kernel
  // that computes the image leaves them.
  Tensor allocate_sums(Value image, const Size& parts);
  std::optional<Tensor> sums_of(Value image) const;

  // Copies the outputs that were not computed in place.
  void finish_outputs();

 private:
  Tensor allocate(Value value, const Axes& layout, int nesting);
  Tensor add_temporary(Value value, const Axes& layout);

  Plan& plan_;
  std::unordered_map<Value, Tensor> tensors_;
  std::unordered_map<Value, Tensor> sums_;
  std::vector<std::pair<Value, Tensor>> outputs_;
  std::unordered_map<Value, size_t> output_numbers_;
};

// The part of a concat's result `whole` that each of its inputs fills.
std::vector<Tensor> concat_parts(Node concat, const Tensor& whole);

// Whether two tensors of one shape are the same memory.
bool is_same_view(const Tensor& a, const Tensor& b);

}  // namespace graft::kernelgen
