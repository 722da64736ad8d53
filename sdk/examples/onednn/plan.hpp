// A payload as oneDNN's primitives, and the memory that they work on.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "graft/runtime.hpp"

namespace onednn {

// Between layers, a tensor stays in the layout that oneDNN chose.
struct Operand {
  enum class Place { input, output, buffer, constant };
  Place place;
  size_t index;
  dnnl::memory::desc layout;
};

struct Step {
  dnnl::primitive primitive;
  std::string name;
  std::vector<std::pair<int, Operand>> operands;  // By DNNL_ARG_*.

  // oneDNN's maximum loses NaN, which the op set passes on. So the runtime clips a result itself,
  // and mends that of a max pool.
  std::optional<std::pair<float, float>> clip;
  bool is_max_pool = false;
};

struct Plan {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  std::vector<Step> steps;
  std::vector<dnnl::memory> constants;
  std::vector<size_t> buffer_sizes;  // Each run has buffers of its own.
};

Plan make_plan(const graft::Payload& payload);

}  // namespace onednn
