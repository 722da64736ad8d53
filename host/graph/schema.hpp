// The op set of docs/graph.md: what each op takes, and how its types follow.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graft/cxx/attribute.hpp"
#include "graph/extents.hpp"
#include "graph/operation.hpp"

namespace graft::host {

class Operands;

struct TypeClass {
  std::string_view name;
  bool (*contains)(DType);
};

enum class Default { required, single, per_axis, per_spatial_axis };

struct AttributeSchema {
  std::string_view name;
  graft_attribute_kind kind;
  Default fallback = Default::required;
  int64_t default_int = 0;
  // If there are any, a string is one of these, and defaults to the first.
  std::vector<std::string_view> choices;
  std::optional<Attribute> preset;  // The default, for a plugin's op.
};

struct Schema {
  std::string_view name;
  size_t min_inputs;
  size_t max_inputs;
  TypeClass types;  // Of the first input.
  std::vector<Type> (*infer)(const Operands&);
  std::vector<AttributeSchema> attributes;
  bool is_composite = false;
  // For a plugin's op, in the place of `infer`: given a graph with the inputs alone, adds the nodes
  // and yields the outputs.
  std::function<std::vector<graft_value>(Graph&, const Operation&)> define;

  // Throws `invalid_input` if the op has no attribute of that name.
  size_t attribute_index(std::string_view attribute) const;
};

extern const TypeClass kAll;

std::span<const Schema> all_schemas();
// Among those and the graph's plugin ops. The second throws where the first yields null.
const Schema* find_schema(const Graph& graph, std::string_view op);
const Schema& get_schema(const Graph& graph, std::string_view op);

// Throws if an extent is foreign or sure to be negative, or if the type is past the limits.
void check_type(const Type& type, const ExtentTable& extents);

// The types of a node's outputs. Throws if the inputs or attributes break the op's rules.
std::vector<Type> infer_types(const Operation& operation, std::span<const Type* const> inputs,
                              const Graph& graph);

}  // namespace graft::host
