#include "inference.hpp"

#include <algorithm>
#include <random>

namespace graft::cli {
namespace {

// Not bound by the limits on files: the host has accepted this size already.
Array buffer_for(const embed::Port& port) {
  Array array{.dtype = port.dtype, .shape = port.dims};
  array.bytes.resize(port.byte_size());
  return array;
}

void randomize(Array& array, std::minstd_rand& random) {
  std::uniform_real_distribution<float> fraction;
  for (int64_t i = 0; i < array.size(); ++i) {
    array.set(i, is_float(array.dtype) ? fraction(random) : std::round(fraction(random)));
  }
}

}  // namespace

Inference::Inference(const Job& job, const embed::Model& model, Inputs given)
    : job_(job), model_(model) {
  model.load();
  std::minstd_rand random;
  for (const embed::Port& port : model.inputs()) {
    const auto file = std::ranges::find(given, port.name, &NamedArray::name);
    Array& array =
        inputs_.emplace_back(file != given.end() ? std::move(file->array) : buffer_for(port));
    if (file == given.end() && port.bound_value) {
      std::ranges::transform(*port.bound_value, array.bytes.begin(), std::to_integer<char>);
    } else if (file == given.end()) {
      randomize(array, random);
      if (!is_float(port.dtype)) made_up_integers_.push_back(inputs_.size() - 1);
    }
  }
  for (const embed::Port& port : model.outputs()) outputs_.push_back(buffer_for(port));

  const auto view_of = [](const Array& array) {
    return embed::tensor_view(array.dtype, array.shape, array.bytes.data());
  };
  std::ranges::transform(inputs_, std::back_inserter(input_views_), view_of);
  std::ranges::transform(outputs_, std::back_inserter(output_views_), view_of);
}

void Inference::run(embed::RunOptions options) {
  options.cancelled = job_.cancelled();
  if (*options.cancelled) throw Error(GRAFT_CANCELLED, "interrupted");
  model_.run(input_views_, output_views_, options);
}

void Inference::settle_made_up_indices() try {
  if (!made_up_integers_.empty()) run();
} catch (const Error& error) {
  if (error.code() != GRAFT_INVALID_INPUT) throw;
  for (const size_t index : made_up_integers_) std::ranges::fill(inputs_[index].bytes, 0);
}

}  // namespace graft::cli
