#include "plan.hpp"

#include <cmath>
#include <map>

#include "payload.hpp"

namespace onednn {
namespace {

using dnnl::algorithm;
using Layout = dnnl::memory::desc;
using Place = Operand::Place;

constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kInference = dnnl::prop_kind::forward_inference;

Layout any_layout(const List& shape) {
  return {shape.dims(), kFloat, dnnl::memory::format_tag::any};
}

Layout dense_layout(const List& shape) {
  graft::Dims strides(shape.count, 1);
  for (int64_t axis = shape.count - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape.items[axis];
  return {shape.dims(), kFloat, strides};
}

// With the library's own scratchpad, a primitive could not run on two threads at once.
dnnl::primitive_attr shared_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::primitive_attr attributes_of(const Layer& layer) {
  using Activation = Layer::Activation;
  dnnl::post_ops fused;
  if (layer.residual >= 0) fused.append_sum();
  const auto add = [&](algorithm kind, double alpha = 0, double beta = 0) {
    fused.append_eltwise(1, kind, static_cast<float>(alpha), static_cast<float>(beta));
  };
  switch (layer.activation) {
    case Activation::none:
    case Activation::relu:
    case Activation::clip: break;  // See Step::clip.
    case Activation::sigmoid: add(algorithm::eltwise_logistic); break;
    case Activation::silu: add(algorithm::eltwise_swish, 1); break;
    case Activation::hard_swish: add(algorithm::eltwise_hardswish); break;
    case Activation::gelu: add(algorithm::eltwise_gelu_erf); break;
    case Activation::gelu_tanh: add(algorithm::eltwise_gelu_tanh); break;
  }
  dnnl::primitive_attr attributes = shared_attributes();
  attributes.set_post_ops(fused);
  return attributes;
}

class Planner {
 public:
  explicit Planner(const graft::Payload& payload)
      : payload_(payload),
        tensors_(payload.array<Tensor>("tensors")),
        reads_left_(tensors_.size()) {}

  Plan run() && {
    const std::span<const Layer> layers = payload_.array<Layer>("layers");
    for (const Layer& layer : layers) {
      ++reads_left_.at(layer.source);
      if (layer.residual >= 0) ++reads_left_.at(layer.residual);
    }
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (tensors_[i].role == Tensor::Role::input) homes_[i] = port_of(tensors_[i]);
    }
    for (size_t i = 0; i < layers.size(); ++i) add_layer(layers[i], i);
    return std::move(plan_);
  }

 private:
  static Operand port_of(const Tensor& tensor) {
    return {tensor.role == Tensor::Role::input ? Place::input : Place::output,
            static_cast<size_t>(tensor.index), dense_layout(tensor.shape)};
  }

  dnnl::primitive_desc choose_primitive(const Layer& layer) const {
    const List& source = tensors_[layer.source].shape;
    const List& result = tensors_[layer.result].shape;
    const Layout bias = layer.bias.count > 0 ? dense_layout(layer.bias) : Layout();
    if (layer.kind == Layer::Kind::matmul) {
      return dnnl::matmul::primitive_desc(
          {dense_layout(source), any_layout(layer.weights), bias, dense_layout(result)},
          attributes_of(layer), plan_.engine);
    }
    if (layer.kind == Layer::Kind::conv) {
      graft::Dims gaps = layer.dilations.dims();
      for (int64_t& gap : gaps) --gap;
      return dnnl::convolution_forward::primitive_desc(
          {kInference, algorithm::convolution_direct, any_layout(source), any_layout(layer.weights),
           bias, any_layout(result), layer.strides.dims(), gaps, layer.pads_before.dims(),
           layer.pads_after.dims()},
          attributes_of(layer), plan_.engine);
    }
    return dnnl::pooling_forward::primitive_desc(
        {kInference,
         layer.kind == Layer::Kind::max_pool ? algorithm::pooling_max
                                             : algorithm::pooling_avg_exclude_padding,
         homes_.at(layer.source).layout, any_layout(result), layer.strides.dims(),
         layer.weights.dims(), layer.pads_before.dims(), layer.pads_after.dims()},
        shared_attributes(), plan_.engine);
  }

  void add_layer(const Layer& layer, size_t number) {
    const dnnl::primitive_desc chosen = choose_primitive(layer);
    Operand source = homes_.at(layer.source);
    const bool is_converted = source.layout != chosen.src_desc(0);
    if (is_converted) source = copy(source, take_buffer(chosen.src_desc(0)));
    const Operand result = place_result(layer, chosen.dst_desc(0));

    std::vector<std::pair<int, Operand>> operands{{DNNL_ARG_SRC, source}, {DNNL_ARG_DST, result}};
    if (layer.kind == Layer::Kind::conv || layer.kind == Layer::Kind::matmul)
      operands.emplace_back(DNNL_ARG_WEIGHTS, pack(graft::concat("weights ", number), layer.weights,
                                                   chosen.weights_desc(0)));
    if (layer.bias.count > 0)
      operands.emplace_back(
          DNNL_ARG_BIAS, pack(graft::concat("bias ", number), layer.bias, chosen.weights_desc(1)));
    add_step(dnnl::primitive(chosen), chosen, std::move(operands));
    Step& step = plan_.steps.back();
    if (layer.activation == Layer::Activation::relu) step.clip.emplace(0, INFINITY);
    if (layer.activation == Layer::Activation::clip) step.clip.emplace(layer.min, layer.max);
    step.is_max_pool = layer.kind == Layer::Kind::max_pool;

    if (is_converted) give_back(source);
    finish_reading(layer.source);
    homes_[layer.result] = result;
    if (const Tensor& tensor = tensors_[layer.result];
        tensor.role == Tensor::Role::output && result.place != Place::output)
      copy(result, port_of(tensor));
    if (reads_left_[layer.result] == 0) give_back(result);
  }

  // A primitive adds its residual in place, so the result starts as that.
  Operand place_result(const Layer& layer, const Layout& layout) {
    const Tensor& tensor = tensors_[layer.result];
    const bool is_port = tensor.role == Tensor::Role::output && port_of(tensor).layout == layout;
    if (layer.residual < 0) return is_port ? port_of(tensor) : take_buffer(layout);
    const Operand residual = homes_.at(layer.residual);
    if (residual.place == Place::buffer && residual.layout == layout &&
        reads_left_[layer.residual] == 1)
      return residual;
    const Operand result = copy(residual, is_port ? port_of(tensor) : take_buffer(layout));
    finish_reading(layer.residual);
    return result;
  }

  Operand pack(const std::string& section, const List& shape, const Layout& layout) {
    dnnl::memory stored(dense_layout(shape), plan_.engine,
                        const_cast<std::byte*>(payload_.section(section).data()));
    dnnl::memory packed = stored;
    if (layout != stored.get_desc()) {
      packed = dnnl::memory(layout, plan_.engine);
      dnnl::stream stream(plan_.engine);
      dnnl::reorder(stored, packed).execute(stream, stored, packed);
      stream.wait();
    }
    plan_.constants.push_back(packed);
    return {Place::constant, plan_.constants.size() - 1, layout};
  }

  Operand copy(const Operand& from, const Operand& to) {
    const dnnl::reorder::primitive_desc chosen(plan_.engine, from.layout, plan_.engine, to.layout,
                                               shared_attributes());
    add_step(dnnl::reorder(chosen), chosen, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
    return to;
  }

  void add_step(const dnnl::primitive& primitive, const dnnl::primitive_desc_base& chosen,
                std::vector<std::pair<int, Operand>> operands) {
    const Operand scratch = take_buffer(chosen.scratchpad_desc());
    operands.emplace_back(DNNL_ARG_SCRATCHPAD, scratch);
    give_back(scratch);
    plan_.steps.push_back({primitive, chosen.impl_info_str(), std::move(operands)});
  }

  // The buffer that was given back last is the likeliest to be in the cache.
  Operand take_buffer(const Layout& layout) {
    if (idle_buffers_.empty()) {
      idle_buffers_.push_back(plan_.buffer_sizes.size());
      plan_.buffer_sizes.push_back(1);
    }
    const size_t index = idle_buffers_.back();
    idle_buffers_.pop_back();
    plan_.buffer_sizes[index] = std::max(plan_.buffer_sizes[index], layout.get_size());
    return {Place::buffer, index, layout};
  }
  void give_back(const Operand& operand) {
    if (operand.place == Place::buffer) idle_buffers_.push_back(operand.index);
  }
  void finish_reading(int64_t tensor) {
    if (--reads_left_[tensor] == 0) give_back(homes_.at(tensor));
  }

  const graft::Payload& payload_;
  std::span<const Tensor> tensors_;
  std::vector<int> reads_left_;
  std::map<size_t, Operand> homes_;  // By tensor.
  std::vector<size_t> idle_buffers_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const graft::Payload& payload) { return Planner(payload).run(); }

}  // namespace onednn
