#include "graph/schema.hpp"

#include <unordered_map>

#include "graph/expand.hpp"
#include "graph/inference.hpp"
#include "graph/limits.hpp"

namespace graft::host {

constexpr TypeClass kAll{"any type", [](DType) { return true; }};

namespace {

constexpr TypeClass kBool{"bool", [](DType type) { return type == DType::boolean; }};
constexpr TypeClass kNumbers{"numbers", [](DType type) { return type != DType::boolean; }};
constexpr TypeClass kFloats{"floats", is_float};
constexpr TypeClass kBits{"bool or integers", [](DType type) { return !is_float(type); }};
constexpr TypeClass kUnsigned{"unsigned integers", is_unsigned_integer};
constexpr TypeClass kIndices{"i32 or i64",
                             [](DType type) { return type == DType::i32 || type == DType::i64; }};
constexpr TypeClass kFloatsOrI32{"floats or i32",
                                 [](DType type) { return is_float(type) || type == DType::i32; }};
constexpr TypeClass kWide{"floats, or integers of 32 or 64 bits",
                          [](DType type) { return is_float(type) || bit_width(type) >= 32; }};
constexpr TypeClass kQuantized{
    "integers of 8 or 16 bits, or i32",
    [](DType type) { return type == DType::i32 || (is_integer(type) && bit_width(type) <= 16); }};

using Name = std::string_view;

AttributeSchema integer(Name name) { return {name, GRAFT_ATTRIBUTE_INT}; }
AttributeSchema integer(Name name, int64_t fallback) {
  return {name, GRAFT_ATTRIBUTE_INT, Default::single, fallback};
}
AttributeSchema real(Name name) { return {name, GRAFT_ATTRIBUTE_FLOAT}; }
AttributeSchema integers(Name name, Default fallback = Default::required, int64_t each = 0) {
  return {name, GRAFT_ATTRIBUTE_INTS, fallback, each};
}
AttributeSchema extents(Name name) { return {name, GRAFT_ATTRIBUTE_EXTENTS}; }
AttributeSchema one_of(Name name, std::vector<Name> choices, Default fallback = Default::required) {
  return {name, GRAFT_ATTRIBUTE_STRING, fallback, 0, std::move(choices)};
}

AttributeSchema type_name(Name name) {
  std::vector<Name> names;
  names.reserve(kDTypeNames.size());
  for (const auto& [dtype, text] : kDTypeNames) names.push_back(text);
  return one_of(name, std::move(names));
}

std::vector<Schema> core_ops() {
  const auto strides = integers("strides", Default::per_spatial_axis, 1);
  const auto dilations = integers("dilations", Default::per_spatial_axis, 1);
  const auto before = integers("pads_before", Default::per_spatial_axis, 0);
  const auto after = integers("pads_after", Default::per_spatial_axis, 0);
  const auto identity = integer(kIdentity, 0);
  const std::vector convolution{strides, dilations, before, after, integer("groups", 1)};
  // clang-format off
  std::vector<Schema> ops{
      {"not",            1, 1, kBits,    infer::elementwise},
      {"equal",          2, 2, kAll,     infer::comparison},
      {"less",           2, 2, kNumbers, infer::comparison},
      {"less_equal",     2, 2, kNumbers, infer::comparison},
      {"select",         3, 3, kBool,    infer::select},
      {"cast",           1, 1, kAll,     infer::cast, {type_name("to")}},
      {"bitcast",        1, 1, kNumbers, infer::bitcast, {type_name("to")}},
      {"wrap_index",     1, 1, kIndices, infer::wrap_index, {extents("extent")}},

      {"reshape",        1, 1, kAll, infer::reshape, {extents("shape")}},
      {"transpose",      1, 1, kAll, infer::transpose, {integers("perm")}},
      {"broadcast",      1, 1, kAll, infer::broadcast, {extents("shape")}},
      {"slice",          1, 1, kAll, infer::slice,
       {extents("starts"), extents("shape"), integers("steps", Default::per_axis, 1)}},
      {"pad",            2, 2, kAll, infer::pad, {extents("before"), extents("after")}},
      {"concat",  1, SIZE_MAX, kAll, infer::concatenate, {integer("axis")}},
      {"gather",         2, 2, kAll, infer::gather, {integer("axis", 0)}},
      {"scatter",        3, 3, kAll, infer::scatter,
       {one_of("combine", {"replace", "add", "mul", "min", "max"}, Default::single)}},
      {"iota",           0, 0, kAll, infer::iota, {extents("shape")}},

      {"reduce",         1, 1, kNumbers, infer::reduce,
       {one_of("kind", {"sum", "prod", "min", "max", "mean"}), integers("axes")}},
      {"scan",           1, 1, kNumbers, infer::along_axis,
       {one_of("kind", {"sum", "prod"}), integer("axis")}},
      {"top_k",          1, 1, kNumbers, infer::top_k,
       {integer("axis"), integer("k"), integer("largest", 1)}},
      {"sort",           1, 1, kNumbers, infer::sort, {integer("axis"), integer("largest", 1)}},
      {"rank_rows",      1, 1, kAll,     infer::rank_rows},
      {"suppress_boxes", 4, 5, kFloats,  infer::suppress_boxes},

      {"if",      1, SIZE_MAX, kBool,    infer::branch, {extents("shapes"), identity}},
      {"loop",    2, SIZE_MAX, kIndices, infer::loop, {extents("shapes"), identity}},

      {"matmul",         2, 3, kWide,        infer::matmul},
      {"conv",           2, 3, kFloatsOrI32, infer::conv, convolution},
      {"conv_transpose", 2, 3, kFloats,      infer::conv_transpose, convolution},
      {"pool",           1, 1, kNumbers,     infer::pool,
       {one_of("kind", {"max", "sum", "average"}), integers("window"), strides, dilations, before,
        after}},
  };
  // clang-format on
  const auto elementwise = [&](size_t inputs, TypeClass types, std::initializer_list<Name> names) {
    for (const Name name : names) ops.push_back({name, inputs, inputs, types, infer::elementwise});
  };
  elementwise(1, kNumbers, {"neg", "abs"});
  elementwise(1, kFloats, {"exp",  "expm1", "log",   "log1p", "sqrt",  "erf",  "tanh",
                           "sin",  "cos",   "tan",   "asin",  "acos",  "atan", "sinh",
                           "cosh", "asinh", "acosh", "atanh", "floor", "ceil", "round"});
  elementwise(2, kNumbers, {"add", "sub", "mul", "div", "rem", "pow", "min", "max"});
  elementwise(2, kBits, {"and", "or", "xor"});
  elementwise(2, kUnsigned, {"shift_left", "shift_right"});
  return ops;
}

std::vector<Schema> composite_ops() {
  // clang-format off
  return {
      {"extent",       0, 0, kAll, infer::extent, {extents("value")}},
      {"relu",         1, 1, kNumbers, infer::elementwise},
      {"clip",         1, 1, kFloats, infer::elementwise, {real("min"), real("max")}},
      {"leaky_relu",   1, 1, kFloats, infer::elementwise, {real("alpha")}},
      {"sigmoid",      1, 1, kFloats, infer::elementwise},
      {"silu",         1, 1, kFloats, infer::elementwise},
      {"hard_sigmoid", 1, 1, kFloats, infer::elementwise, {real("alpha"), real("beta")}},
      {"hard_swish",   1, 1, kFloats, infer::elementwise},
      {"gelu",         1, 1, kFloats, infer::elementwise,
       {one_of("approximation", {"none", "tanh"}, Default::single)}},
      {"softmax",      1, 1, kFloats, infer::along_axis, {integer("axis")}},
      {"log_softmax",  1, 1, kFloats, infer::along_axis, {integer("axis")}},
      {"batch_norm",   5, 5, kFloats, infer::batch_norm, {integer("axis", 1), real("epsilon")}},
      {"layer_norm",   3, 3, kFloats, infer::normalization, {integer("axis"), real("epsilon")}},
      {"rms_norm",     2, 2, kFloats, infer::normalization, {integer("axis"), real("epsilon")}},
      {"attention",    3, 4, kFloats, infer::attention, {real("scale")}},
      {"quantize",     3, 3, kFloats, infer::quantize},
      {"dequantize",   3, 3, kQuantized, infer::dequantize},
  };
  // clang-format on
}

void check_input_count(const Schema& schema, size_t count) {
  if (count >= schema.min_inputs && count <= schema.max_inputs) return;
  std::string range = concat(schema.min_inputs);
  if (schema.max_inputs == SIZE_MAX) {
    range += " or more";
  } else if (schema.max_inputs > schema.min_inputs) {
    range +=
        concat(schema.max_inputs == schema.min_inputs + 1 ? " or " : " to ", schema.max_inputs);
  }
  throw invalid_input(schema.name, " takes ", range, range == "1" ? " input" : " inputs", ", not ",
                      count);
}

}  // namespace

size_t Schema::attribute_index(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &AttributeSchema::name);
  if (found == attributes.end()) throw invalid_input(name, " has no attribute '", attribute, "'");
  return found - attributes.begin();
}

std::span<const Schema> all_schemas() {
  static const std::vector<Schema> schemas = [] {
    std::vector<Schema> all = core_ops();
    for (Schema& composite : composite_ops()) {
      composite.is_composite = true;
      all.push_back(std::move(composite));
    }
    return all;
  }();
  return schemas;
}

const Schema* find_schema(const Graph& graph, std::string_view op) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Schema*> index;
    for (const Schema& schema : all_schemas()) index[schema.name] = &schema;
    return index;
  }();
  if (const auto found = by_name.find(op); found != by_name.end()) return found->second;
  if (!graph.plugin_ops()) return nullptr;
  const auto added = std::ranges::find(*graph.plugin_ops(), op, &Schema::name);
  return added == graph.plugin_ops()->end() ? nullptr : &*added;
}

const Schema& get_schema(const Graph& graph, std::string_view op) {
  if (const Schema* schema = find_schema(graph, op)) return *schema;
  if (op.find('.') != std::string_view::npos)
    throw unsupported("no plugin provides the op '", op, "'");
  throw invalid_input("unknown op '", op, "'");
}

void check_type(const Type& type, const ExtentTable& extents) {
  Type smallest = Type::from_c(type.to_c());
  for (graft_extent& extent : smallest.shape) {
    const Bounds bounds = extents.bounds(extent);
    if (bounds.max < 0)
      throw invalid_input("an extent of ", extents.to_text(extent), " is negative");
    extent = std::max<int64_t>(bounds.min, 0);
  }
  static_cast<void>(smallest.byte_size());
}

std::vector<Type> infer_types(const Operation& operation, std::span<const Type* const> inputs,
                              const Graph& graph) {
  const Schema& schema = operation.schema();
  ExtentTable& extents = graph.extents();
  check_input_count(schema, inputs.size());
  if (!inputs.empty() && !schema.types.contains(inputs[0]->dtype))
    throw invalid_input(schema.name, " takes ", schema.types.name, ", not ", inputs[0]->dtype);
  for (const graft_attribute& attribute : operation.attributes()) {
    if (attribute.kind != GRAFT_ATTRIBUTE_EXTENTS) continue;
    for (const graft_extent extent : operation.get_ints(view(attribute.name))) {
      if (extents.bounds(extent).max < 0)
        throw invalid_input("'", view(attribute.name), "' of ", schema.name, " is negative");
    }
  }
  if (schema.define) {
    const Graph definition = define(graph, operation, inputs);
    std::vector<Type> types;
    for (const graft_value output : definition.outputs()) types.push_back(definition.type(output));
    return types;
  }
  std::vector<Type> types = schema.infer(Operands(operation, inputs, extents));
  for (const Type& type : types) check_type(type, extents);
  return types;
}

}  // namespace graft::host
