// A partition as the library's operators see it. The codegen stores it as JSON for the runtime.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graft/cxx/dtype.hpp"

namespace graft::clml {

inline constexpr uint64_t kPayloadVersion = 1;
inline constexpr std::string_view kNetworkSection = "network";
inline constexpr std::string_view kConstantsSection = "constants";

// An index into Network::tensors.
using TensorId = size_t;
using Numbers = std::vector<double>;

struct Tensor {
  Dims shape;
  std::optional<uint64_t> offset;  // For a constant: where it starts in the section of constants.

  uint64_t byte_size() const { return element_count(shape) * sizeof(float); }
};

struct Operator {
  std::string type;
  std::vector<TensorId> inputs;
  TensorId output = 0;
  std::map<std::string, Numbers> attributes;
  std::map<std::string, TensorId> parameters;
  std::string sources;  // The model's nodes that it computes.
  // Only at load: the convolution that it has taken in, whose inputs stand as its own.
  std::shared_ptr<const Operator> producer;
};

struct Network {
  std::vector<Tensor> tensors;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<Operator> operators;  // In the order that they run.
};

// One line for each tensor and operator.
std::string to_json(const Network& network);

// Throws `invalid_input` on a network that is damaged or reaches past its constants.
Network parse_network(std::string_view json, uint64_t constant_bytes);

}  // namespace graft::clml
