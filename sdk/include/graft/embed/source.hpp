// A model as it is stored. compile.h states what each function does.
#pragma once

#include <optional>

#include "graft/embed/model.hpp"

namespace graft::embed {

// An input as the model declares it.
struct InputSpec {
  std::string name;
  DType dtype = DType::f32;
  std::optional<Dims> dims;            // -1 for a dynamic dimension.
  std::vector<std::string> dim_names;  // One for each of `dims`, empty where it has no name.
  bool has_default = false;
};

// An empty name binds by position.
struct NamedShape {
  std::string name;
  Dims dims;
};

struct NamedTensor {
  std::string name;
  graft_tensor tensor;
};

// A `max` of -1 asks for the default range.
struct Dimension {
  std::string name;
  int64_t min = 0;
  int64_t max = -1;
};

struct CompileOptions {
  std::vector<NamedShape> shapes;
  std::vector<NamedTensor> examples;
  std::vector<std::string> outputs;
  const std::atomic<bool>* cancelled = nullptr;
  std::string* report = nullptr;  // Gets the report as JSON, also when the call throws.
  std::string database;
  bool is_for_deployment = false;
  std::vector<Dimension> dimensions;
  bool opens_all_dimensions = false;
  bool consumes_source = false;
};

struct ExportedFile {
  std::string name;
  std::string content;
};

namespace detail {

// Borrows from the options.
class COptions {
 public:
  explicit COptions(const CompileOptions& options) : outputs_(borrow_all(options.outputs)) {
    for (const auto& [name, dims] : options.shapes)
      shapes_.push_back({borrow(name), dims.data(), dims.size()});
    for (const auto& [name, tensor] : options.examples) examples_.push_back({borrow(name), tensor});
    for (const auto& [name, min, max] : options.dimensions)
      dimensions_.push_back({borrow(name), min, max});
    options_ = {.size = sizeof options_,
                .shapes = shapes_.data(),
                .shape_count = shapes_.size(),
                .examples = examples_.data(),
                .example_count = examples_.size(),
                .dimensions = dimensions_.data(),
                .dimension_count = dimensions_.size(),
                .opens_all_dimensions = options.opens_all_dimensions,
                .output_names = outputs_.data(),
                .output_name_count = outputs_.size(),
                .database = borrow(options.database),
                .is_for_deployment = options.is_for_deployment,
                .cancellation = cancellation_of(options.cancelled),
                .report = {},
                .consumes_source = options.consumes_source};
    if (options.report) {
      options.report->clear();
      options_.report = writer_to(*options.report);
    }
  }
  const graft_compile_options* get() const { return &options_; }

 private:
  std::vector<graft_named_shape> shapes_;
  std::vector<graft_named_tensor> examples_;
  std::vector<graft_str> outputs_;
  std::vector<graft_dimension> dimensions_;
  graft_compile_options options_{};
};

}  // namespace detail

class Source {
 public:
  explicit Source(graft_source* handle) : handle_(handle) {}

  bool is_artifact() const { return graft_source_is_artifact(get()) != 0; }

  void lend_file(std::string_view name, std::span<const std::byte> content) const {
    detail::check(graft_source_lend_file(get(), borrow(name), {content.data(), content.size()}));
  }

  std::vector<InputSpec> inputs(const CompileOptions& options = {}) const {
    const auto add = [](void* self, const graft_input_spec* spec) noexcept {
      InputSpec input{.name = std::string(view(spec->name)),
                      .dtype = static_cast<DType>(spec->dtype),
                      .has_default = spec->has_default != 0};
      if (spec->rank >= 0) input.dims.emplace(spec->shape, spec->shape + spec->rank);
      for (int32_t axis = 0; axis < spec->rank; ++axis)
        input.dim_names.emplace_back(view(spec->dim_names[axis]));
      static_cast<std::vector<InputSpec>*>(self)->push_back(std::move(input));
    };
    std::vector<InputSpec> all;
    detail::check(graft_source_visit_inputs(get(), detail::COptions(options).get(), add, &all));
    return all;
  }

  Model compile(const CompileOptions& options = {}) const {
    return Model(
        detail::yield<graft_model*>(graft_source_compile, get(), detail::COptions(options).get()));
  }

  std::vector<ExportedFile> export_library(std::string_view name,
                                           const CompileOptions& options = {}) const {
    const auto add = [](void* self, graft_str file_name, graft_bytes content) noexcept {
      static_cast<std::vector<ExportedFile>*>(self)->push_back(
          {std::string(view(file_name)),
           std::string(static_cast<const char*>(content.data), content.length)});
    };
    std::vector<ExportedFile> files;
    detail::check(
        graft_source_export(get(), detail::COptions(options).get(), borrow(name), add, &files));
    return files;
  }

  // What `optimize` prints, as a picture for Graphviz.
  std::string draw(const CompileOptions& options = {},
                   const std::optional<std::vector<std::string>>& passes = std::nullopt) const {
    const std::vector<graft_str> names = borrow_passes(passes);
    return detail::collect(graft_source_draw, get(), detail::COptions(options).get(),
                           passes ? names.data() : nullptr, passes ? passes->size() : 0);
  }

  // The graph's text after the target's passes, or after just `passes`.
  std::string optimize(const CompileOptions& options = {},
                       const std::optional<std::vector<std::string>>& passes = std::nullopt,
                       uint64_t element_limit = UINT64_MAX) const {
    const std::vector<graft_str> names = borrow_passes(passes);
    return detail::collect(graft_source_optimize, get(), detail::COptions(options).get(),
                           passes ? names.data() : nullptr, passes ? passes->size() : 0,
                           element_limit);
  }

  graft_source* get() const { return handle_.get(); }

 private:
  friend class Session;

  static std::vector<graft_str> borrow_passes(
      const std::optional<std::vector<std::string>>& passes) {
    std::vector<graft_str> names = passes ? detail::borrow_all(*passes) : std::vector<graft_str>();
    names.emplace_back();  // Keeps an empty list from being NULL.
    return names;
  }

  std::unique_ptr<const std::string> content_;
  detail::Handle<graft_source, graft_source_release> handle_;
};

}  // namespace graft::embed
