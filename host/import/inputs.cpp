#include "import/inputs.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/limits.hpp"
#include "runtime/tensors.hpp"

namespace graft::host {
namespace {

using Given = Request::Given;

std::string describe(const DeclaredInput& input) {
  if (!input.dims) return concat(input.dtype, " of any shape");
  Names dims;
  for (size_t axis = 0; axis < input.dims->size(); ++axis) {
    const std::string& name = input.dim_names[axis];
    dims.push_back((*input.dims)[axis] >= 0 ? concat((*input.dims)[axis])
                   : name.empty()           ? "?"
                                            : name);
  }
  return concat(input.dtype, '[', join(dims), ']');
}

// A wrong tensor is bad input, and a wrong flag is bad usage.
template <class... Parts>
Error mismatch(const Given& given, const Parts&... parts) {
  return {given.dtype ? GRAFT_INVALID_INPUT : GRAFT_INVALID_USAGE, concat(parts...)};
}

Names input_names(const std::vector<DeclaredInput>& declared) {
  Names names(declared.size());
  std::ranges::transform(declared, names.begin(), &DeclaredInput::name);
  return names;
}

// Adds those that are not among `names` yet.
Names with_dimension_names(Names names, const std::vector<DeclaredInput>& declared) {
  for (const DeclaredInput& input : declared) {
    for (size_t axis = 0; axis < input.dim_names.size(); ++axis) {
      const std::string name = input.dimension_name(axis);
      if (!name.empty() && !contains(names, name)) names.push_back(name);
    }
  }
  return names;
}

// A placeholder such as "None" stands for all dimensions that have it.
Names dimensions_called(const std::string& name, const std::vector<DeclaredInput>& declared) {
  Names meant;
  for (const DeclaredInput& input : declared) {
    for (size_t axis = 0; axis < input.dim_names.size() && !name.empty(); ++axis) {
      if (const std::string own = input.dimension_name(axis);
          own == name || input.dim_names[axis] == name)
        meant.push_back(own);
    }
  }
  return meant;
}

class Settler {
 public:
  Settler(const std::vector<DeclaredInput>& declared, const Request& request)
      : declared_(declared),
        is_cut_(!request.output_names.empty()),
        given_(declared.size()),
        dim_names_(with_dimension_names({}, declared)) {
    for (size_t i = 0; i < declared.size(); ++i) index_of_.emplace(declared[i].name, i);
    for (const auto& [name, range] : request.dimensions) {
      const Names meant = dimensions_called(name, declared);
      for (const std::string& one : meant) result_.open[one] = range.value_or(default_range(one));
      if (meant.empty() && !is_cut_) {
        throw usage_error(
            dim_names_.empty()
                ? concat("the model has no dynamic dimension, so none named '", name, "'")
                : unknown_name("dimension", name, dim_names_));
      }
    }
    assign(request.shapes);
    for (const std::string& name : dim_names_) {
      if (request.opens_all_dimensions && !result_.dimensions.contains(name))
        result_.open.try_emplace(name, default_range(name));
    }
    assign(request.examples);
  }

  SettledInputs settle() && {
    for (size_t i = 0; i < declared_.size(); ++i) {
      const DeclaredInput& input = declared_[i];
      if (input.has_default && !given_[i]) continue;
      SettledInput& settled = result_.by_name[input.name] = {
          {input.dtype, given_[i] ? given_[i]->dims : derive_dims(input)}, nullptr, given_[i]};
      for (size_t axis = 0; axis < input.dim_names.size(); ++axis) {
        if (result_.open.contains(input.dimension_name(axis))) settled.type.shape[axis] = -1;
      }
      if (given_[i] && settled.type.is_static()) settled.example = given_[i]->elements;
    }
    for (const auto& [name, range] : result_.open)
      result_.open_examples.insert(result_.dimensions.extract(name));
    return std::move(result_);
  }

 private:
  Bounds default_range(const std::string& name) const {
    for (const DeclaredInput& input : declared_) {
      if (const auto stated = input.ranges.find(name); stated != input.ranges.end())
        return stated->second;
    }
    return {0, GRAFT_DEFAULT_MAX_DIMENSION};
  }

  void assign(const std::vector<Given>& all) {
    std::vector<bool> is_taken(declared_.size());
    for (const Given& given : all) {
      if (given.name.empty()) continue;
      const auto found = index_of_.find(given.name);
      if (found == index_of_.end()) {
        assign_dimension(given);
        continue;
      }
      if (is_taken[found->second]) throw usage_error("the input '", given.name, "' is given twice");
      is_taken[found->second] = true;
      accept(found->second, given);
    }
    size_t next = 0;
    for (const Given& given : all) {
      if (!given.name.empty()) continue;
      while (next < declared_.size() && (is_taken[next] || declared_[next].has_default)) ++next;
      if (next == declared_.size()) {
        throw usage_error("more inputs are given than the model takes",
                          declared_.empty() ? "" : ": ", join(input_names(declared_)));
      }
      accept(next++, given);
    }
  }

  void assign_dimension(const Given& given) {
    if (const Names meant = dimensions_called(given.name, declared_);
        !given.dtype && !meant.empty()) {
      if (given.dims.size() != 1)
        throw usage_error("the dimension '", given.name, "' takes one number, not ", given.dims);
      for (const std::string& name : meant) bind(name, given.dims[0], "--shape", given);
      return;
    }
    // The cut may have removed the input.
    if (is_cut_) return;
    if (given.dtype) throw usage_error(unknown_name("input", given.name, input_names(declared_)));
    throw unknown_name_error(declared_, given.name);
  }

  void accept(size_t index, const Given& given) {
    const DeclaredInput& input = declared_[index];
    const auto fits = [](int64_t declared, int64_t dim) { return declared < 0 || declared == dim; };
    if (given.dtype.value_or(input.dtype) != input.dtype ||
        (input.dims && !std::ranges::equal(*input.dims, given.dims, fits))) {
      throw mismatch(given, "input '", input.name, "': the model takes ", describe(input), ", not ",
                     given.dtype.value_or(input.dtype), given.dims);
    }
    if (given_[index] && given_[index]->dims != given.dims) {
      throw mismatch(given, "input '", input.name, "': the tensor has the shape ", given.dims,
                     ", and --shape says ", given_[index]->dims);
    }
    given_[index] = &given;
    for (size_t axis = 0; axis < input.dim_names.size(); ++axis) {
      if (const std::string name = input.dimension_name(axis); !name.empty())
        bind(name, given.dims[axis], concat("input '", input.name, "'"), given);
    }
  }

  void bind(const std::string& name, int64_t extent, const std::string& origin,
            const Given& given) {
    const auto [entry, is_new] = result_.dimensions.try_emplace(name, extent);
    if (is_new) origins_[name] = origin;
    const auto open = result_.open.find(name);
    const std::string range =
        open == result_.open.end() ? "" : concat(open->second.min, "..", open->second.max);
    if (entry->second != extent) {
      throw mismatch(given, "the dimension '", name, range.empty() ? "'" : "' (" + range + ")",
                     " is ", entry->second, " in ", origins_[name], " but ", extent, " in ",
                     origin);
    }
    if (!range.empty() && (extent < open->second.min || extent > open->second.max)) {
      throw mismatch(given, "the dimension '", name, "' is ", extent, " in ", origin,
                     ", outside its range ", range);
    }
  }

  Dims derive_dims(const DeclaredInput& input) const {
    if (!input.dims) {
      throw usage_error("input '", input.name, "' has no declared shape; give it with --shape ",
                        input.name, "=DxDx..., or give the input");
    }
    Dims dims = *input.dims;
    Names open;
    Names suggestion;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const std::string& name = input.dim_names[axis];
      const std::string key = input.dimension_name(axis);
      if (const auto bound = result_.dimensions.find(key); bound != result_.dimensions.end())
        dims[axis] = bound->second;
      if (dims[axis] < 0 && !result_.open.contains(key) && !input.follows_from_others(axis))
        open.push_back(name.empty() ? concat(axis) : concat("'", name, "'"));
      suggestion.push_back(concat(dims[axis] < 0 ? 1 : dims[axis]));
    }
    if (open.empty()) return dims;
    throw usage_error("input '", input.name, "' is ", describe(input), ", and its dimension",
                      open.size() > 1 ? "s " : " ", join(open), open.size() > 1 ? " have" : " has",
                      " no value; give the input, or a shape such as --shape ", input.name, '=',
                      join(suggestion, "x"), ", or keep dimensions open with --dim");
  }

  const std::vector<DeclaredInput>& declared_;
  bool is_cut_;
  std::vector<const Given*> given_;
  std::unordered_map<std::string_view, size_t> index_of_;
  Names dim_names_;
  std::map<std::string, std::string> origins_;
  SettledInputs result_;
};

}  // namespace

std::string DeclaredInput::dimension_name(size_t axis) const {
  if (!dims || (*dims)[axis] >= 0 || follows_from_others(axis)) return "";
  // Exporters write these for every dimension that they do not know.
  static const Names kPlaceholders = split("None none null unknown unk dynamic * _ -1", ' ');
  const std::string& own = dim_names[axis];
  const bool is_nameless = own.empty() || (contains(kPlaceholders, own) && !ranges.contains(own));
  return is_nameless ? concat(name, ':', axis) : own;
}

bool DeclaredInput::follows_from_others(size_t axis) const {
  return std::ranges::count(formula_axes, axis) > 0;
}

DeclaredInput DeclaredInput::from_c(const graft_input_spec& spec) {
  DeclaredInput input{.name = std::string(view(spec.name)),
                      .dtype = Type::from_c({spec.dtype, 0, nullptr}).dtype,
                      .has_default = spec.has_default != 0};
  if (spec.rank > static_cast<int32_t>(kMaxRank))
    throw unsupported("input '", input.name, "' has rank ", spec.rank, ", above the limit of ",
                      kMaxRank);
  if (spec.rank >= 0) input.dims.emplace();
  for (int32_t axis = 0; axis < spec.rank; ++axis) {
    input.dims->push_back(std::max<int64_t>(spec.shape[axis], -1));
    const std::string_view name =
        spec.dim_names && spec.shape[axis] < 0 ? view(spec.dim_names[axis]) : "";
    // Some exporters call every dynamic dimension "?".
    input.dim_names.emplace_back(name == "?" ? "" : name);
  }
  return input;
}

Request::Request(const graft_compile_options& options)
    : opens_all_dimensions(options.opens_all_dimensions != 0), cancellation(options.cancellation) {
  for (const auto& [name, min, max] : std::span(options.dimensions, options.dimension_count)) {
    if (max != -1 && (min < 0 || min > max || max > kMaxExtent))
      throw usage_error(min, "..", max, " is no range for the dimension '", view(name), "'");
    if (!dimensions.emplace(view(name), max == -1 ? std::optional<Bounds>() : Bounds{min, max})
             .second)
      throw usage_error("the dimension '", view(name), "' is given two ranges");
  }
  for (const graft_named_shape& shape : std::span(options.shapes, options.shape_count)) {
    const Given& given = shapes.emplace_back(
        Given{std::string(view(shape.name)), Dims(shape.shape, shape.shape + shape.rank)});
    if (std::ranges::any_of(given.dims, [](int64_t dim) { return dim < 0; }))
      throw usage_error("the shape ", given.dims, " has a negative dimension");
  }
  for (const graft_named_tensor& example : std::span(options.examples, options.example_count)) {
    concerning(concat("example ", examples.size()), [&] { check_layout(example.tensor); });
    const Type type = type_of(example.tensor);
    examples.push_back(
        {std::string(view(example.name)), type.shape, type.dtype, address_of(example.tensor)});
  }
  for (const graft_str name : std::span(options.output_names, options.output_name_count))
    output_names.emplace_back(view(name));
}

SettledInputs settle_inputs(const std::vector<DeclaredInput>& declared, const Request& request) {
  return Settler(declared, request).settle();
}

Names unknown_names(const std::vector<DeclaredInput>& declared, const Request& request) {
  Names unknown;
  const auto consider = [&](const std::string& name) {
    if (!name.empty() && !contains(input_names(declared), name) &&
        dimensions_called(name, declared).empty())
      unknown.push_back(name);
  };
  for (const Given& given : request.shapes) consider(given.name);
  for (const Given& given : request.examples) consider(given.name);
  for (const auto& [name, range] : request.dimensions) consider(name);
  return unknown;
}

Error unknown_name_error(const std::vector<DeclaredInput>& declared, const std::string& name) {
  const Names known = with_dimension_names(input_names(declared), declared);
  const char* kind = known.size() > declared.size() ? "input or dimension" : "input";
  return usage_error(unknown_name(kind, name, known));
}

}  // namespace graft::host
