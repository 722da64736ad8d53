#include <cmath>
#include <unordered_map>

#include "graft/cxx/attribute.hpp"
#include "graft/cxx/text.hpp"
#include "graph/derive.hpp"
#include "graph/limits.hpp"
#include "graph/schema.hpp"
#include "graph/syntax.hpp"
#include "graph/text.hpp"
#include "support/utf8.hpp"

namespace graft::host {
namespace {

class Parser {
 public:
  Parser(Scanner& in, const Graph& relative, const SymbolRanges& ranges,
         const std::vector<Constant>* packed)
      : in_(in), ranges_(ranges), packed_(packed), graph_(Graph::sibling_of(relative)) {}

  void parse() {
    try {
      in_.expect("graft");
      if (const auto version = in_.number<int64_t>(); version != kTextVersion)
        throw unsupported("this is version ", version, " of the text form, not ", kTextVersion);
      while (!in_.at_end()) parse_statement();
    } catch (const Error& error) {
      throw Error(error.code(), concat(in_.describe_mark(), ": ", error.what()));
    }
    verify(graph_);
  }

  Graph take_graph() { return std::move(graph_); }

  Graph cut_at(std::span<const std::string> names) const {
    std::vector<graft_value> values(names.size());
    for (size_t i = 0; i < names.size(); ++i) values[i] = find_output_or_value(names[i]);
    return cut_graph(graph_, names, values);
  }

 private:
  graft_value find_output_or_value(const std::string& name) const {
    const std::vector<std::string>& outputs = graph_.output_names();
    if (const auto output = std::ranges::find(outputs, name); output != outputs.end())
      return graph_.outputs()[output - outputs.begin()];
    if (const auto value = values_.find(name); value != values_.end()) return value->second;
    Names known = keys_of(values_);
    for (const graft_node node : graph_.nodes() | std::views::reverse) {
      const Names& sources = graph_.node(node).sources();
      if (contains(sources, name)) return graph_.node(node).outputs.front();
      known.insert(known.end(), sources.begin(), sources.end());
    }
    known.insert(known.begin(), outputs.begin(), outputs.end());
    throw usage_error(unknown_name("output, value or node", name, known));
  }

  // One or more, with commas between them.
  template <class ParseOne>
  void parse_each(const ParseOne& parse_one) {
    do {
      parse_one();
    } while (in_.accept(","));
  }

  template <class ParseOne>
  void parse_list(std::string_view open, std::string_view close, const ParseOne& parse_one) {
    in_.expect(open);
    if (in_.accept(close)) return;
    parse_each(parse_one);
    if (!in_.accept(close)) in_.fail_expecting(concat("',' or '", close, '\''));
  }

  void parse_statement() {
    if (in_.peek() == '%') return parse_node();
    if (in_.accept("const")) return parse_constant();
    if (in_.accept("symbol")) return parse_symbol();
    if (in_.accept("input")) return parse_input();
    if (in_.accept("require")) return parse_condition();
    if (in_.accept("measure")) return parse_measure();
    if (!in_.accept("output")) in_.fail_expecting("a node, 'input', 'const', 'symbol' or 'output'");
    std::string name = in_.word_or_string("the output's name");
    in_.expect("=");
    graph_.add_output(std::move(name), parse_use());
  }

  // The value stays empty until its statement is complete.
  std::pair<const std::string, graft_value>& parse_definition() {
    const auto [entry, is_new] = values_.try_emplace(in_.value_name(), GRAFT_NONE);
    if (!is_new) throw invalid_input(value_name(entry->first), " is defined twice");
    return *entry;
  }

  graft_value parse_use() {
    const std::string name = in_.value_name();
    const auto found = values_.find(name);
    if (found == values_.end() || found->second == GRAFT_NONE)
      throw invalid_input(value_name(name), " is not defined above");
    return found->second;
  }

  void parse_symbol() {
    const std::string name = in_.word_or_string("the symbol's name");
    if (symbols_.contains(name)) throw invalid_input("symbol '", name, "' is defined twice");
    in_.expect(":");
    const auto min = in_.number<int64_t>();
    in_.expect("..");
    Bounds bounds{min, in_.number<int64_t>()};
    if (name.empty()) throw invalid_input("a symbol needs a name");
    if (const auto asked = ranges_.find(name); asked != ranges_.end()) {
      if (asked->second.min < bounds.min || asked->second.max > bounds.max) {
        throw usage_error("the dimension '", name, "' cannot leave its range ", bounds.min, "..",
                          bounds.max);
      }
      bounds = asked->second;
    }
    const graft_extent symbol = graph_.add_symbol(name, bounds);
    // The other process did not know all names that are taken here.
    if (const Bounds known = graph_.extents().bounds(symbol);
        packed_ && (known.min != bounds.min || known.max != bounds.max))
      throw invalid_input("symbol '", name, "' has another range already");
    symbols_[name] = symbol;
  }

  void parse_condition() {
    Condition condition{.left = parse_sum(0), .reason = "a condition of the model does not hold"};
    if (in_.accept("<=")) {
      condition.relation = GRAFT_RELATION_AT_MOST;
    } else if (!in_.accept("==")) {
      in_.fail_expecting("'==' or '<='");
    }
    condition.right = parse_sum(0);
    if (in_.accept("else")) condition.reason = in_.string();
    graph_.require(std::move(condition));
  }

  void parse_measure() {
    Measure measure{.symbol = parse_factor(0)};
    in_.expect("=");
    measure.value = parse_use();
    if (in_.accept("axis")) measure.axis = in_.number<uint32_t>();
    graph_.measure(measure);
  }

  // A body has values of its own, and declares the symbols that it shares again.
  std::shared_ptr<const Graph> parse_body() {
    if (depth_ == kMaxBodyDepth) throw unsupported("bodies nest past the limit of ", kMaxBodyDepth);
    Parser inner(in_, graph_, ranges_, packed_);
    inner.depth_ = depth_ + 1;
    in_.expect("{");
    while (!in_.accept("}")) inner.parse_statement();
    verify(inner.graph_);
    return std::make_shared<const Graph>(inner.take_graph());
  }

  void parse_input() {
    auto& [name, value] = parse_definition();
    in_.expect(":");
    value = graph_.add_input(name, parse_type());
  }

  graft_extent parse_sum(size_t depth) {
    if (depth > kMaxExtentDepth) throw unsupported("the extent is nested too deeply");
    graft_extent sum = parse_product(depth);
    for (char sign = in_.peek(); in_.accept("+") || in_.accept("-"); sign = in_.peek()) {
      sum = graph_.extents().combine(sign == '+' ? GRAFT_EXTENT_ADD : GRAFT_EXTENT_SUB, sum,
                                     parse_product(depth));
    }
    return sum;
  }

  graft_extent parse_product(size_t depth) {
    graft_extent product = parse_factor(depth);
    for (char sign = in_.peek(); in_.accept("*") || in_.accept("/"); sign = in_.peek()) {
      product = graph_.extents().combine(sign == '*' ? GRAFT_EXTENT_MUL : GRAFT_EXTENT_FLOOR_DIV,
                                         product, parse_factor(depth));
    }
    return product;
  }

  graft_extent parse_factor(size_t depth) {
    if (is_digit(in_.peek())) return in_.number<int64_t>();
    if (in_.accept("(")) {
      const graft_extent inner = parse_sum(depth + 1);
      in_.expect(")");
      return inner;
    }
    const std::string name = in_.word_or_string("an extent");
    if ((name == "min" || name == "max") && in_.accept("(")) {
      const graft_extent left = parse_sum(depth + 1);
      in_.expect(",");
      const graft_extent right = parse_sum(depth + 1);
      in_.expect(")");
      return graph_.extents().combine(name == "min" ? GRAFT_EXTENT_MIN : GRAFT_EXTENT_MAX, left,
                                      right);
    }
    const auto symbol = symbols_.find(name);
    if (symbol == symbols_.end()) throw invalid_input("symbol '", name, "' is not defined above");
    return symbol->second;
  }

  Extents parse_extents() {
    Extents extents;
    parse_list("[", "]", [&] { extents.push_back(parse_sum(0)); });
    return extents;
  }

  // Leaves the mark at the type's start.
  Type parse_type() {
    const std::string_view name = in_.word("a type");
    const size_t start = in_.mark();
    const std::optional<DType> dtype = parse_dtype(name);
    if (!dtype) throw invalid_input("unknown element type '", name, "'");
    Type type{*dtype, parse_extents()};
    in_.blame(start);
    return type;
  }

  template <class Number>
  void parse_element_as(DType dtype, void* element) {
    const auto number = in_.number<Number>();
    store_element(dtype, element, 0, number);
    const auto stored = load_element<Number>(dtype, element, 0);
    const bool fits = is_float(dtype) ? std::isinf(stored) == std::isinf(number) : stored == number;
    if (!fits) throw invalid_input(number, " does not fit ", dtype);
  }

  void parse_element(DType dtype, void* element) {
    if (dtype == DType::boolean && in_.accept("true")) return store_element(dtype, element, 0, 1);
    if (dtype == DType::boolean && in_.accept("false")) return store_element(dtype, element, 0, 0);
    if (dtype == DType::f32) return parse_element_as<float>(dtype, element);
    if (dtype == DType::u64) return parse_element_as<uint64_t>(dtype, element);
    if (is_float(dtype)) return parse_element_as<double>(dtype, element);
    parse_element_as<int64_t>(dtype, element);
  }

  // Memory follows the text that is there, never the size that a type claims.
  Constant parse_elements(DType dtype, size_t size) {
    if (packed_) return packed_->at(in_.number<uint64_t>());
    if (in_.accept("...")) throw invalid_input("the elements were left out when this was printed");
    if (in_.accept("base64")) {
      const std::string text = in_.string();
      if (text.size() != base64_length(size))
        throw invalid_input("the type needs ", base64_length(size), " characters, not ",
                            text.size());
      std::byte* elements = nullptr;
      Constant constant = Constant::allocate(size, &elements);
      from_base64(text, {elements, size});
      return constant;
    }
    const size_t start = in_.mark();
    const size_t width = byte_width(dtype);
    std::vector<std::byte> bytes;
    parse_list("[", "]", [&] {
      bytes.resize(bytes.size() + width);
      parse_element(dtype, &bytes[bytes.size() - width]);
    });
    in_.blame(start);
    if (bytes.size() != size)
      throw invalid_input("the type needs ", size / width, " elements, not ", bytes.size() / width);
    return Constant::copy_of(bytes);
  }

  void parse_constant() {
    graft_value& value = parse_definition().second;
    in_.expect(":");
    const Type type = parse_type();
    const size_t size = type.byte_size();
    in_.expect("=");
    value = graph_.add_constant(type, parse_elements(type.dtype, size));
  }

  Attribute parse_attribute(const Schema& schema) {
    const std::string_view name = in_.word("an attribute");
    const graft_attribute_kind kind = schema.attributes[schema.attribute_index(name)].kind;
    in_.expect("=");
    if (kind == GRAFT_ATTRIBUTE_INT) return {name, in_.number<int64_t>()};
    if (kind == GRAFT_ATTRIBUTE_FLOAT) return {name, in_.number<double>()};
    if (kind == GRAFT_ATTRIBUTE_STRING) return {name, in_.word_or_string("a string")};
    if (kind == GRAFT_ATTRIBUTE_FLOATS) {
      std::vector<double> floats;
      parse_list("[", "]", [&] { floats.push_back(in_.number<double>()); });
      return {name, floats};
    }
    Dims list;
    parse_list("[", "]", [&] {
      list.push_back(kind == GRAFT_ATTRIBUTE_INTS ? in_.number<int64_t>() : parse_sum(0));
    });
    return Attribute({borrow(name), kind, static_cast<uint32_t>(list.size()), list.data()});
  }

  graft_node parse_call() {
    const Schema& schema = get_schema(graph_, in_.word_or_string("an op"));
    const size_t start = in_.mark();
    std::vector<graft_value> inputs;
    parse_list("(", ")", [&] { inputs.push_back(parse_use()); });
    Attributes attributes;
    if (in_.peek() == '{')
      parse_list("{", "}", [&] { attributes.push_back(parse_attribute(schema)); });
    std::vector<graft_attribute> named;
    for (const Attribute& attribute : attributes) named.push_back(attribute.to_c());
    Bodies bodies;
    while (in_.accept("body")) bodies.push_back(parse_body());
    in_.blame(start);
    return graph_.add_node(schema.name, inputs, named, {}, std::move(bodies));
  }

  void parse_stated_types(const std::vector<graft_value>& outputs) {
    for (const graft_value output : outputs) {
      if (output != outputs.front()) in_.expect(",");
      const Type stated = parse_type();
      if (stated == graph_.type(output)) continue;
      throw invalid_input("the result is ", graph_.extents().to_text(graph_.type(output)), ", not ",
                          graph_.extents().to_text(stated));
    }
  }

  void parse_provenance(graft_node node) {
    std::vector<std::string> sources;
    Metadata metadata;
    if (in_.accept("from")) parse_each([&] { sources.push_back(in_.string()); });
    if (in_.accept("meta")) {
      parse_list("{", "}", [&] {
        std::string& text = metadata[in_.string()];
        in_.expect("=");
        text = in_.string();
      });
    }
    if (sources.empty() && metadata.empty()) return;
    graph_.set_provenance(
        node, std::make_shared<const Provenance>(std::move(sources), std::move(metadata)));
  }

  void parse_node() {
    std::vector<graft_value*> results;
    parse_each([&] { results.push_back(&parse_definition().second); });
    in_.expect("=");
    const graft_node node = parse_call();
    const std::vector<graft_value>& outputs = graph_.node(node).outputs;
    if (results.size() != outputs.size()) {
      throw invalid_input(graph_.node(node).op(), " has ", outputs.size(),
                          outputs.size() == 1 ? " result" : " results", ", not ", results.size());
    }
    for (size_t i = 0; i < outputs.size(); ++i) *results[i] = outputs[i];
    if (in_.accept(":")) parse_stated_types(outputs);
    parse_provenance(node);
  }

  Scanner& in_;
  const SymbolRanges& ranges_;
  const std::vector<Constant>* packed_;
  size_t depth_ = 0;
  Graph graph_;
  std::unordered_map<std::string, graft_value> values_;
  std::unordered_map<std::string, graft_extent> symbols_;
};

}  // namespace

bool is_graph_text(std::string_view content) {
  Scanner scanner(content);
  return scanner.accept("graft") && is_digit(scanner.peek());
}

Graph unpack_graph(const PackedGraph& packed, const Graph& relative) {
  Scanner scanner(packed.text);
  const SymbolRanges ranges;
  Parser parser(scanner, relative, ranges, &packed.constants);
  parser.parse();
  return parser.take_graph();
}

Graph parse_graph(std::string_view text, const PluginOps& plugin_ops,
                  std::span<const std::string> output_names, const SymbolRanges& ranges) {
  const std::string decoded = decode_utf8(text);
  Scanner scanner(decoded);
  Parser parser(scanner, Graph(plugin_ops), ranges, nullptr);
  parser.parse();
  if (!output_names.empty()) return parser.cut_at(output_names);
  Graph graph = parser.take_graph();
  graph.release_unused_constants();
  return graph;
}

}  // namespace graft::host
