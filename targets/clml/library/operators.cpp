// The bundled operator library's table.
#include "clml/library/recipes.hpp"

namespace graft::clml {
namespace {

template <Kind kKind>
void binary(Builder& b) {
  b.combine(kKind, b.input(0), b.input(1), b.output(), /*activates=*/true);
}

// Its attributes say which activation, if any.
void unary(Builder& b) { b.combine(kFirst, b.input(), b.input(), b.output(), /*activates=*/true); }

const std::map<std::string_view, void (*)(Builder&)>& recipes() {
  static const std::map<std::string_view, void (*)(Builder&)> kRecipes{
      {"conv2d", conv2d},
      {"depthwise_conv2d", depthwise_conv2d},
      {"conv2d_transpose", conv2d_transpose},
      {"dense", dense},
      {"batch_norm", batch_norm},
      {"layer_norm", layer_norm},
      {"attention", attention},
      {"max_pool2d", max_pool2d},
      {"average_pool2d", average_pool2d},
      {"global_max_pool2d", [](Builder& b) { global_pool2d(b, kMaximum); }},
      {"global_average_pool2d", [](Builder& b) { global_pool2d(b, kAverage); }},
      {"add", binary<kAdd>},
      {"subtract", binary<kSubtract>},
      {"multiply", binary<kMultiply>},
      {"divide", binary<kDivide>},
      {"minimum", binary<kMinimum>},
      {"maximum", binary<kMaximum>},
      {"softmax", softmax},
      {"relu", unary},
      {"clip", unary},
      {"sigmoid", unary},
      {"silu", unary},
      {"hard_sigmoid", unary},
      {"hard_swish", unary},
      {"gelu", unary},
      {"gelu_tanh", unary},
      {"tanh", unary},
      {"copy", unary}};
  return kRecipes;
}

// No exception gets past it.
template <class Body>
graft_code attempt(graft_writer cause, const Body& body) noexcept try {
  body();
  return GRAFT_OK;
} catch (const std::exception& failure) {
  cause.write(cause.self, graft_str_of(failure.what()));
  const auto* error = dynamic_cast<const Error*>(&failure);
  return error ? error->code() : GRAFT_INTERNAL;
}

graft_code create_operator(void* instance, const graft_call* call,
                           const graft_clml_description* description, void** created,
                           uint64_t* scratch_bytes, graft_writer cause) {
  return attempt(cause, [&] {
    const Context context(call);
    auto op = std::make_unique<ReadyOperator>();
    Builder builder(*static_cast<Instance*>(instance), *description, context, *op);
    recipes().at(view(description->type))(builder);
    *scratch_bytes = op->scratch_bytes;
    *created = op.release();
  });
}

graft_code enqueue(void* created, const graft_clml_operands* operands, graft_writer cause) {
  return attempt(cause, [&] {
    for (const Command& command : static_cast<ReadyOperator*>(created)->commands)
      command(*operands);
  });
}

}  // namespace
}  // namespace graft::clml

const graft_clml_library* graft_clml_entry() {
  using namespace graft;
  using namespace graft::clml;
  static const std::string kTypes = [] {
    std::string types = "+activation +residual +input_scale +producer";
    for (const auto& [type, recipe] : recipes()) types += concat(' ', type);
    return types;
  }();
  static const graft_clml_library kLibrary{
      .major_version = GRAFT_CLML_MAJOR_VERSION,
      .minor_version = GRAFT_CLML_MINOR_VERSION,
      .operator_types = kTypes.c_str(),
      .open =
          [](const graft_call* call, const graft_opencl_queue* queue, void** instance,
             graft_writer cause) {
            return attempt(cause, [&] { *instance = new Instance(queue, Context(call)); });
          },
      .close = detail::destroy_instance<Instance>,
      .create_operator = create_operator,
      .destroy_operator = detail::destroy_instance<ReadyOperator>,
      .enqueue = enqueue,
      .takes_strides = 1,
      // Nominal figures of a phone's GPU.
      .speed = {.flops_per_second = 300e9, .bytes_per_second = 25e9, .launch_seconds = 10e-6}};
  return &kLibrary;
}
