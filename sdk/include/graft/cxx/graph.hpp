// Reading and editing a graph. Failures are thrown as graft::Error.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graft/cxx/node.hpp"

namespace graft {

// The nodes that a graph had when it was asked. Iteration skips those removed since.
class NodeRange {
 public:
  class Iterator {
   public:
    Iterator(const Node* at, const Node* end) : at_(at), end_(end) { skip_removed(); }
    Node operator*() const { return *at_; }
    Iterator& operator++() {
      ++at_;
      skip_removed();
      return *this;
    }
    bool operator==(const Iterator&) const = default;

   private:
    void skip_removed() {
      while (at_ != end_ && at_->is_removed()) ++at_;
    }
    const Node* at_;
    const Node* end_;
  };

  explicit NodeRange(std::vector<Node> nodes) : nodes_(std::move(nodes)) {}
  Iterator begin() const { return {nodes_.data(), nodes_.data() + nodes_.size()}; }
  Iterator end() const { return {nodes_.data() + nodes_.size(), nodes_.data() + nodes_.size()}; }
  NodeRange reversed() const { return NodeRange({nodes_.rbegin(), nodes_.rend()}); }

 private:
  std::vector<Node> nodes_;
};

class Graph {
 public:
  // The host refuses edits to a graph that it lent as const, so the cast is safe.
  Graph(const graft_graph_api* api, const graft_graph* handle)
      : ref_{api, const_cast<graft_graph*>(handle)} {}
  Graph(const graft_call* call, const graft_graph* handle)
      : Graph(graft_graph_api_of(call), handle) {}

  // Each node comes after those that it reads from. With `op`, only nodes of that op.
  NodeRange nodes(std::string_view op = {}) const {
    const graft_node* ids = nullptr;
    uint64_t count = 0;
    ref_.check(ref_.api->nodes(ref_.handle, &ids, &count));
    std::vector<Node> found = detail::wrap<Node>(ref_, ids, count);
    if (!op.empty()) std::erase_if(found, [&](Node node) { return !node.is(op); });
    return NodeRange(std::move(found));
  }
  std::vector<Value> inputs() const { return list(ref_.api->inputs); }
  std::vector<Value> outputs() const { return list(ref_.api->outputs); }

  Shape symbols() const {
    const graft_extent* handles = nullptr;
    uint64_t count = 0;
    ref_.check(ref_.api->symbols(ref_.handle, &handles, &count));
    return detail::wrap<Extent>(ref_, handles, count);
  }

  std::string to_text(uint64_t element_limit = UINT64_MAX) const {
    std::string text;
    ref_.check(ref_.api->print(ref_.handle, element_limit, writer_to(text)));
    return text;
  }

  bool has_op(std::string_view op) const { return ref_.api->has_op(ref_.handle, borrow(op)) != 0; }

  // Inputs that are false are left out, which suits optional ones such as a bias.
  Node add_node(std::string_view op, const std::vector<Value>& inputs,
                const Attributes& attributes = {}) {
    std::vector<graft_value> ids = detail::ids_of(inputs);
    while (!ids.empty() && ids.back() == GRAFT_NONE) ids.pop_back();
    std::vector<graft_attribute> named;
    named.reserve(attributes.size());
    for (const Attribute& attribute : attributes) named.push_back(attribute.to_c());
    const graft_node_spec spec{sizeof spec,  borrow(op),   ids.data(),     ids.size(),
                               named.data(), named.size(), borrow(source_)};
    graft_node node = GRAFT_NONE;
    ref_.check(ref_.api->add_node(ref_.handle, &spec, &node));
    return {ref_, node};
  }

  // Adds a node and returns its first output.
  Value add(std::string_view op, const std::vector<Value>& inputs,
            const Attributes& attributes = {}) {
    return add_node(op, inputs, attributes).output();
  }

  // Adds a constant, whose memory `fill(std::span<std::byte>)` writes in place.
  template <class Fill>
  Value build_constant(DType dtype, const Dims& dims, const Fill& fill) {
    for (const int64_t extent : dims) static_cast<void>(Extent(extent));  // Refuses negative ones.
    graft_value id = GRAFT_NONE;
    void* elements = nullptr;
    const graft_type type{to_c(dtype), static_cast<uint32_t>(dims.size()), dims.data()};
    ref_.check(ref_.api->add_constant(ref_.handle, type, &id, &elements));
    fill(std::span(static_cast<std::byte*>(elements),
                   static_cast<size_t>(element_count(dims) * byte_width(dtype))));
    return {ref_, id};
  }

  // Adds a constant from numbers, which are converted to `dtype`.
  template <class Number>
  Value constant(DType dtype, const Dims& dims, const std::vector<Number>& numbers) {
    return build_constant(dtype, dims, [&](std::span<std::byte> bytes) {
      if (numbers.size() * byte_width(dtype) != bytes.size())
        throw invalid_input(numbers.size(), " elements do not fill the shape ", dims);
      for (size_t i = 0; i < numbers.size(); ++i)
        store_element<Number>(dtype, bytes.data(), static_cast<int64_t>(i), numbers[i]);
    });
  }

  template <class Number>
  Value scalar(DType dtype, Number number) {
    return constant(dtype, {}, std::vector<Number>{number});
  }

  // graph.h states what each of these does.
  void replace(Value old_value, Value new_value) {
    ref_.check(ref_.api->replace(ref_.handle, old_value.id(), new_value.id()));
  }
  void set_input(Node node, uint32_t index, Value value) {
    ref_.check(ref_.api->set_input(ref_.handle, node.id(), index, value.id()));
  }
  void discard(Node node) { ref_.check(ref_.api->discard(ref_.handle, node.id())); }
  void expand(Node node) { ref_.check(ref_.api->expand(ref_.handle, node.id())); }
  void set_metadata(Node node, std::string_view key, std::string_view text) {
    ref_.check(ref_.api->set_metadata(ref_.handle, node.id(), borrow(key), borrow(text)));
  }
  Value evaluate(Value value) {
    graft_value constant = GRAFT_NONE;
    ref_.check(ref_.api->evaluate(ref_.handle, value.id(), &constant));
    return {ref_, constant};
  }
  Extent symbol(std::string_view name, int64_t min, int64_t max) {
    graft_extent extent = 0;
    ref_.check(ref_.api->add_symbol(ref_.handle, borrow(name), min, max, &extent));
    return {ref_, extent};
  }

  void require(Extent left, graft_relation relation, Extent right, std::string_view reason) {
    ref_.check(
        ref_.api->require(ref_.handle, relation, left.handle(), right.handle(), borrow(reason)));
  }

  Extent measure(Value value, std::string_view stem, Bounds bounds) {
    graft_extent extent = 0;
    ref_.check(
        ref_.api->measure(ref_.handle, value.id(), borrow(stem), bounds.min, bounds.max, &extent));
    return {ref_, extent};
  }

  // For importers: the name in the model of all nodes added from now on.
  void set_source(std::string name) { source_ = std::move(name); }

  const std::string& source() const { return source_; }

  detail::GraphRef ref() const { return ref_; }

 private:
  std::vector<Value> list(const graft_value* (*getter)(const graft_graph*, uint64_t*)) const {
    uint64_t count = 0;
    const graft_value* ids = getter(ref_.handle, &count);
    return detail::wrap<Value>(ref_, ids, count);
  }

  detail::GraphRef ref_;
  std::string source_;
};

}  // namespace graft
