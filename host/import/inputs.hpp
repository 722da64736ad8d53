// Settling a model's inputs from the shapes and examples that the caller gave.
#pragma once

#include <optional>

#include "graft/cxx/text.hpp"
#include "graft/embed/compile.h"
#include "graph/extents.hpp"

namespace graft::host {

struct DeclaredInput {
  std::string name;
  DType dtype = DType::f32;
  std::optional<Dims> dims;  // -1 for a dynamic dimension.
  Names dim_names;           // One for each of `dims`.
  bool has_default = false;
  SymbolRanges ranges;               // Of the dimensions for which the model states one.
  std::vector<size_t> formula_axes;  // Those such as "n + 1".

  // What --dim and --shape call a dynamic dimension. Empty for a fixed one.
  std::string dimension_name(size_t axis) const;
  bool follows_from_others(size_t axis) const;

  static DeclaredInput from_c(const graft_input_spec& spec);
};

// The caller's options, checked. It borrows the examples' elements.
struct Request {
  explicit Request(const graft_compile_options& options);

  struct Given {
    std::string name;
    Dims dims;
    std::optional<DType> dtype;  // Only an example has these two.
    const std::byte* elements = nullptr;
  };
  std::vector<Given> shapes;
  std::vector<Given> examples;
  std::map<std::string, std::optional<Bounds>, std::less<>> dimensions;  // That stay open.
  bool opens_all_dimensions;
  Names output_names;
  graft_cancellation cancellation;
};

struct SettledInput {
  Type type;  // With -1 on an axis that is open.
  const std::byte* example = nullptr;
  const Request::Given* given = nullptr;
};

struct SettledInputs {
  // Those whose default applies are not among them.
  std::map<std::string, SettledInput, std::less<>> by_name;
  SymbolValues dimensions;
  SymbolRanges open;
  SymbolValues open_examples;  // What examples and shapes have on open dimensions.
};

// Dimensions of the same name get the same value. Throws if one is neither settled nor open.
SettledInputs settle_inputs(const std::vector<DeclaredInput>& declared, const Request& request);

// The names in the request that are neither an input's nor a dimension's.
Names unknown_names(const std::vector<DeclaredInput>& declared, const Request& request);

Error unknown_name_error(const std::vector<DeclaredInput>& declared, const std::string& name);

}  // namespace graft::host
