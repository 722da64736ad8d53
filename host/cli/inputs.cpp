#include "inputs.hpp"

#include <algorithm>

#include "console.hpp"
#include "files/npy.hpp"
#include "files/tensor_proto.hpp"

namespace graft::cli {
namespace {

using embed::InputSpec;
using Specs = std::vector<InputSpec>;

// Enough to tell a format, and to hold what precedes the elements.
constexpr size_t kStartBytes = 1 << 16;

// A file, or one array of an archive.
struct Given {
  std::string input;  // Empty while it is still to be bound by position.
  std::string label;  // How messages refer to it.
  Reader read;
  bool is_positional = false;
};

const InputSpec* find_input(const Specs& specs, std::string_view name) {
  const auto spec = std::ranges::find(specs, name, &InputSpec::name);
  return spec == specs.end() ? nullptr : &*spec;
}

// Such as "f32[batch, 3, ?, ?]".
std::string type_name(const InputSpec& spec) {
  if (!spec.dims) return concat(spec.dtype);
  std::vector<std::string> axes = spec.dim_names;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if ((*spec.dims)[axis] >= 0) axes[axis] = concat((*spec.dims)[axis]);
    if (axes[axis].empty()) axes[axis] = "?";
  }
  return concat(spec.dtype, axes);
}

// Lists the first few of the things that have a name.
template <class Named>
std::string quote_names(const std::vector<Named>& all) {
  constexpr size_t kShown = 8;
  std::string text = all.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(all.size(), kShown); ++i) {
    text += concat(i > 0 ? ", '" : "'", all[i].name, "'");
  }
  return all.size() > kShown ? concat(text, " and ", all.size() - kShown, " more") : text;
}

// Splits [NAME=]FILE. Both names and paths may contain '=', so what exists decides.
std::pair<std::string, std::string> split_argument(const std::string& argument,
                                                   const Specs& specs) {
  const auto exists = [](const std::string& path) {
    std::error_code unreadable;
    return std::filesystem::exists(path, unreadable);
  };
  std::pair<std::string, std::string> best{"", argument};
  for (const InputSpec& spec : specs) {
    if (!argument.starts_with(spec.name + '=')) continue;
    const std::string path = argument.substr(spec.name.size() + 1);
    if (exists(path)) return {spec.name, path};
    if (!exists(argument)) best = {spec.name, path};
  }
  const size_t equals = argument.find('=');
  if (best.first.empty() && !exists(argument) && exists(argument.substr(equals + 1))) {
    const std::string name = argument.substr(0, equals);
    Names known(specs.size());
    std::ranges::transform(specs, known.begin(), &InputSpec::name);
    throw usage_error("the model has no input '", name, "'; it has ", quote_names(specs),
                      near_name(name, known));
  }
  return best;
}

bool is_regular(const std::string& path) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(path, unreadable);
}

// Arrays bind by their names. Those that numpy.savez numbered, or a lone one, bind by position.
void add_archive(const Given& archive, const Specs& specs, std::vector<Given>& given) {
  std::vector<NpzEntry> entries = is_regular(archive.label)
                                      ? open_npz(archive.label)
                                      : unpack_npz(std::string(archive.read(kAllBytes)));
  const size_t given_before = given.size();
  std::vector<NpzEntry> unused;
  for (NpzEntry& entry : entries) {
    const bool is_lone = entries.size() == 1;
    const bool has_name = find_input(specs, entry.name) != nullptr;
    const bool is_wanted = archive.input.empty() ? has_name || entry.name.starts_with("arr_")
                                                 : entry.name == archive.input;
    if (is_wanted || is_lone) {
      given.push_back({archive.input.empty() && has_name ? entry.name : archive.input,
                       concat(archive.label, ", array '", entry.name, "'"), std::move(entry.read)});
    } else {
      unused.push_back({entry.name});
    }
  }
  if (given.size() == given_before) {
    throw invalid_input("it holds ", quote_names(unused), ", and the model takes ",
                        archive.input.empty() ? quote_names(specs) : "'" + archive.input + "'");
  }
  if (!unused.empty() && archive.input.empty()) {
    log(GRAFT_LOG_NOTICE, concat(archive.label, ": no input is named ", quote_names(unused)));
  }
}

std::vector<Given> read_files(const std::vector<std::string>& arguments, const Specs& specs) {
  std::vector<Given> given;
  for (const std::string& argument : arguments) {
    Given file;
    std::tie(file.input, file.label) = split_argument(argument, specs);
    about(std::string(file.label), [&] {
      file.read = open_file(file.label);
      // A pipe's writer may not get to the next pipe before this one is drained.
      if (!is_regular(file.label) && &argument != &arguments.back()) file.read(kAllBytes);
      if (is_npz(file.read(kStartBytes))) return add_archive(file, specs, given);
      given.push_back(std::move(file));
    });
  }
  return given;
}

// The inputs that have neither a default nor a file.
Specs lacking(Specs specs, const std::vector<Given>& given) {
  std::erase_if(specs, [&](const InputSpec& spec) {
    return spec.has_default || std::ranges::count(given, spec.name, &Given::input) > 0;
  });
  return specs;
}

// After a cut, files bind to the inputs that remain, unless there are too many for those.
void bind_by_position(std::vector<Given>& given, const Specs& needed, const Specs& declared) {
  const auto count = std::ranges::count(given, "", &Given::input);
  Specs open = lacking(needed, given);
  if (count > std::ssize(open)) open = lacking(declared, given);
  auto next = open.begin();
  for (Given& file : given) {
    if (!file.input.empty()) continue;
    if (next == open.end()) {
      throw usage_error("no input is left for ", file.label, "; the model has ",
                        quote_names(declared));
    }
    file.input = next++->name;
    file.is_positional = true;
  }
}

// The declared shape, with what --shape says about it.
Dims picture_shape(const InputSpec& spec, const std::vector<embed::NamedShape>& shapes) {
  Dims shape = spec.dims.value_or(Dims{1, 3, -1, -1});
  for (const auto& [name, dims] : shapes) {
    if (name == spec.name || (name.empty() && dims.size() == shape.size())) return dims;
    for (size_t axis = 0; axis < spec.dim_names.size() && dims.size() == 1; ++axis) {
      if (!name.empty() && spec.dim_names[axis] == name) shape[axis] = dims.front();
    }
  }
  return shape;
}

void check_fit(const ArrayType& type, const InputSpec& spec) {
  const auto fits = [](int64_t given, int64_t wanted) { return wanted < 0 || given == wanted; };
  if (spec.dims && !std::ranges::equal(type.shape, *spec.dims, fits)) {
    throw invalid_input("it has the shape ", type.shape);
  }
  check_same_kind(type.dtype, spec.dtype);
}

// The wrong file may be larger than the memory.
void check_header(const Given& file, const InputSpec& spec, const Options& options) {
  const std::string_view start = file.read(kStartBytes);
  if (is_npy(start)) return check_fit(peek_npy(file.read), spec);
  if (is_image(start))
    return check_takes_picture(spec.dtype, picture_shape(spec, options.shapes), options.image);
  if (start.empty()) throw invalid_input("it is empty");
  if (start.starts_with("version https://git-lfs")) {
    throw invalid_input("it is a Git LFS pointer; 'git lfs pull' fetches the file itself");
  }
  if (!resembles_tensor_proto(start)) {
    throw invalid_input("it is not a .npy, .npz, ONNX .pb, PNG or JPEG file");
  }
  if (start.size() < kStartBytes) return;
  if (const std::optional<ArrayType> type = peek_tensor_proto(start)) check_fit(*type, spec);
}

Tensor decode(const Given& file, const InputSpec& spec, const Specs& specs,
              const Options& options) {
  const std::string_view contents = file.read(kAllBytes);
  if (is_npy(contents)) return parse_npy(contents);
  if (is_image(contents)) {
    return image_to_array(decode_image(contents), spec.dtype, picture_shape(spec, options.shapes),
                          options.image);
  }
  TensorProto tensor = parse_tensor_proto(contents);
  if (file.is_positional && tensor.name != spec.name && find_input(specs, tensor.name)) {
    throw usage_error("its tensor is named after another input; say which is meant, as in --input ",
                      tensor.name, '=', file.label);
  }
  return std::move(tensor.array);
}

Tensor fit(Tensor array, const Given& file, const InputSpec& spec) {
  check_fit({array.dtype, array.dims}, spec);
  if (array.dtype == spec.dtype) return array;
  Tensor converted = convert(array, spec.dtype);
  log(GRAFT_LOG_NOTICE, concat(file.label, ": converted from ", array.dtype, " to ", spec.dtype,
                               " for input '", spec.name, "'"));
  return converted;
}

// A cut may be there to avoid an input that Graft cannot take.
Specs inputs_before_cut(const Job& job, const embed::Source& source, const Specs& needed) try {
  return job.cut().empty() ? needed : source.inputs({.cancelled = job.cancelled()});
} catch (const Error& error) {
  if (error.code() != GRAFT_UNSUPPORTED) throw;
  return needed;
}

}  // namespace

Inputs read_inputs(const Job& job, const embed::Source& source) {
  const Options& options = job.options();
  if (options.inputs.empty()) return {};
  const Specs needed = source.inputs({.outputs = job.cut(), .cancelled = job.cancelled()});
  const Specs declared = inputs_before_cut(job, source, needed);
  std::vector<Given> given = read_files(options.inputs, declared);
  bind_by_position(given, needed, declared);

  const auto for_each_file = [&](const auto& action) {
    for (Given& file : given) {
      if (std::ranges::count(given, file.input, &Given::input) > 1) {
        throw usage_error("input '", file.input, "' is given more than once");
      }
      const InputSpec* spec = find_input(needed, file.input);
      if (!spec) continue;
      about(concat(file.label, ", for input '", spec->name, "' of ", type_name(*spec)),
            [&] { action(file, *spec); });
    }
  };
  for_each_file([&](Given& file, const InputSpec& spec) { check_header(file, spec, options); });
  Inputs inputs;
  for_each_file([&](Given& file, const InputSpec& spec) {
    inputs.push_back({spec.name, fit(decode(file, spec, declared, options), file, spec)});
    file.read = nullptr;
  });
  return inputs;
}

void stage_array(StagedFiles& files, const std::filesystem::path& path, const Tensor& array) {
  if (array.dtype != DType::bf16) return files.add_file(path, {npy_header(array), array.chars()});
  log(GRAFT_LOG_NOTICE, concat(path.string(), " holds f32, since .npy has no bf16"));
  stage_array(files, path, convert(array, DType::f32));
}

void require_all_inputs(const embed::Model& model, const Inputs& inputs) {
  std::vector<embed::Port> left = model.inputs();
  std::erase_if(left, [&](const embed::Port& port) {
    return port.bound_value || std::ranges::count(inputs, port.name, &NamedArray::name) > 0;
  });
  if (left.empty()) return;
  throw usage_error("no --input was given for ", quote_names(left),
                    left.size() == 1 ? concat(", which takes ", left[0].dtype, left[0].dims) : "");
}

}  // namespace graft::cli
