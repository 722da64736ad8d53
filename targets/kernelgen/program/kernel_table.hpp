// The kernels of a module. Those that are equal, or differ only in some data, are kept once.
#pragma once

#include <map>

#include "kernelgen/ir/kernel.hpp"
#include "kernelgen/ir/size.hpp"

namespace graft::kernelgen {

class KernelTable {
 public:
  // The bits of a kernel's constants that are data, in order.
  using Data = std::vector<int64_t>;

  // Returns the kernel's number, and moves its data out.
  int32_t add(Kernel kernel, Data& data);

  // Data on which all uses of a kernel agree become constants again. The others it takes as further
  // sizes, which `sizes_for` gives.
  std::vector<Kernel> finish() const;
  Sizes sizes_for(int32_t kernel, const Data& data) const;

 private:
  struct Entry {
    const Kernel* blank;
    Data first;
    std::vector<DType> dtypes;
    std::vector<bool> varies;
  };

  static Kernel fill_in(const Entry& entry);

  std::map<Kernel, int32_t> numbers_;
  std::vector<Entry> entries_;
};

}  // namespace graft::kernelgen
