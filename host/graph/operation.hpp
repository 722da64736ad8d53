// An op with its attributes: the part of a node that never changes.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/type.hpp"

namespace graft::host {

struct Schema;
class Graph;

// What an `if` or a `loop` runs.
using Bodies = std::vector<std::shared_ptr<const Graph>>;
// Plugins cannot see bodies, so this attribute tells nodes with different ones apart.
inline constexpr std::string_view kIdentity = "identity";

class Operation {
 public:
  // Checks names and kinds against the schema, and fills in the defaults, some of which depend on
  // the rank of the first input.
  Operation(const Schema& schema, std::span<const graft_attribute> given, size_t input_rank,
            Bodies bodies = {});
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  const Schema& schema() const { return *schema_; }
  // Lives as long as the schema.
  std::string_view name() const;
  bool is_composite() const;
  const Bodies& bodies() const { return bodies_; }

  // All that the op has, in the schema's order.
  std::span<const graft_attribute> attributes() const { return attributes_; }
  bool is_default(size_t index, size_t input_rank) const;

  int64_t get_int(std::string_view name) const { return get_ints(name).front(); }
  // A list of integers or of extents.
  const Dims& get_ints(std::string_view name) const { return find(name).ints; }
  double get_float(std::string_view name) const { return get_floats(name).front(); }
  const std::vector<double>& get_floats(std::string_view name) const { return find(name).floats; }
  const std::string& get_string(std::string_view name) const { return find(name).text; }

 private:
  struct Stored {
    Dims ints;
    std::vector<double> floats;
    std::string text;
  };
  const Stored& find(std::string_view name) const;

  const Schema* schema_;
  Bodies bodies_;
  std::vector<Stored> stored_;
  std::vector<graft_attribute> attributes_;  // Views of `stored_`.
};

}  // namespace graft::host
