// Finds layer norms and RMS norms that an exporter spelled out.
#include "graft/pass.hpp"
#include "graft/cxx/pattern.hpp"
#include "support/values.hpp"

namespace graft::passes {
namespace {

using namespace pattern;

// A mean over all axes from some axis on.
Pattern mean_of(const Pattern& x) {
  return op("reduce", {x}).where_node([](Node node) {
    const Dims axes = node.get_ints("axes");
    return node.get_string("kind") == "mean" && !axes.empty() &&
           axes.front() + std::ssize(axes) == node.output().rank();
  });
}

// The spellings of x / sqrt(mean(x * x) + epsilon).
struct UnitScale {
  Pattern x;
  Pattern epsilon = scalar();
  Pattern mean_square = mean_of((x * x) | op("pow", {x, near(2)}));
  Pattern root = op("sqrt", {mean_square + epsilon});
  Pattern inverse = (near(1) / root) | op("pow", {mean_square + epsilon, near(-0.5)});
  Pattern result = (x / root) | (x * inverse);
};

int64_t first_axis(Value mean) { return mean.producer().get_ints("axes").front(); }

// A norm that is being put together. It grows by the scale and the bias that follow it.
class Norm {
 public:
  Norm(Graph& graph, Value x, Node root, const Match& match, const UnitScale& unit)
      : graph_(graph),
        x_(x),
        result_(root.output()),
        axis_(first_axis(match[unit.mean_square])),
        epsilon_(*scalar_of(match[unit.epsilon])) {}

  // A constant of a higher rank would have added axes.
  bool keeps_shape() const { return result_.shape() == x_.shape(); }

  // Backends expect one parameter for each normalised element. False for any other constant.
  Value as_parameter(Value constant) const {
    const Shape shape = normalized_shape();
    return is_static(shape) ? constant_shaped(graph_, constant, to_dims(shape)) : Value();
  }

  // The parameter of the `op` that follows, which the norm then takes in; else a neutral one.
  Value take_parameter(std::string_view op, double neutral) {
    const Node next = result_.sole_user();
    if (next.is(op) && next.output().shape() == x_.shape()) {
      if (const Value parameter = as_parameter(next.input(next.input(0) == result_ ? 1 : 0))) {
        result_ = next.output();
        return parameter;
      }
    }
    const Dims dims = is_static(normalized_shape()) ? to_dims(normalized_shape()) : Dims();
    constexpr int64_t kLongestNeutral = int64_t{1} << 16;
    if (element_count(dims) > kLongestNeutral) return graph_.scalar(x_.dtype(), neutral);
    return graph_.constant(x_.dtype(), dims, std::vector(element_count(dims), neutral));
  }

  void replace(std::string_view op, Value scale, Value bias = {}) {
    graph_.replace(result_,
                   graph_.add(op, {x_, scale, bias}, {{"axis", axis_}, {"epsilon", epsilon_}}));
  }

 private:
  Shape normalized_shape() const {
    const Shape shape = x_.shape();
    return {shape.begin() + axis_, shape.end()};
  }

  Graph& graph_;
  Value x_;
  Value result_;
  int64_t axis_;
  double epsilon_;
};

class Recognizer {
 public:
  explicit Recognizer(Graph& graph) : graph_(graph) {}

  bool replace_layer_norm(Node root) const {
    const Match match = centered_.result.match(root);
    if (!match || !has_one_set_of_axes(match)) return false;
    Norm norm(graph_, match[x_], root, match, centered_);
    if (!norm.keeps_shape()) return false;
    const Value scale = norm.take_parameter("mul", 1);
    norm.replace("layer_norm", scale, norm.take_parameter("add", 0));
    return true;
  }

  void replace_distributed_layer_norm(Node root) const {
    const Match match = distributed_.match(root);
    if (!match || !has_one_set_of_axes(match)) return;
    Norm norm(graph_, match[x_], root, match, centered_);
    if (!norm.keeps_shape()) return;
    const Value scale = norm.as_parameter(match[scale_]);
    const Value bias = norm.as_parameter(match[bias_]);
    if (scale && bias) norm.replace("layer_norm", scale, bias);
  }

  void replace_rms_norm(Node root) const {
    const Match match = plain_.result.match(root);
    if (!match) return;
    Norm norm(graph_, match[x_], root, match, plain_);
    if (norm.keeps_shape()) norm.replace("rms_norm", norm.take_parameter("mul", 1));
  }

 private:
  bool has_one_set_of_axes(const Match& match) const {
    return first_axis(match[mean_]) == first_axis(match[centered_.mean_square]);
  }

  Graph& graph_;
  Pattern x_ = any();
  Pattern mean_ = mean_of(x_);
  UnitScale plain_{x_};
  UnitScale centered_{x_ - mean_};

  // TensorFlow's spelling.
  Pattern scale_ = constant();
  Pattern bias_ = constant();
  Pattern factor_ = centered_.inverse * scale_;
  Pattern distributed_ = (x_ * factor_) + (bias_ - (mean_ * factor_));
};

void recognize_norms(Graph& graph, const Context& /*context*/) {
  const Recognizer recognizer(graph);
  for (const Node node : graph.nodes()) {
    if (node.is("add")) {
      recognizer.replace_distributed_layer_norm(node);
    } else if ((node.is("div") || node.is("mul")) && !recognizer.replace_layer_norm(node)) {
      recognizer.replace_rms_norm(node);
    }
  }
}

}  // namespace
}  // namespace graft::passes

GRAFT_PLUGIN(R"({
  "name": "recognize-norms", "version": "0.1.0", "abi": [1, 1], "op_set": 1,
  "symbolic_extents": true,
  "description": "Finds layer_norm and rms_norm that are spelled out",
  "provides": [{"kind": "pass", "name": "recognize-norms",
                "phase": "optimize", "level": 3}]
})",
             graft::pass<graft::passes::recognize_norms>("recognize-norms"))
