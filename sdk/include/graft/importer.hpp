// Writing an importer in C++. importer.h states what each function does.
#pragma once

#include <optional>

#include "graft/cxx/graph.hpp"
#include "graft/cxx/plugin.hpp"
#include "graft/importer.h"

namespace graft {

struct DeclaredDim {
  int64_t extent = -1;  // -1 if it is dynamic.
  std::string name;
};

struct DeclaredInput {
  std::string name;
  DType dtype = DType::f32;
  std::optional<std::vector<DeclaredDim>> shape;
  bool has_default = false;
};

class Import {
 public:
  Import(const graft_call* call, graft_import* import)
      : import_(import), graph_(call, import->graph) {}

  Graph& graph() { return graph_; }

  std::span<const std::byte> content() const {
    return {static_cast<const std::byte*>(import_->content.data), import_->content.length};
  }

  std::vector<std::string> output_names() const {
    std::vector<std::string> names;
    for (const graft_str name : std::span(import_->output_names, import_->output_name_count))
      names.emplace_back(view(name));
    return names;
  }

  bool inputs_only() const { return import_->inputs_only != 0; }
  bool opens_all() const {
    return GRAFT_HAS(graft_import, import_, opens_all) && import_->opens_all != 0;
  }
  bool is_for_export() const {
    return GRAFT_HAS(graft_import, import_, is_for_export) && import_->is_for_export != 0;
  }

  void set_meaning(std::string_view port, std::string_view meaning) {
    if (!GRAFT_HAS(graft_import, import_, set_meaning))
      throw unsupported("the type of '", port, "' needs a newer Graft");
    graph_.ref().check(import_->set_meaning(import_, borrow(port), borrow(meaning)));
  }

  // False if the input's default applies.
  Value add_input(const DeclaredInput& input) {
    Dims extents;
    std::vector<graft_str> names;
    if (input.shape) {
      for (const DeclaredDim& dim : *input.shape) {
        extents.push_back(dim.extent);
        names.push_back(borrow(dim.name));
      }
    }
    const int32_t rank = input.shape ? static_cast<int32_t>(extents.size()) : -1;
    const graft_input_spec spec{sizeof spec,    borrow(input.name), to_c(input.dtype), rank,
                                extents.data(), names.data(),       input.has_default};
    return yield(import_->add_input, &spec);
  }

  void add_output(std::string_view name, Value value) {
    graph_.ref().check(import_->add_output(import_, borrow(name), value.id()));
  }

  Value evaluate_shape_operand(Value value) {
    return yield(import_->evaluate_shape_operand, value.id());
  }

  Value add_external_constant(DType dtype, const Dims& dims, std::string_view relative_path,
                              uint64_t offset) {
    const graft_type type{to_c(dtype), static_cast<uint32_t>(dims.size()), dims.data()};
    return yield(import_->add_external_constant, type, borrow(relative_path), offset);
  }

  void begin_body() { graph_.ref().check(import_->begin_body(import_)); }
  uint32_t end_body(const std::vector<Value>& results) {
    uint32_t body = 0;
    graph_.ref().check(
        import_->end_body(import_, detail::ids_of(results).data(), results.size(), &body));
    return body;
  }
  Value add_parameter(Value like, uint64_t varying_axes = 0) {
    return yield(import_->add_parameter, like.id(), varying_axes);
  }
  Node add_control(std::string_view op, const std::vector<Value>& inputs,
                   const std::vector<uint32_t>& bodies) {
    const std::vector<graft_value> ids = detail::ids_of(inputs);
    const graft_node_spec spec{
        sizeof spec, borrow(op), ids.data(), ids.size(), nullptr, 0, borrow(graph_.source())};
    graft_node node = GRAFT_NONE;
    graph_.ref().check(import_->add_control(import_, &spec, bodies.data(), bodies.size(), &node));
    return {graph_.ref(), node};
  }

 private:
  template <class Function, class... Arguments>
  Value yield(Function function, Arguments... arguments) {
    graft_value value = GRAFT_NONE;
    graph_.ref().check(function(import_, arguments..., &value));
    return {graph_.ref(), value};
  }

  graft_import* import_;
  Graph graph_;
};

template <bool (*Recognizes)(std::span<const std::byte>) noexcept,
          void (*Read)(Import&, const Context&),
          std::string_view (*Explain)(std::span<const std::byte>) noexcept = nullptr>
Provided importer(std::string_view name) {
  static constexpr graft_importer kTable{
      .size = sizeof(graft_importer),
      .data = nullptr,
      .recognizes = [](void*, graft_bytes content) -> int32_t {
        return Recognizes({static_cast<const std::byte*>(content.data), content.length});
      },
      .read =
          [](void*, const graft_call* call, graft_import* handle) {
            return guard(call, [&] {
              Import import(call, handle);
              Read(import, Context(call));
            });
          },
      .explain =
          [](void*, [[maybe_unused]] graft_bytes content) {
            if constexpr (Explain == nullptr)
              return graft_str{};
            else
              return borrow(Explain({static_cast<const std::byte*>(content.data), content.length}));
          }};
  return {GRAFT_IMPORTER_INTERFACE, name, &kTable};
}

}  // namespace graft
