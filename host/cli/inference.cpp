#include "inference.hpp"

#include <algorithm>
#include <map>
#include <random>

namespace graft::cli {
namespace {

// Not bound by the limits on files: the host has accepted this size already.
Tensor buffer_for(const embed::Port& port) {
  Tensor array{.dtype = port.dtype, .dims = port.dims};
  if (!port.is_open()) array.bytes.resize(port.byte_size());
  return array;
}

// The shapes of the inputs, from the files and from --shape. The host has checked both.
class InputShapes {
 public:
  InputShapes(const std::vector<embed::Port>& ports, const Inputs& files,
              const std::vector<embed::NamedShape>& shapes) {
    for (const auto& [name, dims] : shapes) {
      if (std::ranges::count(ports, name, &embed::Port::name) > 0) {
        by_input_[name] = dims;
      } else if (dims.size() == 1) {
        by_dimension_[name] = dims.front();
      }
    }
    auto next = ports.begin();
    for (const auto& [name, dims] : shapes) {
      while (next != ports.end() && (next->has_default || by_input_.contains(next->name))) ++next;
      if (name.empty() && next != ports.end()) by_input_[next->name] = dims;
    }
    for (const auto& [name, array] : files) by_input_[name] = array.dims;
    for (const embed::Port& port : ports) {
      const auto known = by_input_.find(port.name);
      for (size_t axis = 0; known != by_input_.end() && axis < port.dims.size(); ++axis)
        by_dimension_[port.dim_names[axis]] = known->second.at(axis);
    }
  }

  Dims of(const embed::Port& port) const {
    if (const auto known = by_input_.find(port.name); known != by_input_.end())
      return known->second;
    Dims dims = port.dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] >= 0) continue;
      const std::string& name = port.dim_names[axis];
      const auto known = by_dimension_.find(name);
      if (known == by_dimension_.end()) {
        throw usage_error("the dimension '", name, "' of input '", port.name, "' is open (",
                          port.min_dims[axis], "..", port.max_dims[axis],
                          "); give the input, its shape, or --shape ", name, "=N");
      }
      dims[axis] = known->second;
    }
    return dims;
  }

 private:
  std::map<std::string, Dims> by_input_;
  std::map<std::string, int64_t> by_dimension_;
};

void randomize(Tensor& array, std::minstd_rand& random) {
  std::uniform_real_distribution<float> fraction;
  for (int64_t i = 0; i < array.size(); ++i) {
    array.set(i, is_float(array.dtype) ? fraction(random) : std::round(fraction(random)));
  }
}

}  // namespace

Inference::Inference(const Job& job, const embed::Model& model, Inputs given)
    : job_(job), model_(model) {
  model.load();
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): the same inputs each time.
  const InputShapes shapes(model.inputs(), given, job.options().shapes);
  for (const embed::Port& port : model.inputs()) {
    const auto file = std::ranges::find(given, port.name, &NamedArray::name);
    Tensor& array =
        inputs_.emplace_back(file != given.end() ? std::move(file->array)
                             : port.is_open()    ? checked_zeros(port.dtype, shapes.of(port))
                                                 : buffer_for(port));
    if (file == given.end() && port.bound_value) {
      std::ranges::copy(*port.bound_value, array.bytes.begin());
    } else if (file == given.end()) {
      randomize(array, random);
      if (!is_float(port.dtype)) made_up_integers_.push_back(inputs_.size() - 1);
    }
  }
  for (const embed::Port& port : model.outputs()) outputs_.push_back(buffer_for(port));

  for (const Tensor& array : inputs_)
    input_views_.push_back(embed::tensor_view(array.dtype, array.dims, array.bytes.data()));
}

void Inference::run(embed::RunOptions options) {
  options.cancelled = job_.cancelled();
  if (*options.cancelled) throw Error(GRAFT_CANCELLED, "interrupted");
  const auto allocate = [&](size_t index, const graft_tensor& tensor, size_t byte_count) {
    Tensor& output = outputs_[index];
    output.dims.assign(tensor.shape, tensor.shape + tensor.rank);
    output.bytes.resize(byte_count);
    return output.bytes.data();
  };
  model_.run(input_views_, allocate, options);
}

void Inference::settle_made_up_indices() try {
  if (!made_up_integers_.empty()) run();
} catch (const Error& error) {
  if (error.code() != GRAFT_INVALID_INPUT) throw;
  for (const size_t index : made_up_integers_)
    std::ranges::fill(inputs_[index].bytes, std::byte{0});
}

}  // namespace graft::cli
