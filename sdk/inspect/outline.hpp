// A model in its own terms: the nodes and values that its author named.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "graft/cxx/dtype.hpp"
#include "graft/cxx/text.hpp"

namespace graft::inspect {

// An input or an output.
struct Declared {
  std::string name;
  std::string value;  // What nodes call it.
  std::string type;
  std::optional<Names> axes;  // Numbers, names or formulas.
  bool has_default = false;
};

struct DeclaredDimension {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
  bool is_from_data = false;
};

struct OutlineNode {
  std::string name;
  std::string op;
  Names operands;
  Names results;
  Names sources;  // In graph text, the names after `from`.
  Names reads;    // The operands, and what it needs besides.
};

struct ValueType {
  DType dtype;
  Dims dims;
};

// A part of a model. What its nodes read is made by one of them, fed, or else declared as it was.
struct Selection {
  std::vector<size_t> nodes;  // Each after those that it reads from.
  std::map<std::string, ValueType> fed;
  Names outputs;
  std::map<std::string, ValueType> output_types;  // Where they are known.
  bool embeds_external_data = false;
};

// That part as a model of its own.
struct Excerpt {
  std::string content;
  std::map<std::string, std::string_view> files;  // Its external data, which the outline holds.
};

class Outline {
 public:
  Outline() = default;
  Outline(const Outline&) = delete;
  Outline& operator=(const Outline&) = delete;
  virtual ~Outline() = default;

  virtual Excerpt excerpt(const Selection& selection) const = 0;

  // The value that a name stands for: an output's, its own, or a node's first. Throws
  // `usage_error`, with a near name.
  std::string find_value(const std::string& name) const;
  Names known_names() const;

  // Indices of the nodes that these values need, each after those that it reads from.
  std::vector<size_t> nodes_behind(const Names& values) const;

  std::string format;     // For people.
  std::string extension;  // Of a file that holds an excerpt.
  std::vector<Declared> inputs;
  std::vector<Declared> outputs;
  Names constants;
  std::vector<DeclaredDimension> dimensions;  // Those with a stated range.
  std::vector<OutlineNode> nodes;

  // These count what is in bodies too.
  std::map<std::string, int64_t> operators;
  std::map<std::string, int64_t> opsets;
  uint64_t weight_count = 0;
  uint64_t weight_bytes = 0;
};

// Both yield null for content of another format. They take only what the host has accepted, and
// borrow it. External data lies beside `path`.
std::unique_ptr<Outline> outline_of_onnx(std::string_view content,
                                         const std::filesystem::path& path);
std::unique_ptr<Outline> outline_of_text(std::string_view content);

}  // namespace graft::inspect
