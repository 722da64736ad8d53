#include "clml/network.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

namespace graft::clml {
namespace {

using Json = nlohmann::ordered_json;

// JSON has no numbers that are not finite, so those are strings.
Json encode(double number) {
  if (!std::isfinite(number)) return concat(number);
  const bool is_integer = number == std::trunc(number) && std::abs(number) < 0x1p53;
  return is_integer ? Json(static_cast<int64_t>(number)) : Json(number);
}

double decode(const Json& number) {
  return number.is_string() ? std::strtod(number.get<std::string>().c_str(), nullptr)
                            : number.get<double>();
}

Json encode(const Tensor& tensor) {
  Json json{{"shape", tensor.shape}};
  if (tensor.offset) json["offset"] = *tensor.offset;
  return json;
}

Json encode(const Operator& op) {
  Json json{{"type", op.type}, {"inputs", op.inputs}, {"output", op.output}};
  for (const auto& [name, numbers] : op.attributes) {
    Json& list = json["attributes"][name] = Json::array();
    for (const double number : numbers) list.push_back(encode(number));
  }
  for (const auto& [name, tensor] : op.parameters) json["parameters"][name] = tensor;
  if (!op.sources.empty()) json["sources"] = op.sources;
  return json;
}

template <class Item>
std::string one_a_line(const std::vector<Item>& items) {
  std::string text = "[";
  for (const Item& item : items) {
    text += &item == items.data() ? "\n    " : ",\n    ";
    text += encode(item).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
  }
  return text + "\n  ]";
}

Operator decode_operator(const Json& json) {
  Operator op{.type = json.at("type"),
              .inputs = json.at("inputs"),
              .output = json.at("output"),
              .sources = json.value("sources", "")};
  const Json attributes = json.value("attributes", Json::object());
  for (const auto& [name, numbers] : attributes.items()) {
    Numbers& decoded = op.attributes[name];
    for (const Json& number : numbers) decoded.push_back(decode(number));
  }
  if (json.contains("parameters")) json["parameters"].get_to(op.parameters);
  return op;
}

void verify(const Network& network, uint64_t constant_bytes) {
  const auto require = [](bool holds, std::string_view fault) {
    if (!holds) throw invalid_input("the clml partition is damaged: ", fault);
  };
  std::vector<bool> is_defined;
  for (const Tensor& tensor : network.tensors) {
    require(!tensor.offset || (*tensor.offset <= constant_bytes &&
                               tensor.byte_size() <= constant_bytes - *tensor.offset),
            "a constant lies outside its section");
    is_defined.push_back(tensor.offset.has_value());
  }
  const auto define = [&](TensorId id) {
    require(id < is_defined.size() && !is_defined[id], "a tensor is unknown or written twice");
    is_defined[id] = true;
  };
  const auto read = [&](TensorId id) {
    require(id < is_defined.size() && is_defined[id], "a tensor is read before it is written");
  };
  std::ranges::for_each(network.inputs, define);
  for (const Operator& op : network.operators) {
    require(!op.inputs.empty(), "an operator has no input");
    std::ranges::for_each(op.inputs, read);
    for (const auto& [name, id] : op.parameters)
      require(id < is_defined.size() && network.tensors[id].offset, "a parameter is no constant");
    define(op.output);
  }
  std::ranges::for_each(network.outputs, read);
}

}  // namespace

std::string to_json(const Network& network) {
  return concat("{\n  \"inputs\": ", network.inputs, ",\n  \"outputs\": ", network.outputs,
                ",\n  \"tensors\": ", one_a_line(network.tensors),
                ",\n  \"operators\": ", one_a_line(network.operators), "\n}\n");
}

Network parse_network(std::string_view json, uint64_t constant_bytes) try {
  const Json document = Json::parse(json);
  Network network{.inputs = document.at("inputs"), .outputs = document.at("outputs")};
  for (const Json& tensor : document.at("tensors")) {
    network.tensors.push_back({tensor.at("shape")});
    if (tensor.contains("offset")) network.tensors.back().offset = tensor["offset"].get<uint64_t>();
  }
  for (const Json& op : document.at("operators")) network.operators.push_back(decode_operator(op));
  verify(network, constant_bytes);
  return network;
} catch (const Json::exception& error) {
  throw invalid_input("the clml partition is damaged: ", error.what());
}

}  // namespace graft::clml
