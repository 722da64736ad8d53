#include "graph/api.hpp"

#include <new>
#include <utility>

#include "graph/derive.hpp"
#include "graph/expand.hpp"
#include "graph/schema.hpp"
#include "graph/text.hpp"
#include "support/growable.hpp"

namespace graft::host {
namespace {

thread_local std::string last_message;
thread_local graft_code last_code = GRAFT_OK;

template <class T>
const T* lend(const std::vector<T>& elements, uint64_t* count) {
  *count = elements.size();
  return elements.data();
}

graft_str last_error() { return borrow(last_message); }

graft_code nodes(const graft_graph* graph, const graft_node** ids, uint64_t* count) {
  return graph_call([&] { *ids = lend(Graph::of(graph).nodes(), count); });
}

const graft_value* inputs(const graft_graph* graph, uint64_t* count) {
  return lend(Graph::of(graph).inputs(), count);
}

const graft_value* outputs(const graft_graph* graph, uint64_t* count) {
  return lend(Graph::of(graph).outputs(), count);
}

graft_code describe_node(const graft_graph* graph, graft_node id, graft_node_info* info) {
  return graph_call([&] {
    const NodeData& node = Graph::of(graph).node(id);
    if (node.is_removed) return write_growable(info, {.op = borrow(node.op()), .is_removed = 1});
    const auto attributes = node.operation->attributes();
    const auto sources = node.provenance->source_views();
    write_growable(info, {.op = borrow(node.op()),
                          .inputs = node.inputs.data(),
                          .input_count = node.inputs.size(),
                          .outputs = node.outputs.data(),
                          .output_count = node.outputs.size(),
                          .attributes = attributes.data(),
                          .attribute_count = attributes.size(),
                          .sources = sources.data(),
                          .source_count = sources.size(),
                          .is_composite = node.operation->is_composite()});
  });
}

graft_code describe_value(const graft_graph* graph, graft_value id, graft_value_info* info) {
  return graph_call([&] {
    const ValueData& value = Graph::of(graph).value(id);
    const auto bytes = value.constant ? value.constant->bytes() : std::span<const std::byte>();
    write_growable(info, {.type = value.type.to_c(),
                          .name = borrow(value.name),
                          .users = value.users.data(),
                          .user_count = value.users.size(),
                          .data = {bytes.data(), bytes.size()},
                          .producer = value.producer,
                          .is_constant = value.constant.has_value(),
                          .is_input = value.is_input,
                          .is_output = value.is_output()});
  });
}

graft_code describe_extent(const graft_graph* graph, graft_extent extent, graft_extent_info* info) {
  return graph_call([&] { write_growable(info, Graph::of(graph).extents().describe(extent)); });
}

graft_str get_metadata(const graft_graph* graph, graft_node id, graft_str key) {
  graft_str text = borrow("");
  graph_call([&] {
    const Metadata& metadata = Graph::of(graph).node(id).provenance->metadata();
    if (const auto found = metadata.find(view(key)); found != metadata.end())
      text = borrow(found->second);
  });
  return text;
}

graft_code print(const graft_graph* graph, uint64_t element_limit, graft_writer writer) {
  return graph_call([&] { print_graph(Graph::of(graph), element_limit, writer); });
}

int32_t has_op(const graft_graph* graph, graft_str op) {
  return find_schema(Graph::of(graph), view(op)) != nullptr;
}

graft_code add_node(graft_graph* graph, const graft_node_spec* given, graft_node* id) {
  return graph_call([&] {
    const graft_node_spec spec = read_request(given);
    *id = Graph::of(graph).add_node(view(spec.op), {spec.inputs, spec.input_count},
                                    {spec.attributes, spec.attribute_count}, view(spec.source));
  });
}

graft_code add_constant(graft_graph* graph, graft_type given, graft_value* id, void** elements) {
  return graph_call([&] {
    const Type type = Type::from_c(given);
    std::byte* memory = nullptr;
    *id = Graph::of(graph).add_constant(type, Constant::allocate(type.byte_size(), &memory));
    *elements = memory;
  });
}

graft_code replace(graft_graph* graph, graft_value old_value, graft_value new_value) {
  return graph_call([&] { Graph::of(graph).replace(old_value, new_value); });
}

graft_code set_input(graft_graph* graph, graft_node id, uint32_t index, graft_value value) {
  return graph_call([&] { Graph::of(graph).set_input(id, index, value); });
}

graft_code discard(graft_graph* graph, graft_node id) {
  return graph_call([&] { Graph::of(graph).discard(id); });
}

graft_code set_metadata(graft_graph* graph, graft_node id, graft_str key, graft_str text) {
  return graph_call([&] { Graph::of(graph).set_metadata(id, view(key), view(text)); });
}

graft_code expand_node(graft_graph* graph, graft_node id) {
  return graph_call([&] { expand(Graph::of(graph), id); });
}

graft_code evaluate_value(graft_graph* handle, graft_value id, graft_value* constant) {
  return graph_call([&] {
    Graph& graph = Graph::of(handle);
    *constant =
        graph.value(id).constant ? id : graph.add_constant(graph.type(id), evaluate(graph, id));
  });
}

graft_code add_symbol(graft_graph* graph, graft_str name, int64_t min, int64_t max,
                      graft_extent* extent) {
  return graph_call([&] { *extent = Graph::of(graph).add_symbol(view(name), {min, max}); });
}

graft_code combine_extents(const graft_graph* graph, graft_extent_kind kind, graft_extent left,
                           graft_extent right, graft_extent* result) {
  return graph_call([&] { *result = Graph::of(graph).extents().combine(kind, left, right); });
}

graft_code symbols(const graft_graph* graph, const graft_extent** handles, uint64_t* count) {
  return graph_call([&] { *handles = lend(Graph::of(graph).symbols(), count); });
}

graft_code require(graft_graph* graph, graft_relation relation, graft_extent left,
                   graft_extent right, graft_str reason) {
  return graph_call(
      [&] { Graph::of(graph).require({left, relation, right, std::string(view(reason))}); });
}

graft_code measure(graft_graph* handle, graft_value id, graft_str stem, int64_t min, int64_t max,
                   graft_extent* extent) {
  return graph_call([&] {
    Graph& graph = Graph::of(handle);
    const graft_extent symbol = graph.extents().fresh_symbol(view(stem), {min, max});
    graph.measure({symbol, id});
    *extent = symbol;
  });
}

}  // namespace

graft_code record_graph_error() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    last_message = error.what();
    return last_code = error.code();
  } catch (const std::bad_alloc&) {
    last_message = "out of memory";
  } catch (const std::exception& error) {
    last_message = error.what();
  } catch (...) {
    last_message = "an exception of unknown type was thrown";
  }
  return last_code = GRAFT_INTERNAL;
}

graft_code take_graph_error() noexcept { return std::exchange(last_code, GRAFT_OK); }

const graft_graph_api* graph_api() {
  static constexpr graft_graph_api kTable{.size = sizeof(graft_graph_api),
                                          .last_error = last_error,
                                          .nodes = nodes,
                                          .inputs = inputs,
                                          .outputs = outputs,
                                          .describe_node = describe_node,
                                          .describe_value = describe_value,
                                          .describe_extent = describe_extent,
                                          .get_metadata = get_metadata,
                                          .print = print,
                                          .has_op = has_op,
                                          .add_node = add_node,
                                          .add_constant = add_constant,
                                          .replace = replace,
                                          .set_input = set_input,
                                          .discard = discard,
                                          .set_metadata = set_metadata,
                                          .expand = expand_node,
                                          .evaluate = evaluate_value,
                                          .add_symbol = add_symbol,
                                          .combine_extents = combine_extents,
                                          .symbols = symbols,
                                          .require = require,
                                          .measure = measure};
  return &kTable;
}

}  // namespace graft::host
