// Operators that prepare features and labels. Text arrives as numbers.
#include <bit>
#include <cmath>
#include <map>

#include "operators.hpp"

namespace graft::ml {
namespace {

// Equal for equal numbers, and for all NaNs.
int64_t key_of(double number, DType dtype) {
  if (!is_float(dtype)) return static_cast<int64_t>(number);
  return std::bit_cast<int64_t>(std::isnan(number) ? NAN : number + 0.0);
}

Term keys_of(Term x) {
  if (!is_float(x.dtype())) return x.as(DType::i64);
  const Term wide = x.as(DType::f64);
  const Term bits =
      wide.equals(0).choose(wide.like(0), wide).op("bitcast", {}, {{"to", DType::i64}});
  return wide.is_nan().choose({x.graph(), x.graph().scalar(DType::i64, key_of(NAN, DType::f64))},
                              bits);
}

// Where each element first stands in the list, or else the list's length. By halving.
Term positions_in(Term x, const std::vector<double>& list) {
  std::map<int64_t, int64_t> sorted;
  for (int64_t i = 0; i < std::ssize(list); ++i) sorted.emplace(key_of(list[i], x.dtype()), i);
  Dims keys;
  Dims places;
  for (const auto& [key, place] : sorted) {
    keys.push_back(key);
    places.push_back(place);
  }
  const auto padded = static_cast<int64_t>(std::bit_ceil(keys.size()));
  keys.resize(padded, INT64_MAX);
  places.resize(padded, std::ssize(list));
  const Term wanted = keys_of(x);
  const Term all = wanted.row(keys);
  Term found = wanted.like(0).op("broadcast", {}, {{"shape", x.shape()}});
  for (int64_t step = padded / 2; step > 0; step /= 2) {
    const Term further = found + static_cast<double>(step);
    found = wanted.is_below(all.at(further)).choose(found, further);
  }
  return all.at(found).equals(wanted).choose(wanted.row(places).at(found),
                                             static_cast<double>(list.size()));
}

std::vector<double> as_floats(const Dims& integers) { return {integers.begin(), integers.end()}; }

// One list of LabelEncoder, and its type.
std::pair<std::vector<double>, DType> read_list(const Operands& node, std::string_view stem) {
  for (const std::string_view kind : {"_int64s", "_strings"}) {
    if (const Dims list = node.get_ints(concat(stem, kind)); !list.empty())
      return {as_floats(list), DType::i64};
  }
  if (const std::vector<double> list = node.get_floats(concat(stem, "_floats")); !list.empty())
    return {list, DType::f32};
  const std::optional<DType> dtype = parse_dtype(node.get_string(concat(stem, "_tensor_type")));
  require(dtype.has_value(), "it has no ", stem);
  return {node.get_floats(concat(stem, "_tensor")), *dtype};
}

Value look_up(Term x, const std::vector<double>& keys, std::vector<double> values, double fallback,
              DType dtype) {
  require(keys.size() == values.size(), "it has ", keys.size(), " keys and ", values.size(),
          " values");
  values.push_back(fallback);
  return Term(x.graph(), x.graph().constant(dtype, {std::ssize(values)}, values))
      .at(positions_in(x, keys));
}

// A list with one entry, or with one for each feature.
Term for_features(Term x, const std::vector<double>& list) {
  const Term row = x.row(list);
  return list.size() == 1 ? row.reshaped({}) : row;
}

// With that many features, where their number is open.
Term with_features(Term x, size_t count) {
  if (count <= 1 || x.rank() == 0 || x.extent(-1).is_number()) return x;
  Shape shape = x.shape();
  shape.back() = static_cast<int64_t>(count);
  return x.reshaped(shape);
}

}  // namespace

Value array_feature_extractor(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Term x(graph, node.input(0));
  const Shape shape = node.input(1).shape();
  Extent count = 1;
  for (const Extent extent : shape) count = count * extent;
  const Term picked = x.at(Term(graph, node.input(1)).reshaped({count}), x.rank() - 1);
  return x.rank() == 1 ? picked.reshaped({1, count}) : picked;
}

Value binarizer(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Term x(graph, node.input(0));
  return x.as(is_float(x.dtype()) ? x.dtype() : DType::f64)
      .is_above(node.get_float("threshold"))
      .as(x.dtype());
}

Value category_mapper(Graph& graph, const Operands& node, const Context& /*context*/) {
  const std::vector<double> numbers = as_floats(node.get_ints("cats_int64s"));
  const std::vector<double> texts = as_floats(node.get_ints("cats_strings"));
  const bool gives_text = node.get_int("gives_text") != 0;
  return look_up({graph, node.input(0)}, gives_text ? numbers : texts, gives_text ? texts : numbers,
                 static_cast<double>(node.get_int(gives_text ? "default_string" : "default_int64")),
                 DType::i64);
}

Value feature_vectorizer(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Dims widths = node.get_ints("inputdimensions");
  require(widths.size() == node.input_count(), "inputdimensions does not fit ", node.input_count(),
          " inputs");
  Values parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    const Term x = samples_of(graph, node.input(i)).as(DType::f32);
    const Extent kept = Extent::min(x.extent(1), widths[i]);
    const Extent samples = samples_of(graph, node.input(0)).extent(0);
    parts.push_back(x.columns(0, kept)
                        .reshaped({samples, kept})
                        .op("pad", {x.like(0)},
                            {{"before", Dims{0, 0}}, {"after", Shape{0, widths[i] - kept}}}));
  }
  return graph.add("concat", parts, {{"axis", 1}});
}

Value imputer(Graph& graph, const Operands& node, const Context& /*context*/) {
  const bool is_real = is_float(node.input(0).dtype());
  const std::vector<double> values = is_real ? node.get_floats("imputed_value_floats")
                                             : as_floats(node.get_ints("imputed_value_int64s"));
  require(!values.empty(), "it has no values to impute of the input's type");
  const double missing = is_real ? node.get_float("replaced_value_float")
                                 : static_cast<double>(node.get_int("replaced_value_int64"));
  const Term x = with_features({graph, node.input(0)}, values.size());
  return (std::isnan(missing) ? x.is_nan() : x.equals(missing)).choose(for_features(x, values), x);
}

Value label_encoder(Graph& graph, const Operands& node, const Context& /*context*/) {
  const auto [values, dtype] = read_list(node, "values");
  const std::vector<double> stated = node.get_floats("default_tensor");
  const bool gives_text = !node.get_ints("values_strings").empty();
  const double fallback =
      !stated.empty() ? stated[0]
      : is_float(dtype)
          ? node.get_float("default_float")
          : static_cast<double>(node.get_int(gives_text ? "default_string" : "default_int64"));
  return look_up({graph, node.input(0)}, read_list(node, "keys").first, values, fallback, dtype);
}

Value normalizer(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Term x = samples_of(graph, node.input(0)).as(DType::f32);
  const std::string kind = node.get_string("norm");
  require(kind == "MAX" || kind == "L1" || kind == "L2", "norm is '", kind, "'");
  const Term norm = kind == "MAX"  ? x.reduced("max")
                    : kind == "L1" ? x.op("abs").reduced("sum")
                                   : (x * x).reduced("sum").op("sqrt");
  return norm.equals(0).choose(x, x / norm).reshaped(node.input(0).shape());
}

Value one_hot_encoder(Graph& graph, const Operands& node, const Context& /*context*/) {
  const Dims texts = node.get_ints("cats_strings");
  const Dims categories = texts.empty() ? node.get_ints("cats_int64s") : texts;
  require(!categories.empty(), "it has no categories");
  const Term x = Term(graph, node.input(0)).as(DType::i64).with_last_axis();
  const Term y = x.equals(x.row(categories)).as(DType::f32);
  if (node.get_int("zeros") != 0) return y;
  // The index is out of range, and fails the run, for an unknown category.
  const Term unknown = y.reduced("max").equals(0).as(DType::i64);
  return y + y.row(std::vector<double>{0}).at(unknown);
}

Value scaler(Graph& graph, const Operands& node, const Context& /*context*/) {
  const std::vector<double> offset = node.get_floats("offset");
  const std::vector<double> scale = node.get_floats("scale");
  const Term given = with_features({graph, node.input(0)}, std::max(offset.size(), scale.size()));
  const Term x = given.as(given.dtype() == DType::f64 ? DType::f64 : DType::f32);
  return ((x - for_features(x, offset)) * for_features(x, scale)).as(DType::f32);
}

}  // namespace graft::ml
