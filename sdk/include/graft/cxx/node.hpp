// Values and nodes: cheap handles into a graph, valid for the call that lent it.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graft/cxx/attribute.hpp"

namespace graft {

class Node;

// A tensor: a graph input, a constant or a node's output. A default-made one is false.
class Value {
 public:
  Value() = default;
  Value(detail::GraphRef graph, graft_value id) : graph_(graph), id_(id) {}

  explicit operator bool() const { return id_ != GRAFT_NONE; }
  bool operator==(const Value& other) const { return id_ == other.id_; }
  graft_value id() const { return id_; }

  DType dtype() const { return static_cast<DType>(info().type.dtype); }
  int64_t rank() const { return info().type.rank; }

  Shape shape() const {
    const graft_type type = info().type;
    return detail::wrap<Extent>(graph_, type.shape, type.rank);
  }

  // A negative axis counts from the end.
  Extent extent(int64_t axis) const {
    const graft_type type = info().type;
    const int64_t index = axis < 0 ? axis + type.rank : axis;
    if (index < 0 || index >= type.rank)
      throw invalid_input("a tensor of rank ", type.rank, " has no axis ", axis);
    return {graph_, type.shape[index]};
  }

  // The static forms. They throw `unsupported` on a symbolic extent.
  int64_t dim(int64_t axis) const { return extent(axis).number(); }
  Dims dims() const { return to_dims(shape()); }
  int64_t element_count() const { return graft::element_count(dims()); }

  std::string name() const { return std::string(view(info().name)); }
  bool is_input() const { return info().is_input != 0; }
  bool is_output() const { return info().is_output != 0; }
  bool is_constant() const { return info().is_constant != 0; }

  // A constant's elements as they are stored.
  std::span<const std::byte> bytes() const {
    const graft_value_info value = info();
    if (!value.is_constant)
      throw internal_error("the elements of a value that is no constant were read");
    return {static_cast<const std::byte*>(value.data.data), value.data.length};
  }
  template <class T>
  std::span<const T> elements() const {
    if (dtype() != dtype_of<T>)
      throw internal_error("a constant of ", dtype(), " was read as ", dtype_of<T>);
    return {reinterpret_cast<const T*>(bytes().data()), bytes().size() / sizeof(T)};
  }

  // A constant's elements, converted as static_cast does.
  template <class Number>
  std::vector<Number> to_vector() const {
    const DType stored = dtype();
    const std::span<const std::byte> data = bytes();
    std::vector<Number> numbers(data.size() / byte_width(stored));
    for (size_t i = 0; i < numbers.size(); ++i)
      numbers[i] = load_element<Number>(stored, data.data(), static_cast<int64_t>(i));
    return numbers;
  }

  // False for inputs and constants.
  Node producer() const;
  bool is_produced_by(std::string_view op) const;

  // A node is listed once for each time it reads the value.
  std::vector<Node> users() const;
  bool is_used() const { return info().user_count > 0 || is_output(); }
  // The reader of a value that is read exactly once and is no graph output; otherwise false.
  Node sole_user() const;

 private:
  graft_value_info info() const {
    if (!*this)
      throw internal_error("an empty value was used, such as an input that the node does not have");
    return graph_.describe(graph_.api->describe_value, id_);
  }

  detail::GraphRef graph_;
  graft_value id_ = GRAFT_NONE;
};

// One application of an op. A default-made one is false.
class Node : public detail::AttributeGetters<Node> {
 public:
  Node() = default;
  Node(detail::GraphRef graph, graft_node id) : graph_(graph), id_(id) {}

  explicit operator bool() const { return id_ != GRAFT_NONE; }
  bool operator==(const Node& other) const { return id_ == other.id_; }
  graft_node id() const { return id_; }

  std::string op() const { return std::string(view(info().op)); }
  // False for an empty node, so that `value.sole_user().is("relu")` needs no other check.
  bool is(std::string_view op) const { return *this && view(info().op) == op; }
  bool is_composite() const { return info().is_composite != 0; }
  bool is_removed() const { return info().is_removed != 0; }

  size_t input_count() const { return info().input_count; }
  // False for an optional input that is left out.
  Value input(size_t index) const {
    const graft_node_info node = info();
    return index < node.input_count ? Value(graph_, node.inputs[index]) : Value();
  }
  Value output(size_t index = 0) const {
    const graft_node_info node = info();
    return index < node.output_count ? Value(graph_, node.outputs[index]) : Value();
  }
  std::vector<Value> inputs() const {
    const graft_node_info node = info();
    return detail::wrap<Value>(graph_, node.inputs, node.input_count);
  }
  std::vector<Value> outputs() const {
    const graft_node_info node = info();
    return detail::wrap<Value>(graph_, node.outputs, node.output_count);
  }

  Shape get_extents(std::string_view name) const {
    const auto extents = find<graft_extent>(name, GRAFT_ATTRIBUTE_EXTENTS);
    return detail::wrap<Extent>(graph_, extents.data(), extents.size());
  }
  // The static form of `get_extents`.
  Dims get_dims(std::string_view name) const { return to_dims(get_extents(name)); }

  // All attributes, with those in `changes` taking the place of their namesakes.
  Attributes attributes(const Attributes& changes = {}) const {
    const graft_node_info node = info();
    Attributes all = changes;
    for (const graft_attribute& own : std::span(node.attributes, node.attribute_count)) {
      const auto replaces = [&](const Attribute& change) {
        return change.name() == view(own.name);
      };
      if (std::none_of(changes.begin(), changes.end(), replaces)) all.emplace_back(own);
    }
    return all;
  }

  // The names of the model's nodes that this one stands for.
  std::vector<std::string> sources() const {
    const graft_node_info node = info();
    std::vector<std::string> names;
    for (const graft_str name : std::span(node.sources, node.source_count))
      names.emplace_back(view(name));
    return names;
  }

  std::string metadata(std::string_view key) const {
    return std::string(view(graph_.api->get_metadata(graph_.handle, id_, borrow(key))));
  }

 private:
  friend AttributeGetters;
  graft_node_info info() const {
    if (!*this)
      throw internal_error(
          "an empty node was used, such as the producer of an input or a constant");
    return graph_.describe(graph_.api->describe_node, id_);
  }

  detail::GraphRef graph_;
  graft_node id_ = GRAFT_NONE;
};

namespace detail {

template <class Handle>
std::vector<uint32_t> ids_of(const std::vector<Handle>& handles) {
  std::vector<uint32_t> ids;
  ids.reserve(handles.size());
  for (const Handle handle : handles) ids.push_back(handle.id());
  return ids;
}

}  // namespace detail

inline Node Value::producer() const { return {graph_, info().producer}; }
inline bool Value::is_produced_by(std::string_view op) const { return producer().is(op); }

inline std::vector<Node> Value::users() const {
  const graft_value_info value = info();
  return detail::wrap<Node>(graph_, value.users, value.user_count);
}

inline Node Value::sole_user() const {
  const graft_value_info value = info();
  return value.user_count == 1 && !value.is_output ? Node(graph_, value.users[0]) : Node();
}

}  // namespace graft

template <>
struct std::hash<graft::Value> {
  size_t operator()(const graft::Value& value) const noexcept { return value.id(); }
};

template <>
struct std::hash<graft::Node> {
  size_t operator()(const graft::Node& node) const noexcept { return node.id(); }
};
