// Graphs with seeded weights, and what the backends make of them.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "support/run.hpp"
#include "support/samples.hpp"

namespace graft::test {

// Each line that reads `weights %name: 8 3 3 3` becomes an f32 constant of that shape, scaled so
// that a product with it stays near 1.
inline std::string with_weights(std::string text) {
  constexpr std::string_view kKeyword = "weights %";
  Random random(7);
  for (size_t at = 0; (at = text.find(kKeyword, at)) != std::string::npos;) {
    const size_t colon = text.find(':', at);
    const size_t end = text.find('\n', at);
    Dims dims;
    for (size_t next = colon + 1, used = 0; next < end; next += used)
      dims.push_back(std::stoll(text.substr(next, end - next), &used));
    const double bound = 2 * std::sqrt(static_cast<double>(dims[0]) / element_count(dims));
    const Tensor weights = random.tensor(DType::f32, dims, -bound, bound);
    const std::string name = text.substr(at + kKeyword.size(), colon - at - kKeyword.size());
    text.replace(
        at, end - at,
        concat("const %", name, ": ", weights.type_text(), " = ", weights.elements_text()));
  }
  return "graft 1\n" + text + "\n";
}

inline Settings on_cpu(int lanes, int threads = 1, int opt_level = 3) {
  return {.target = "cpu",
          .opt_level = opt_level,
          .config = {{"cpu.lanes", concat(lanes)}, {"threads", concat(threads)}}};
}

inline Settings on_opencl(const std::string& family,
                          std::map<std::string, std::string> config = {}) {
  config["opencl.family"] = family;
  return {.target = "opencl", .opt_level = 3, .config = std::move(config)};
}

struct Profiled {
  Tensors outputs;
  std::vector<std::string> kernels;
};

inline Profiled run_profiled(const embed::Model& model, const Tensors& inputs) {
  Profiled result;
  const auto note = [&](std::string_view, const graft_kernel_event& event) {
    result.kernels.emplace_back(view(event.name));
  };
  result.outputs = run_model(model, inputs, {.on_kernel = note});
  return result;
}

}  // namespace graft::test
