#include "property/opening.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "graph/text.hpp"

namespace graft::test {
namespace {

using Axes = std::vector<std::string>;

bool is_open(const std::string& extent) { return extent.find('n') != std::string::npos; }

// The numbers in `name = [1, 2]`.
Dims list_in(const std::string& attributes, std::string_view name, size_t count) {
  Dims numbers(count, 1);
  const size_t at = attributes.find(concat(name, " = ["));
  if (at == std::string::npos) return numbers;
  std::istringstream stream(attributes.substr(at + name.size() + 4));
  for (int64_t& number : numbers) (stream >> number).ignore();
  return numbers;
}

class Opener {
 public:
  Opener(Sample sample, Random& random) : sample_(std::move(sample)), random_(random) {}

  // Counts the nodes that are lost.
  int run() {
    std::vector<Definition>& values = sample_.values;
    for (Definition& value : values) {
      for (const int64_t extent : value.data.dims) value.axes.push_back(concat(extent));
    }
    is_read_.resize(values.size());
    is_read_[0] = true;
    for (size_t axis = 0; axis < values[0].axes.size(); ++axis) {
      const int64_t extent = values[0].data.dims[axis];
      if (random_.chance(0.4)) continue;
      values[0].axes[axis] = concat('n', sample_.symbols.size());
      const int64_t most = random_.chance(0.3) ? INT32_MAX : (2 * extent) + 3;
      sample_.symbols.push_back({extent, std::min(extent, random_.integer(0, 1)), most});
    }

    int lost = 0;
    for (size_t id = 1; id < values.size(); ++id) {
      if (!values[id].is_node() || open_node(id)) continue;
      values[id] = {
          .op = "input", .data = values[id].data, .axes = like_any(values[id].data.dims, id)};
      is_read_[id] = true;
      ++lost;
    }
    if (!sample_.symbols.empty() && random_.chance(0.3)) {
      sample_.outputs.push_back(values.size());
      values.push_back({.op = "extent",
                        .attributes = "value = [3 * n0 + 1]",
                        .data = Tensor::zeros(DType::i64, {})});
    }
    return lost;
  }

  Sample take() { return std::move(sample_); }

 private:
  // Tries the node as it is, and then with the parameters that only it reads opened as well.
  bool open_node(size_t id) {
    Definition& node = sample_.values[id];
    if (!node.operands.empty())
      node.attributes = open_attributes(node, sample_.values[node.operands[0]]);
    for (const bool opens_parameters : {false, true}) {
      std::map<size_t, Definition> before;
      for (const size_t operand : node.operands) before[operand] = sample_.values[operand];
      for (const size_t operand : node.operands) {
        if (opens_parameters && !is_read_[operand] && !sample_.values[operand].is_node())
          open_parameter(sample_.values[operand], node);
      }
      if (infer(id)) {
        for (const size_t operand : node.operands) is_read_[operand] = true;
        return true;
      }
      for (const size_t operand : node.operands) sample_.values[operand] = before[operand];
    }
    return false;
  }

  void open_parameter(Definition& parameter, const Definition& reader) {
    for (const size_t operand : reader.operands) {
      const Definition& other = sample_.values[operand];
      for (size_t back = 1; back <= std::min(parameter.axes.size(), other.axes.size()); ++back) {
        if (parameter.data.dims.end()[-back] != other.data.dims.end()[-back] ||
            !is_open(other.axes.end()[-back]))
          continue;
        parameter.axes.end()[-back] = other.axes.end()[-back];
        parameter.op = "input";
      }
    }
  }

  // Extents with those values from the latest values that have such.
  Axes like_any(const Dims& dims, size_t before) const {
    Axes axes;
    for (const int64_t extent : dims) {
      std::string& axis = axes.emplace_back(concat(extent));
      for (const Definition& value : std::span(sample_.values).first(before)) {
        for (size_t i = 0; i < value.axes.size() && extent > 1; ++i) {
          if (value.data.dims[i] == extent && is_open(value.axes[i])) axis = value.axes[i];
        }
      }
    }
    return axes;
  }

  static std::string open_attributes(const Definition& node, const Definition& x) {
    const Dims& dims = node.data.dims;
    Axes shape = node.axes;
    if (node.op == "slice") return open_slice(node, x);
    if (node.op == "broadcast") {
      for (size_t back = 1; back <= x.axes.size(); ++back) {
        if (is_open(x.axes.end()[-back])) shape.end()[-back] = x.axes.end()[-back];
      }
    } else if (node.op == "reshape") {
      // Each open extent becomes a factor of the first axis that has room for it.
      Dims rest = dims;
      Axes factors(dims.size());
      for (size_t axis = 0; axis < x.axes.size(); ++axis) {
        const int64_t extent = x.data.dims[axis];
        if (!is_open(x.axes[axis]) || extent == 0) continue;
        auto home = std::ranges::find(rest, extent);
        if (home == rest.end())
          home = std::ranges::find_if(rest, [&](int64_t n) { return n % extent == 0; });
        if (home == rest.end()) return "";
        *home /= extent;
        factors[home - rest.begin()] += concat(" * (", x.axes[axis], ')');
      }
      for (size_t axis = 0; axis < dims.size(); ++axis)
        shape[axis] = concat(rest[axis], factors[axis]);
    } else {
      return node.attributes;
    }
    return concat("shape = ", shape);
  }

  // The slice keeps its distance from both ends.
  static std::string open_slice(const Definition& node, const Definition& x) {
    const Dims starts = list_in(node.attributes, "starts", x.axes.size());
    const Dims steps = list_in(node.attributes, "steps", x.axes.size());
    Axes open_starts;
    Axes shape = node.axes;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      std::string& start = open_starts.emplace_back(concat(starts[axis]));
      if (!is_open(x.axes[axis])) continue;
      const int64_t extent = x.data.dims[axis];
      const int64_t stride = std::abs(steps[axis]);
      const int64_t skipped = steps[axis] > 0 ? starts[axis] : extent - 1 - starts[axis];
      if (steps[axis] < 0) start = concat(x.axes[axis], " - ", skipped + 1);
      const int64_t spare = ((extent - skipped + stride - 1) / stride) - node.data.dims[axis];
      shape[axis] = concat("max((", x.axes[axis], " + ", stride - 1, " - ", skipped, ") / ", stride,
                           " - ", spare, ", 0)");
    }
    return concat("starts = ", open_starts, ", shape = ", shape, ", steps = ", steps);
  }

  bool infer(size_t id) try {
    Sample single = sample_;
    for (const size_t operand : single.values[id].operands)
      single.values[operand] = {
          .op = "input", .data = single.values[operand].data, .axes = single.values[operand].axes};
    single.outputs = {id};
    const host::Graph graph = host::parse_graph(single.text());
    const host::Extents& shape = graph.type(graph.outputs()[0]).shape;
    host::SymbolValues values;
    for (size_t i = 0; i < sample_.symbols.size(); ++i)
      values[concat('n', i)] = sample_.symbols[i].value;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (graph.extents().substitute(shape[axis], values) != sample_.values[id].data.dims[axis])
        return false;
      sample_.values[id].axes[axis] = graph.extents().to_text(shape[axis]);
    }
    return true;
  } catch (const Error&) {
    return false;
  }

  Sample sample_;
  Random& random_;
  std::vector<bool> is_read_;
};

Tensor resized(const Tensor& tensor, const Dims& dims) {
  Tensor result = Tensor::zeros(tensor.dtype, dims);
  const int64_t width = byte_width(tensor.dtype);
  for (int64_t index = 0; index < result.size() && tensor.size() > 0; ++index) {
    int64_t source = 0;
    int64_t stride = 1;
    for (int64_t axis = tensor.rank() - 1, rest = index; axis >= 0; rest /= dims[axis--]) {
      source += rest % dims[axis] % tensor.dims[axis] * stride;
      stride *= tensor.dims[axis];
    }
    std::copy_n(tensor.bytes.begin() + (source * width), width,
                result.bytes.begin() + (index * width));
  }
  return result;
}

}  // namespace

Sample opened(const Sample& sample, Random& random) {
  Sample best;
  int fewest_lost = INT32_MAX;
  for (int attempt = 0; attempt < 4 && fewest_lost > 0; ++attempt) {
    Opener opener(sample, random);
    const int lost = opener.run();
    Sample candidate = opener.take();
    const int cost = candidate.symbols.empty() ? INT32_MAX - 1 : lost;
    if (cost >= fewest_lost) continue;
    fewest_lost = cost;
    best = std::move(candidate);
  }
  return best;
}

Tensors resized_inputs(const Sample& sample, const Dims& symbol_values) {
  host::SymbolValues values;
  for (size_t i = 0; i < symbol_values.size(); ++i) values[concat('n', i)] = symbol_values[i];
  const host::Graph graph = host::parse_graph(sample.text());
  Tensors inputs = sample.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    Dims dims = graph.type(graph.inputs()[i]).shape;
    for (int64_t& extent : dims) extent = graph.extents().substitute(extent, values);
    inputs[i] = resized(inputs[i], dims);
  }
  return inputs;
}

}  // namespace graft::test
