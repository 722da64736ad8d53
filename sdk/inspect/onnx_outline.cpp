// Reads and writes ONNX's wire format with protozero, so that the command never loads libprotobuf.
#include <array>
#include <charconv>
#include <fstream>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "inspect/outline.hpp"

namespace graft::inspect {
namespace {

namespace fs = std::filesystem;
using protozero::pbf_wire_type;

// The numbers of fields in onnx.proto.
struct ModelField {
  static constexpr int kGraph = 7, kOpset = 8, kFunction = 25;
};
struct GraphField {
  static constexpr int kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12,
                       kSparse = 15;
};
struct NodeField {
  static constexpr int kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5, kDomain = 7;
};
struct AttributeField {
  static constexpr int kTensor = 5, kGraph = 6;
};
struct TensorField {
  static constexpr int kDims = 1, kType = 2, kName = 8, kRaw = 9, kExternal = 13, kLocation = 14;
};
constexpr int kFunctionNode = 7;

struct ElementKind {
  std::string_view name;
  int64_t bits;
};

// By TensorProto.DataType.
constexpr auto kElementKinds = std::to_array<ElementKind>({{"?", 0},
                                                           {"f32", 32},
                                                           {"u8", 8},
                                                           {"i8", 8},
                                                           {"u16", 16},
                                                           {"i16", 16},
                                                           {"i32", 32},
                                                           {"i64", 64},
                                                           {"string", 0},
                                                           {"bool", 8},
                                                           {"f16", 16},
                                                           {"f64", 64},
                                                           {"u32", 32},
                                                           {"u64", 64},
                                                           {"complex64", 64},
                                                           {"complex128", 128},
                                                           {"bf16", 16},
                                                           {"float8e4m3fn", 8},
                                                           {"float8e4m3fnuz", 8},
                                                           {"float8e5m2", 8},
                                                           {"float8e5m2fnuz", 8},
                                                           {"uint4", 4},
                                                           {"int4", 4},
                                                           {"float4e2m1", 4},
                                                           {"float8e8m0", 8},
                                                           {"uint2", 2},
                                                           {"int2", 2}});

const ElementKind& element_kind(int64_t number) {
  return kElementKinds[number >= 0 && number < std::ssize(kElementKinds) ? number : 0];
}

class Message {
 public:
  struct Field {
    int number;
    std::string_view whole;  // With its tag.
    std::optional<std::string_view> bytes;
    int64_t integer = 0;
  };

  explicit Message(std::string_view encoded) {
    for (protozero::pbf_reader reader(encoded.data(), encoded.size()); reader.next();) {
      Field& field = fields.emplace_back(Field{static_cast<int>(reader.tag())});
      if (reader.wire_type() == pbf_wire_type::length_delimited) {
        const protozero::data_view bytes = reader.get_view();
        field.bytes.emplace(bytes.data(), bytes.size());
      } else if (reader.wire_type() == pbf_wire_type::varint) {
        field.integer = reader.get_int64();
      } else {
        reader.skip();
      }
      field.whole = encoded.substr(0, encoded.size() - reader.length());
      encoded.remove_prefix(field.whole.size());
    }
  }

  std::vector<std::string_view> all(int number) const {
    std::vector<std::string_view> found;
    for (const Field& field : fields) {
      if (field.number == number && field.bytes) found.push_back(*field.bytes);
    }
    return found;
  }
  bool has(int number) const { return std::ranges::count(fields, number, &Field::number) > 0; }
  std::string_view one(int number) const {
    const std::vector<std::string_view> found = all(number);
    return found.empty() ? std::string_view() : found.back();
  }
  Message part(int number) const { return Message(one(number)); }
  // Without those that are empty, which stand for what is left out.
  Names names(int number) const {
    Names found;
    for (const std::string_view name : all(number)) {
      if (!name.empty()) found.emplace_back(name);
    }
    return found;
  }
  // Packed or not.
  Dims integers(int number) const {
    Dims found;
    for (const Field& field : fields) {
      if (field.number != number) continue;
      if (!field.bytes) found.push_back(field.integer);
      const std::string_view packed = field.bytes.value_or("");
      for (const char *at = packed.data(), *end = at + packed.size(); at != end;)
        found.push_back(static_cast<int64_t>(protozero::decode_varint(&at, end)));
    }
    return found;
  }
  int64_t integer(int number) const {
    const Dims found = integers(number);
    return found.empty() ? 0 : found.back();
  }

  std::vector<Field> fields;
};

void add_field(std::string& message, int number, std::string_view bytes) {
  protozero::pbf_writer(message).add_bytes(number, bytes.data(), bytes.size());
}

Declared read_port(std::string_view encoded) {
  const Message port(encoded);
  const Message type = port.part(2);
  Declared declared{std::string(port.one(1)), std::string(port.one(1))};
  declared.type = type.has(4) ? "sequence" : type.has(5) ? "map" : type.has(9) ? "optional" : "?";
  if (!type.has(1)) return declared;
  const Message tensor = type.part(1);
  declared.type = element_kind(tensor.integer(1)).name;
  if (!tensor.has(2)) return declared;
  Names& axes = declared.axes.emplace();
  for (const std::string_view axis : tensor.part(2).all(1)) {
    const Message dim(axis);
    const bool is_fixed = dim.has(1) && dim.integer(1) >= 0;
    axes.push_back(is_fixed             ? concat(dim.integer(1))
                   : dim.one(2).empty() ? "?"
                                        : std::string(dim.one(2)));
  }
  return declared;
}

std::string write_port(const std::string& name, const ValueType* type) {
  std::string port;
  protozero::pbf_writer writer(port);
  writer.add_string(1, name);
  if (!type) return port;
  std::string shape;
  for (const int64_t extent : type->dims) {
    std::string dim;
    protozero::pbf_writer(dim).add_int64(1, extent);
    add_field(shape, 1, dim);
  }
  std::string tensor;
  const auto* kind = std::ranges::find(kElementKinds, concat(type->dtype), &ElementKind::name);
  protozero::pbf_writer(tensor).add_int64(1, kind - kElementKinds.begin());
  add_field(tensor, 2, shape);
  std::string whole;
  add_field(whole, 1, tensor);
  writer.add_message(2, whole);
  return port;
}

class OnnxOutline : public Outline {
 public:
  OnnxOutline(Message model, fs::path path) : model_(std::move(model)), path_(std::move(path)) {
    format = "ONNX";
    extension = ".onnx";
    for (const std::string_view encoded : model_.all(ModelField::kOpset)) {
      const Message opset(encoded);
      opsets[opset.one(1).empty() ? "ai.onnx" : std::string(opset.one(1))] = opset.integer(2);
    }
    const Message graph = model_.part(ModelField::kGraph);
    initializers_ = read_initializers(graph);
    constants = keys_of(initializers_);
    input_ports_ = graph.all(GraphField::kInput);
    for (const std::string_view port : input_ports_) {
      Declared& input = inputs.emplace_back(read_port(port));
      input.has_default = initializers_.contains(input.name);
    }
    for (const std::string_view port : graph.all(GraphField::kOutput))
      outputs.push_back(read_port(port));
    encoded_nodes_ = graph.all(GraphField::kNode);
    for (const std::string_view node : encoded_nodes_) nodes.push_back(read_node(node, 0));
  }

  Excerpt excerpt(const Selection& selection) const override {
    Excerpt made;
    const Copy copy{made, selection.embeds_external_data};
    std::string graph;
    std::set<std::string> read(selection.outputs.begin(), selection.outputs.end());
    for (const size_t index : selection.nodes) {
      add_field(graph, GraphField::kNode, copy_of(encoded_nodes_[index], Kind::node, copy));
      read.insert(nodes[index].reads.begin(), nodes[index].reads.end());
    }
    add_field(graph, GraphField::kName, "excerpt");
    for (const auto& [name, type] : selection.fed) {
      add_field(graph, GraphField::kInput, write_port(name, &type));
      read.erase(name);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (read.contains(inputs[i].name)) add_field(graph, GraphField::kInput, input_ports_[i]);
    }
    for (const auto& [name, field] : initializers_) {
      if (!read.contains(name)) continue;
      const bool is_dense = field.first == GraphField::kInitializer;
      add_field(graph, field.first,
                is_dense ? copy_of(field.second, Kind::tensor, copy) : field.second);
    }
    for (const std::string& name : selection.outputs) {
      const auto type = selection.output_types.find(name);
      add_field(graph, GraphField::kOutput,
                write_port(name, type == selection.output_types.end() ? nullptr : &type->second));
    }
    // Nothing else of the file belongs in a report of a fault.
    for (const Message::Field& field : model_.fields) {
      if (field.number == 1 || field.number == ModelField::kOpset) made.content += field.whole;
      if (field.number == ModelField::kFunction && field.bytes)
        add_field(made.content, field.number, copy_of(*field.bytes, Kind::function, copy));
    }
    add_field(made.content, ModelField::kGraph, graph);
    return made;
  }

 private:
  static constexpr int kMostNesting = 64;

  using Initializers = std::map<std::string, std::pair<int, std::string_view>>;

  Initializers read_initializers(const Message& graph) {
    Initializers found;
    for (const int field : {GraphField::kInitializer, GraphField::kSparse}) {
      for (const std::string_view encoded : graph.all(field)) {
        const Message tensor =
            field == GraphField::kSparse ? Message(encoded).part(1) : Message(encoded);
        found.emplace(tensor.one(TensorField::kName), std::pair(field, encoded));
        count_weights(tensor);
      }
    }
    return found;
  }

  // Unsigned, as nothing has checked the shape of a tensor that no node reads.
  static uint64_t elements_in(const Message& tensor) {
    uint64_t count = 1;
    for (const int64_t extent : tensor.integers(TensorField::kDims)) count *= extent;
    return count;
  }
  static uint64_t bytes_in(const Message& tensor) {
    return ((elements_in(tensor) * element_kind(tensor.integer(TensorField::kType)).bits) + 7) / 8;
  }
  void count_weights(const Message& tensor) {
    weight_count += elements_in(tensor);
    weight_bytes += bytes_in(tensor);
  }

  OutlineNode read_node(std::string_view encoded, int depth) {
    if (depth > kMostNesting) throw unsupported("subgraphs nest too deeply");
    const Message message(encoded);
    const std::string_view domain = message.one(NodeField::kDomain);
    OutlineNode node{std::string(message.one(NodeField::kName)),
                     concat(domain.empty() || domain == "ai.onnx" ? "" : concat(domain, '.'),
                            message.one(NodeField::kOp)),
                     message.names(NodeField::kInput), message.names(NodeField::kOutput)};
    if (node.name.empty() && !node.results.empty()) node.name = node.results.front();
    node.reads = node.operands;
    ++operators[node.op];
    for (const std::string_view encoded_attribute : message.all(NodeField::kAttribute)) {
      const Message attribute(encoded_attribute);
      if (node.op == "Constant" && attribute.has(AttributeField::kTensor))
        count_weights(attribute.part(AttributeField::kTensor));
      if (attribute.has(AttributeField::kGraph))
        add_captures(attribute.part(AttributeField::kGraph), depth + 1, node.reads);
    }
    return node;
  }

  void add_captures(const Message& graph, int depth, Names& captures) {
    std::set<std::string> own;
    Names read;
    for (const auto& [name, field] : read_initializers(graph)) own.insert(name);
    for (const std::string_view port : graph.all(GraphField::kInput))
      own.insert(read_port(port).name);
    for (const std::string_view port : graph.all(GraphField::kOutput))
      read.push_back(read_port(port).name);
    for (const std::string_view encoded : graph.all(GraphField::kNode)) {
      const OutlineNode node = read_node(encoded, depth);
      own.insert(node.results.begin(), node.results.end());
      read.insert(read.end(), node.reads.begin(), node.reads.end());
    }
    for (const std::string& name : read) {
      if (own.insert(name).second) captures.push_back(name);
    }
  }

  // The messages that may have a tensor inside.
  enum class Kind : uint8_t { other, function, graph, node, attribute, tensor };
  struct Copy {
    Excerpt& excerpt;
    bool embeds;
  };

  static Kind kind_of_field(Kind kind, int number) {
    switch (kind) {
      case Kind::function: return number == kFunctionNode ? Kind::node : Kind::other;
      case Kind::node: return number == NodeField::kAttribute ? Kind::attribute : Kind::other;
      case Kind::graph:
        if (number == GraphField::kNode) return Kind::node;
        return number == GraphField::kInitializer ? Kind::tensor : Kind::other;
      case Kind::attribute:
        if (number == AttributeField::kGraph) return Kind::graph;
        return number == AttributeField::kTensor ? Kind::tensor : Kind::other;
      default: return Kind::other;
    }
  }

  std::string copy_of(std::string_view encoded, Kind kind, const Copy& copy) const {
    const Message message(encoded);
    if (kind == Kind::tensor)
      return message.integer(TensorField::kLocation) == 1 ? copy_of_external(message, copy)
                                                          : std::string(encoded);
    std::string made;
    for (const Message::Field& field : message.fields) {
      if (const Kind inner = kind_of_field(kind, field.number);
          inner != Kind::other && field.bytes) {
        add_field(made, field.number, copy_of(*field.bytes, inner, copy));
      } else {
        made += field.whole;
      }
    }
    return made;
  }

  std::string copy_of_external(const Message& tensor, const Copy& copy) const {
    std::map<std::string_view, std::string_view> entries;
    for (const std::string_view entry : tensor.all(TensorField::kExternal))
      entries[Message(entry).one(1)] = Message(entry).one(2);
    const std::string location(entries["location"]);
    const std::string_view file = external_file(location);
    std::string made;
    for (const Message::Field& field : tensor.fields) {
      if (!copy.embeds ||
          (field.number != TensorField::kExternal && field.number != TensorField::kLocation))
        made += field.whole;
    }
    if (!copy.embeds) {
      copy.excerpt.files[location] = file;
      return made;
    }
    size_t offset = 0;
    const std::string_view digits = entries["offset"];
    std::from_chars(digits.data(), digits.data() + digits.size(), offset);
    add_field(made, TensorField::kRaw,
              file.substr(std::min(offset, file.size()), bytes_in(tensor)));
    return made;
  }

  // A model must not be able to put another of the user's files in a report.
  std::string_view external_file(const std::string& location) const {
    if (const auto known = files_.find(location); known != files_.end()) return known->second;
    if (path_.empty()) throw invalid_input("a model from memory has no external data");
    const std::array folders{fs::canonical(fs::absolute(path_).parent_path()),
                             fs::canonical(path_).parent_path()};
    for (const fs::path& folder : folders) {
      std::error_code failure;
      const fs::path file = fs::canonical(folder / location, failure);
      const bool is_near = std::ranges::mismatch(folders[0], file).in1 == folders[0].end() ||
                           file.parent_path() == folders[1];
      if (failure || !is_near || !fs::is_regular_file(file)) continue;
      std::string content(fs::file_size(file), '\0');
      if (!std::ifstream(file, std::ios::binary).read(content.data(), std::ssize(content))) break;
      return files_[location] = std::move(content);
    }
    throw invalid_input("cannot read the external data '", location, "' in the model's folder");
  }

  Message model_;
  fs::path path_;
  Initializers initializers_;
  std::vector<std::string_view> input_ports_;
  std::vector<std::string_view> encoded_nodes_;
  mutable std::map<std::string, std::string> files_;
};

}  // namespace

std::unique_ptr<Outline> outline_of_onnx(std::string_view content, const fs::path& path) try {
  if (!content.starts_with('\x08')) return nullptr;
  Message model(content);
  if (!model.has(ModelField::kGraph) || !model.has(ModelField::kOpset)) return nullptr;
  return std::make_unique<OnnxOutline>(std::move(model), path);
} catch (const protozero::exception&) {
  return nullptr;  // The importer says what is wrong with it.
}

}  // namespace graft::inspect
