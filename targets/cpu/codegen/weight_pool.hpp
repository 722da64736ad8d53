// The weights of the code for several processors. What they pack alike is there once.
#pragma once

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "kernelgen/module.hpp"

namespace graft::cpu {

// Where each weight of a module lies in the pool, by its place in the module.
using WeightPlaces = std::map<int64_t, int64_t>;

class WeightPool {
 public:
  // `packed` are the module's weights.
  WeightPlaces add(const kernelgen::Module& module, std::span<const std::byte> packed);
  const std::string& bytes() const { return bytes_; }

 private:
  int64_t place_of(std::string_view weight);

  std::string bytes_;
  std::unordered_multimap<size_t, size_t> places_;  // By the hash of what lies there.
};

}  // namespace graft::cpu
