#include <cmath>
#include <cstring>

#include "graph/syntax.hpp"
#include "graph/text.hpp"

namespace graft::host {
namespace {

// A constant with more elements is written in base64.
constexpr uint64_t kLongestList = 64;

// Empty for a NaN with a payload, which digits cannot spell.
std::optional<std::string> element_text(DType dtype, const std::byte* elements, int64_t index) {
  if (is_signed_integer(dtype)) return concat(load_element<int64_t>(dtype, elements, index));
  if (!is_float(dtype)) return concat(load_element<uint64_t>(dtype, elements, index));
  const auto number = load_element<double>(dtype, elements, index);
  if (std::isnan(number)) {
    alignas(double) std::array<std::byte, sizeof(double)> plain{};
    store_element(dtype, plain.data(), 0, std::copysign(double{NAN}, number));
    if (std::memcmp(plain.data(), elements + (index * byte_width(dtype)), byte_width(dtype)) != 0)
      return std::nullopt;
  }
  return dtype == DType::f64 ? concat(number) : concat(static_cast<float>(number));
}

std::optional<std::string> list_text(DType dtype, const std::byte* elements, uint64_t count) {
  if (count > kLongestList) return std::nullopt;
  std::vector<std::string> parts;
  for (uint64_t i = 0; i < count; ++i) {
    std::optional<std::string> part = element_text(dtype, elements, static_cast<int64_t>(i));
    if (!part) return std::nullopt;
    parts.push_back(std::move(*part));
  }
  return concat(parts);
}

template <class Range, class Spell>
std::string separated(const Range& range, const Spell& spell) {
  std::string text;
  for (const auto& element : range) text += (text.empty() ? "" : ", ") + spell(element);
  return text;
}

class Printer {
 public:
  Printer(const Graph& graph, uint64_t element_limit, graft_writer writer,
          std::vector<Constant>* packed = nullptr)
      : graph_(graph), element_limit_(element_limit), writer_(writer), packed_(packed) {}

  void print_with_version() {
    write("graft ", kTextVersion, '\n');
    print();
  }

  void print() {
    const std::vector<graft_node> order = packed_ ? graph_.nodes() : canonical_order();
    print_symbols();
    for (const graft_value id : graph_.inputs()) {
      names_[id] = value_name(graph_.value(id).name);
      input_names_.insert(names_[id]);
      write("input ", names_[id], ": ", type_text(id), '\n');
    }
    for (const graft_node id : order) print_node(graph_.node(id));
    print_measures_and_conditions();
    for (const graft_value id : graph_.outputs()) print_if_new_constant(id);
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      write("output ", word_or_quoted(graph_.output_names()[i]), " = ", names_[graph_.outputs()[i]],
            '\n');
    }
  }

 private:
  template <class... Parts>
  void write(const Parts&... parts) {
    writer_.write(writer_.self, borrow(concat(parts...)));
  }

  std::string type_text(graft_value id) const { return graph_.extents().to_text(graph_.type(id)); }

  // Depth first from the outputs, so that it does not tell in which order the nodes were added.
  std::vector<graft_node> canonical_order() const {
    std::vector<graft_node> roots;
    for (const graft_value id : graph_.outputs()) roots.push_back(graph_.value(id).producer);
    roots.insert(roots.end(), graph_.nodes().begin(), graph_.nodes().end());
    return nodes_behind(graph_, roots);
  }

  const std::string& assign_name(graft_value id, std::string_view prefix, size_t& counter) {
    do {
      names_[id] = concat(prefix, counter++);
    } while (input_names_.contains(names_[id]));
    return names_[id];
  }

  void print_symbols() {
    const ExtentTable& extents = graph_.extents();
    for (const graft_extent symbol : graph_.symbols()) {
      const Bounds bounds = extents.bounds(symbol);
      write("symbol ", extents.to_text(symbol), ": ", bounds.min, "..", bounds.max, '\n');
    }
  }

  void print_measures_and_conditions() {
    const ExtentTable& extents = graph_.extents();
    for (const auto& [symbol, value, axis] : graph_.measures()) {
      print_if_new_constant(value);
      write("measure ", extents.to_text(symbol), " = ", names_[value],
            axis == Measure::kElement ? "" : concat(" axis ", axis), '\n');
    }
    for (const Condition& condition : graph_.conditions()) {
      if (condition.guard != 1) continue;  // It follows from a node.
      write("require ", extents.to_text(condition.left),
            condition.relation == GRAFT_RELATION_EQUAL ? " == " : " <= ",
            extents.to_text(condition.right), " else ", in_quotes(condition.reason), '\n');
    }
  }

  void print_if_new_constant(graft_value id) {
    if (!names_[id].empty()) return;
    const DType dtype = graph_.type(id).dtype;
    const std::span<const std::byte> bytes = graph_.value(id).constant->bytes();
    const uint64_t count = bytes.size() / byte_width(dtype);
    write("const ", assign_name(id, "%c", constant_count_), ": ", type_text(id), " = ");
    if (packed_) {
      write(packed_->size(), '\n');
      return packed_->push_back(*graph_.value(id).constant);
    }
    if (count > element_limit_) return write("...\n");
    if (const auto list = list_text(dtype, bytes.data(), count)) return write(*list, '\n');

    constexpr size_t kChunk = size_t{3} << 16;  // Only the last chunk may need padding.
    write("base64 \"");
    for (size_t at = 0; at < bytes.size(); at += kChunk)
      write(to_base64(bytes.subspan(at, std::min(kChunk, bytes.size() - at))));
    write("\"\n");
  }

  std::string attribute_text(const Operation& operation, const graft_attribute& attribute) const {
    const std::string_view name = view(attribute.name);
    switch (attribute.kind) {
      case GRAFT_ATTRIBUTE_INT: return concat(operation.get_int(name));
      case GRAFT_ATTRIBUTE_FLOAT: return concat(operation.get_float(name));
      case GRAFT_ATTRIBUTE_STRING: return in_quotes(operation.get_string(name));
      case GRAFT_ATTRIBUTE_INTS: return concat(operation.get_ints(name));
      case GRAFT_ATTRIBUTE_FLOATS: return concat(operation.get_floats(name));
      default: return graph_.extents().to_text(operation.get_ints(name));
    }
  }

  std::string attributes_text(const NodeData& node) const {
    const Operation& operation = *node.operation;
    const size_t rank = node.inputs.empty() ? 0 : graph_.type(node.inputs.front()).shape.size();
    std::vector<graft_attribute> shown;
    for (size_t i = 0; i < operation.attributes().size(); ++i) {
      if (!operation.is_default(i, rank)) shown.push_back(operation.attributes()[i]);
    }
    return separated(shown, [&](const graft_attribute& attribute) {
      return concat(view(attribute.name), " = ", attribute_text(operation, attribute));
    });
  }

  void print_node(const NodeData& node) {
    for (const graft_value input : node.inputs) print_if_new_constant(input);
    for (const graft_value output : node.outputs) assign_name(output, "%", result_count_);
    const auto name_of = [&](graft_value id) { return names_[id]; };
    write(separated(node.outputs, name_of), " = ", word_or_quoted(node.op()), '(',
          separated(node.inputs, name_of), ')');
    if (const std::string text = attributes_text(node); !text.empty()) write(" {", text, '}');
    for (const auto& body : node.operation->bodies()) {
      write(" body {\n");
      Printer(*body, element_limit_, writer_, packed_).print();
      write('}');
    }
    write(" : ", separated(node.outputs, [&](graft_value id) { return type_text(id); }));
    if (!node.sources().empty()) write(" from ", separated(node.sources(), in_quotes));
    if (const Metadata& metadata = node.provenance->metadata(); !metadata.empty()) {
      const auto spell = [](const auto& note) {
        return concat(in_quotes(note.first), " = ", in_quotes(note.second));
      };
      write(" meta {", separated(metadata, spell), '}');
    }
    write('\n');
  }

  const Graph& graph_;
  uint64_t element_limit_;
  graft_writer writer_;
  std::vector<Constant>* packed_;
  std::vector<std::string> names_ = std::vector<std::string>(graph_.value_id_limit());
  std::unordered_set<std::string> input_names_;
  size_t constant_count_ = 0;
  size_t result_count_ = 0;
};

}  // namespace

void print_graph(const Graph& graph, uint64_t element_limit, graft_writer writer) {
  Printer(graph, element_limit, writer).print_with_version();
}

PackedGraph pack_graph(const Graph& graph) {
  PackedGraph packed;
  Printer(graph, 0, writer_to(packed.text), &packed.constants).print_with_version();
  return packed;
}

std::string to_text(const Graph& graph, uint64_t element_limit) {
  std::string text;
  print_graph(graph, element_limit, writer_to(text));
  return text;
}

}  // namespace graft::host
