#include "clml/runtime/fusion.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "clml/loader.hpp"

namespace graft::clml {
namespace {

constexpr std::string_view kLayers = "conv2d depthwise_conv2d conv2d_transpose dense";
constexpr std::string_view kWindows = "depthwise_conv2d max_pool2d average_pool2d";
constexpr std::string_view kBinaries = "add subtract multiply divide minimum maximum";
constexpr std::string_view kActivationTypes =
    "relu clip sigmoid silu hard_sigmoid hard_swish gelu gelu_tanh tanh";

bool has_activation(const Operator& op) {
  return std::ranges::any_of(op.attributes, [](const auto& attribute) {
    return attribute.first == "clamp" || lists_type(kActivationTypes, attribute.first);
  });
}

// Goes through the operators in order. One that takes in another stands in the place of the later.
class Fuser {
 public:
  Fuser(Network& network, std::string_view operator_types, uint64_t largest_buffer)
      : network_(network),
        operator_types_(operator_types),
        largest_buffer_(largest_buffer),
        readers_(network.tensors.size()),
        producers_(network.tensors.size()) {
    for (const TensorId id : network.outputs) ++readers_[id];
    for (const Operator& op : network.operators) {
      for (const TensorId id : op.inputs) ++readers_[id];
    }
    for (Operator& op : network.operators) {
      if (lists_type(kActivationTypes, op.type) && offers("activation")) take_activation(op);
      if (op.type == "add" && offers("residual")) take_residual(op);
      if (op.type == "conv2d" && !op.attributes.contains("residual") && !has_input_scale(op) &&
          offers("input_scale"))
        take_scale(op);
      if (lists_type(kWindows, op.type) && !op.producer && offers("producer")) take_producer(op);
      producers_[op.output] = &op;
    }
    std::erase_if(network.operators, [](const Operator& op) { return op.type.empty(); });
  }

 private:
  bool offers(std::string_view fusion) const {
    return lists_type(operator_types_, concat('+', fusion));
  }
  static bool has_input_scale(const Operator& op) { return op.attributes.contains("input_scale"); }
  const Dims& shape_of(TensorId id) const { return network_.tensors[id].shape; }

  // Null unless the tensor has one reader, and comes from one of those types without an activation.
  Operator* open_producer(TensorId id, std::string_view types) const {
    Operator* op = producers_[id];
    return op && readers_[id] == 1 && lists_type(types, op->type) && !has_activation(*op) ? op
                                                                                          : nullptr;
  }

  static void add_input(Operator& op, const std::string& role, TensorId id) {
    op.attributes[role] = {static_cast<double>(op.inputs.size())};
    op.inputs.push_back(id);
  }

  static std::string joined(const std::string& first, const std::string& second) {
    return concat(first, first.empty() || second.empty() ? "" : ", ", second);
  }

  static void move_to(Operator& earlier, Operator& later) {
    earlier.output = later.output;
    earlier.sources = joined(earlier.sources, later.sources);
    later = std::exchange(earlier, {});
  }

  void take_activation(Operator& activation) const {
    Operator* before = open_producer(activation.inputs[0], concat(kLayers, ' ', kBinaries));
    if (!before) return;
    if (activation.type == "relu") before->attributes["clamp"] = {0, HUGE_VAL};
    before->attributes.merge(activation.attributes);
    move_to(*before, activation);
  }

  void take_residual(Operator& add) const {
    if (has_activation(add) || shape_of(add.inputs.at(0)) != shape_of(add.inputs.at(1))) return;
    // The later layer, whose result is then never stored while the other's is fresh.
    const auto layer_of = [&](size_t side) {
      Operator* layer = open_producer(add.inputs[side], "conv2d dense");
      return layer && !layer->attributes.contains("residual") ? layer : nullptr;
    };
    const size_t side = !layer_of(0) || (layer_of(1) && layer_of(1) > layer_of(0)) ? 1 : 0;
    Operator* layer = layer_of(side);
    if (!layer) return;
    add_input(*layer, "residual", add.inputs[1 - side]);
    move_to(*layer, add);
  }

  // A factor for each image and channel before a pointwise convolution, as in squeeze-and-excite.
  void take_scale(Operator& conv) const {
    Operator* multiply = open_producer(conv.inputs[0], "multiply");
    const Dims& weights = shape_of(conv.parameters.at("weights"));
    if (!multiply || weights.at(2) * weights.at(3) != 1 ||
        conv.attributes["groups"] != Numbers{1} ||
        conv.attributes["pads_before"] != Numbers{0, 0} ||
        conv.attributes["pads_after"] != Numbers{0, 0})
      return;
    const Dims& image = shape_of(conv.inputs[0]);
    const Dims factors{image.at(0), image.at(1), 1, 1};
    const size_t side = shape_of(multiply->inputs.at(0)) == factors ? 0 : 1;
    if (shape_of(multiply->inputs.at(side)) != factors ||
        shape_of(multiply->inputs.at(1 - side)) != image)
      return;
    conv.inputs[0] = multiply->inputs[1 - side];
    add_input(conv, "input_scale", multiply->inputs[side]);
    conv.sources = joined(multiply->sources, conv.sources);
    *multiply = {};
  }

  // The image between them and a padded copy of the input may both need the one scratch buffer.
  void take_producer(Operator& window) const {
    Operator* conv = producers_[window.inputs[0]];
    if (!conv || conv->type != "conv2d" || conv->inputs.size() > 1 || readers_[conv->output] > 1)
      return;
    Dims padded = shape_of(conv->inputs[0]);
    for (const char* side : {"pads_before", "pads_after"}) {
      for (const size_t i : {0, 1})
        padded.at(2 + i) += static_cast<int64_t>(conv->attributes.at(side).at(i));
    }
    if (2 * (element_count(padded) * sizeof(float) + network_.tensors[conv->output].byte_size()) >
        largest_buffer_)
      return;
    window.inputs = conv->inputs;
    window.sources = joined(conv->sources, window.sources);
    window.producer = std::make_shared<const Operator>(std::exchange(*conv, {}));
  }

  Network& network_;
  std::string_view operator_types_;
  uint64_t largest_buffer_;
  std::vector<int64_t> readers_;  // By tensor.
  std::vector<Operator*> producers_;
};

}  // namespace

Network fuse_operators(Network network, std::string_view operator_types, uint64_t largest_buffer) {
  const Fuser fuser(network, operator_types, largest_buffer);
  return network;
}

}  // namespace graft::clml
