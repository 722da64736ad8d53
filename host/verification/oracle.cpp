#include "verification/oracle.hpp"

#include <cmath>
#include <set>

#include "partition/partitioner.hpp"
#include "runtime/tensors.hpp"
#include "verification/trial.hpp"

namespace graft::host {
namespace {

// Ten times the error of the least exact bundled kernel, relative to an output's scale.
constexpr double kTolerance = 1e-4;
// Approximate functions err by about this much however small their result is.
constexpr double kLeastAllowed = 1e-6;

// A graph may magnify rounding errors, or jump with them. How far shows when it is given noise of
// this share of the tolerance, and a right answer may be off by some times as much.
constexpr double kNoise = 1.0 / 32;
constexpr double kLeeway = 8;
// Smaller constants are exponents, thresholds and the like, which are meant exactly.
constexpr int64_t kLeastWeights = 8;

HostTensors make_up_inputs(const Compilation& compilation, const Graph& graph, int64_t size,
                           int64_t step, Bounds integers) {
  ExtentTable& extents = graph.extents();
  const auto example_of = [&](graft_value input) -> const HostTensor* {
    const auto found = compilation.examples.find(graph.value(input).name);
    if (found == compilation.examples.end()) return nullptr;
    const auto& [type, elements] = found->second;
    return fits_type(view_of(type, elements), graph.type(input)) ? &found->second : nullptr;
  };
  SymbolValues values;
  for (const graft_value input : graph.inputs()) {
    const HostTensor* example = example_of(input);
    for (size_t axis = 0; example && axis < example->type.shape.size(); ++axis) {
      if (const std::string_view name = extents.name_of(graph.type(input).shape[axis]);
          !name.empty())
        values.emplace(name, example->type.shape[axis]);
    }
  }
  for (const graft_extent symbol : graph.symbols()) {
    const auto [min, max] = extents.bounds(symbol);
    values.emplace(extents.name_of(symbol), std::clamp(size, min, max));
    size += step;
  }

  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): each compile checks the same.
  HostTensors inputs;
  for (const graft_value input : graph.inputs()) {
    if (const HostTensor* example = example_of(input)) {
      inputs.push_back(*example);
      continue;
    }
    Type type = graph.type(input);
    for (graft_extent& extent : type.shape) extent = extents.substitute(extent, values);
    constexpr int64_t kMostOpenElements = 1 << 22;
    if (type != graph.type(input) && element_count(type.shape) > kMostOpenElements)
      throw invalid_input("the input '", graph.value(input).name, "' would be too large");
    const int64_t highest = type.dtype == DType::boolean ? 1 : integers.max;
    inputs.push_back({type, made_up(type, random, integers.min, highest)});
  }
  return inputs;
}

// The same seed with the opposite `noise` moves each element the other way, so a value that is
// near a jump crosses it one of the two times.
Constant disturbed(const HostTensor& tensor, double noise, std::mt19937& random) {
  if (!is_float(tensor.type.dtype)) return tensor.elements;
  // Less than the last place of a narrow type would be rounded away.
  noise = std::copysign(std::max(std::abs(noise), tolerance_of(tensor.type.dtype) / 4), noise);
  std::byte* elements = nullptr;
  Constant result = Constant::allocate(tensor.type.byte_size(), &elements);
  const int64_t count = element_count(tensor.type.shape);
  for (int64_t i = 0; i < count; ++i)
    store_element(tensor.type.dtype, elements, i,
                  tensor.at(i) * (1 + (random() % 2 ? noise : -noise)));
  return result;
}

std::set<graft_value> constants_of(const Graph& graph) {
  std::set<graft_value> constants;
  for (const graft_node node : graph.nodes()) {
    for (const graft_value input : graph.node(node).inputs) {
      if (graph.value(input).constant) constants.insert(input);
    }
  }
  return constants;
}

HostTensors run_with_noise(const Compilation& compilation, const Expectation& expected,
                           double noise) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): see above.
  Graph graph = expected.graph;
  for (const graft_value id : constants_of(graph)) {
    const HostTensor weights{graph.type(id), *graph.value(id).constant};
    if (element_count(weights.type.shape) >= kLeastWeights)
      graph.replace(id, graph.add_constant(weights.type, disturbed(weights, noise, random)));
  }
  HostTensors inputs = expected.inputs;
  for (HostTensor& input : inputs) input.elements = disturbed(input, noise, random);
  return run_on_reference(compilation, graph, inputs);
}

// For each output, how far the noise moves it: without bound if it changes its shape.
std::vector<double> drifts_of(const Compilation& compilation, const Expectation& expected,
                              double noise) {
  std::vector<double> drifts(expected.outputs.size());
  for (const double signed_noise : {noise, -noise}) {
    HostTensors noisy;
    try {
      noisy = run_with_noise(compilation, expected, signed_noise);
    } catch (const Error& error) {
      if (error.code() == GRAFT_CANCELLED) throw;
      continue;  // The noise has pushed an index out of its range, which excuses nothing.
    }
    for (size_t i = 0; i < drifts.size(); ++i) {
      const HostTensor& clean = expected.outputs[i];
      if (noisy[i].type != clean.type) drifts[i] = INFINITY;
      const int64_t count = std::isinf(drifts[i]) ? 0 : element_count(clean.type.shape);
      for (int64_t at = 0; at < count; ++at) {
        if (const double drift = std::abs(noisy[i].at(at) - clean.at(at)); std::isfinite(drift))
          drifts[i] = std::max(drifts[i], drift);
      }
    }
  }
  return drifts;
}

std::string label_of_output(const Graph& graph, size_t index) {
  const graft_node producer = graph.value(graph.outputs()[index]).producer;
  return concat("output ", index, producer == GRAFT_NONE ? "" : ", from " + graph.label(producer));
}

// The tolerance of the narrowest type that it computes in.
double rounding_in(const Graph& graph) {
  double tolerance = 0;
  for (const graft_node node : graph.nodes()) {
    for (const graft_value output : graph.node(node).outputs)
      tolerance = std::max(tolerance, tolerance_of(graph.type(output).dtype));
  }
  return tolerance;
}

}  // namespace

HostTensors run_on_reference(const Compilation& compilation, const Graph& graph,
                             const HostTensors& inputs) {
  Compilation quiet{compilation.context,
                    {.backends = {std::string(kReferenceBackend)}},
                    compilation.cancellation,
                    {Log::silent(), 1, ErrorPolicy::OnLimit::abort}};
  quiet.context.log = Log::silent();
  quiet.isolates = compilation.isolates;
  std::list<Backend> backends;
  backends.emplace_back(quiet, quiet.context.registry->get(Kind::codegen, kReferenceBackend));
  return run_trial(quiet, build_program(quiet, backends, model_of(graph)), inputs);
}

Expectation expect_from(const Compilation& compilation, Graph graph) {
  // Open dimensions should differ, unless the graph refuses that. Integers may be indices.
  struct Sizes {
    int64_t first, step;
  };
  std::vector<Sizes> all_sizes{{2, 1}};
  if (graph.is_symbolic()) all_sizes.insert(all_sizes.end(), {{4, 0}, {32, 0}, {1, 0}, {224, 0}});
  std::optional<Error> first_refusal;
  for (const auto [size, step] : all_sizes) {
    for (const Bounds integers : {Bounds{0, 3}, Bounds{0, 1}, Bounds{1, 1}, Bounds{0, 0}}) {
      try {
        HostTensors inputs = make_up_inputs(compilation, graph, size, step, integers);
        HostTensors outputs = run_on_reference(compilation, graph, inputs);
        return {std::move(graph), std::move(inputs), std::move(outputs)};
      } catch (const Error& error) {
        if (error.code() != GRAFT_INVALID_INPUT) throw;
        if (!first_refusal) first_refusal = error;
      }
    }
  }
  throw invalid_input(first_refusal->what(), "; give inputs that it takes with --input");
}

void judge(const Compilation& compilation, const Expectation& expected, const HostTensors& outputs,
           double declared) {
  const double tolerance = kTolerance + rounding_in(expected.graph) + declared;
  const auto compare_all = [&](const std::vector<double>& drifts) {
    for (size_t i = 0; i < expected.outputs.size(); ++i) {
      if (std::isinf(drifts[i])) continue;
      const HostTensor& right = expected.outputs[i];
      const double allowed =
          is_float(right.type.dtype) ? std::max(kLeastAllowed, tolerance * scale_of(right)) : 0;
      concerning(label_of_output(expected.graph, i),
                 [&] { compare(outputs.at(i), right, allowed + (kLeeway * drifts[i])); });
    }
  };
  try {
    compare_all(std::vector<double>(expected.outputs.size()));
  } catch (const Error&) {
    compare_all(drifts_of(compilation, expected, kNoise * tolerance));
  }
}

}  // namespace graft::host
