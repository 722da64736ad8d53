// The bundled operator library: how each operator is made of the kernels in kernels.cl.
#include <cmath>
#include <span>

#include "clml/library/instance.hpp"

namespace graft::clml {
namespace {

using enum Operand;

// As in kernels.cl.
enum Kind : int64_t {
  kWeightedSum,
  kMaximum,
  kAverage,
  kMinimum,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide
};

struct Pair {
  int64_t x;
  int64_t y;

  int64_t area() const { return x * y; }
  operator Argument() const { return cl_int2{{static_cast<cl_int>(x), static_cast<cl_int>(y)}}; }
};

Dims dims_of(graft_clml_shape shape) { return {shape.extents, shape.extents + shape.rank}; }
Pair image_of(const Dims& dims) { return {dims.at(3), dims.at(2)}; }

int64_t count_from(const Dims& dims, int64_t axis) {
  return element_count({dims.begin() + axis, dims.end()});
}

// How the `stage` kernel lays out one image for a window.
struct Staging {
  Pair size;
  Pair phases;
  std::vector<cl_int> offsets;  // Of each tap.

  int64_t image_size() const { return phases.area() * size.area(); }
};

class Builder {
 public:
  Builder(Instance& instance, const graft_clml_description& description, const Context& context)
      : instance_(instance),
        description_(description),
        context_(context),
        tiles_(instance.tiles()),
        x_(dims_of(description.inputs[0])),
        y_(dims_of(description.output)) {}

  ReadyOperator take() { return std::move(op_); }

  void conv2d() {
    const Dims w = dims_of(parameter("weights")->shape);
    const int64_t groups = integer("groups");
    const int64_t filters = w[0] / groups;
    const int64_t depth = count_from(w, 1);
    const float* weights = parameter("weights")->elements;
    Pair size = image_of(y_);
    const bool is_pointwise =
        depth == w[1] && pair("strides").area() == 1 && size.area() == image_of(x_).area();
    if (is_pointwise && size.area() == 1 && groups == 1)
      return product(x_[0], depth, filters, pack(weights, 1, filters, depth, 2 * tiles_.lanes));

    const bool reads_in_place = is_pointwise && size.area() >= tiles_.lanes;
    if (reads_in_place) size = {size.area(), 1};
    const Staging input = reads_in_place ? Staging{size, {1, 1}, {0}} : stage(image_of(w), 0);
    std::vector<cl_int> offsets;
    for (int64_t channel = 0; channel < w[1]; ++channel) {
      for (const cl_int tap : input.offsets)
        offsets.push_back((channel * input.image_size()) + tap);
    }
    const int64_t cells = ((size.y - 1) * input.size.x) + size.x;
    const int64_t group_size = w[1] * input.image_size();
    // The inner loop should walk over the operand that stays in the cache more easily.
    const int64_t walks_filters_first = filters * depth < group_size;
    launch_with_epilogue(
        "convolve",
        x_[0] * groups * divide_up(cells, 2 * tiles_.lanes) * divide_up(filters, tiles_.rows),
        {reads_in_place ? first_input : scratch, output,
         upload(pack(weights, groups, filters, depth, tiles_.rows)), upload(offsets), depth, groups,
         filters, group_size, input.size.x, size, walks_filters_first},
        y_[1]);
  }

  void depthwise_conv2d() {
    const Dims w = dims_of(parameter("weights")->shape);
    const float* weights = parameter("weights")->elements;
    slide(kWeightedSum, image_of(w), upload(std::span(weights, element_count(w))));
  }

  void conv2d_transpose() {
    const Dims w = dims_of(parameter("weights")->shape);
    const int64_t groups = integer("groups");
    const int64_t channels = w[0] / groups;
    const int64_t filters = w[1];
    const int64_t taps = image_of(w).area();
    const float* weights = parameter("weights")->elements;
    const std::vector<float> packed =
        pack_with(groups, filters, taps * channels, tiles_.lanes,
                  [&](int64_t group, int64_t filter, int64_t k) {
                    const int64_t channel = (group * channels) + (k % channels);
                    return weights[(((channel * filters) + filter) * taps) + (k / channels)];
                  });
    const Pair out = image_of(y_);
    const Pair stride = pair("strides");
    const int64_t runs = divide_up(out.x, stride.x * tiles_.band) * std::min(stride.x, out.x);
    launch_with_epilogue(
        "convolve_transposed", x_[0] * groups * divide_up(filters, tiles_.lanes) * out.y * runs,
        {first_input, output, upload(packed), groups, channels, filters, image_of(x_), out,
         image_of(w), stride, pair("dilations"), pair("pads_before")},
        y_[1]);
  }

  void dense() {
    const int64_t depth = x_.back();
    const int64_t columns = y_.back();
    const int64_t rows = element_count(y_) / columns;
    const float* weights = parameter("weights")->elements;
    if (!instance_.prefers_clblast(rows, depth, columns)) {
      const auto weight = [&](int64_t, int64_t column, int64_t k) {
        return weights[(k * columns) + column];
      };
      return product(rows, depth, columns, pack_with(1, columns, depth, 2 * tiles_.lanes, weight));
    }
    instance_.add_product(op_, rows, depth, columns, upload(std::span(weights, depth * columns)));
    if (parameter("bias") || attribute("clamp")) finish_rows(output, columns, 1);
  }

  void batch_norm() {
    const int64_t axis = integer("axis");
    finish_rows(first_input, x_[axis], count_from(x_, axis + 1));
  }

  void clamp() { finish_rows(first_input, 1, element_count(x_)); }

  void max_pool2d() { slide(kMaximum, pair("window"), nullptr); }

  void average_pool2d() {
    std::vector<float> counts;
    for (const auto axis : {&Pair::y, &Pair::x}) {
      const int64_t dilation = pair("dilations").*axis;
      for (int64_t i = 0; i < image_of(y_).*axis; ++i) {
        const int64_t start = (i * (pair("strides").*axis)) - (pair("pads_before").*axis);
        const auto taps_before = [&](int64_t cell) {
          return std::min(divide_up(std::max<int64_t>(cell - start, 0), dilation),
                          pair("window").*axis);
        };
        counts.push_back(static_cast<float>(taps_before(image_of(x_).*axis) - taps_before(0)));
      }
    }
    counts.resize(counts.size() + tiles_.lanes, 1);
    slide(kAverage, pair("window"), upload(counts));
  }

  template <Kind kKind>
  void global_pool2d() {
    launch("reduce_rows", element_count(y_), {first_input, output, kKind, image_of(x_).area()});
  }

  // Neighbouring axes along which both operands repeat, or do not, count as one.
  template <Kind kKind>
  void binary() {
    const std::array operands{x_, dims_of(description_.inputs[1])};
    cl_int4 extents{{1, 1, 1, 1}};
    std::array<cl_int4, 2> strides{};
    std::array<int64_t, 2> sizes{1, 1};
    int last = -1;
    for (size_t back = 1; back <= y_.size(); ++back) {
      const int64_t extent = y_[y_.size() - back];
      if (extent == 1) continue;
      const auto moves = [&](size_t i) {
        return back <= operands[i].size() && operands[i][operands[i].size() - back] != 1;
      };
      const auto goes_on = [&](size_t i) { return moves(i) == (strides[i].s[last] != 0); };
      if (last < 0 || !goes_on(0) || !goes_on(1)) {
        if (++last == 4) throw unsupported("the operands have more than 4 axes");
        for (const size_t i : {0, 1}) strides[i].s[last] = moves(i) ? sizes[i] : 0;
      }
      extents.s[last] *= extent;
      for (const size_t i : {0, 1}) sizes[i] *= moves(i) ? extent : 1;
    }
    launch("combine", chunks(extents.s[0]),
           {first_input, second_input, output, kKind, extents, strides[0], strides[1]});
  }

  void softmax() {
    const int64_t length = x_[integer("axis")];
    launch("softmax", element_count(x_) / length, {first_input, output, length});
  }

  void concat() { copy_inputs(integer("axis")); }
  void reshape() { copy_inputs(0); }

 private:
  // Null if the operator has none of that name.
  template <class Item>
  static const Item* find(const Item* items, uint64_t count, std::string_view name) {
    const auto is_named = [&](const Item& item) { return view(item.name) == name; };
    const Item* found = std::find_if(items, items + count, is_named);
    return found == items + count ? nullptr : found;
  }
  const graft_clml_parameter* parameter(std::string_view name) const {
    return find(description_.parameters, description_.parameter_count, name);
  }
  const graft_clml_attribute* attribute(std::string_view name) const {
    return find(description_.attributes, description_.attribute_count, name);
  }
  double number(std::string_view name, size_t index = 0) const {
    const graft_clml_attribute* found = attribute(name);
    if (!found || index >= found->count) throw invalid_input("the attribute ", name, " is missing");
    return found->values[index];
  }
  int64_t integer(std::string_view name, size_t index = 0) const {
    return static_cast<int64_t>(number(name, index));
  }
  Pair pair(std::string_view name) const { return {integer(name, 1), integer(name, 0)}; }

  template <class Elements>
  cl_mem upload(const Elements& elements) {
    op_.constants.push_back(instance_.queue().allocate(std::span(elements).size_bytes(),
                                                       CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                                       elements.data()));
    return op_.constants.back().get();
  }

  // [groups, blocks, depth, width] of `weight(group, filter, k)`, with zeros past the last filter.
  template <class Weight>
  static std::vector<float> pack_with(int64_t groups, int64_t filters, int64_t depth, int64_t width,
                                      const Weight& weight) {
    std::vector<float> packed(groups * divide_up(filters, width) * depth * width);
    float* to = packed.data();
    for (int64_t group = 0; group < groups; ++group) {
      for (int64_t first = 0; first < filters; first += width) {
        const int64_t count = std::min(width, filters - first);
        for (int64_t k = 0; k < depth; ++k, to += width) {
          for (int64_t i = 0; i < count; ++i) to[i] = weight(group, first + i, k);
        }
      }
    }
    return packed;
  }

  // The same, from [groups, filters, depth].
  static std::vector<float> pack(const float* weights, int64_t groups, int64_t filters,
                                 int64_t depth, int64_t width) {
    return pack_with(groups, filters, depth, width, [=](int64_t group, int64_t filter, int64_t k) {
      return weights[(((group * filters) + filter) * depth) + k];
    });
  }

  void launch(const std::string& kernel, int64_t tasks, Arguments arguments) {
    op_.commands.push_back(instance_.launch(kernel, tasks, std::move(arguments), context_));
  }

  void launch_with_epilogue(const std::string& kernel, int64_t tasks, Arguments arguments,
                            int64_t channels) {
    // Adding -0 changes nothing, and a vector may start at the last channel.
    const int64_t pitch = channels + tiles_.lanes;
    std::vector<float> terms(5 * pitch, -0.0F);
    float* row = terms.data();
    for (const std::string_view name : {"bias", "mean", "variance", "scale", "shift"}) {
      if (parameter(name)) std::copy_n(parameter(name)->elements, channels, row);
      if (parameter(name) && name == "variance") {
        const double epsilon = number("epsilon");
        for (float& term : std::span(row, channels))
          term = static_cast<float>(std::sqrt(term + epsilon));
      }
      row += pitch;
    }
    const bool is_relu = view(description_.type) == "relu";
    const double low = attribute("clamp") ? number("clamp", 0) : (is_relu ? 0 : -HUGE_VAL);
    const double high = attribute("clamp") ? number("clamp", 1) : HUGE_VAL;
    arguments.insert(arguments.end(), {upload(terms), pitch, int64_t{parameter("mean") != nullptr},
                                       static_cast<float>(low), static_cast<float>(high)});
    launch(kernel, tasks, std::move(arguments));
  }

  // Copies the input to the scratch memory.
  Staging stage(Pair window, float filler) {
    const Pair stride = pair("strides");
    const Pair dilation = pair("dilations");
    const Pair reach{(window.x - 1) * dilation.x, (window.y - 1) * dilation.y};
    Staging staged{{y_[3] + (reach.x / stride.x), y_[2] + (reach.y / stride.y)},
                   {std::min(stride.x, reach.x + 1), std::min(stride.y, reach.y + 1)}};
    for (int64_t y = 0; y <= reach.y; y += dilation.y) {
      for (int64_t x = 0; x <= reach.x; x += dilation.x) {
        const int64_t phase = (y % stride.y * staged.phases.x) + (x % stride.x);
        staged.offsets.push_back((phase * staged.size.area()) + (y / stride.y * staged.size.x) +
                                 (x / stride.x));
      }
    }
    const int64_t images = x_[0] * x_[1];
    // Vectors that are wider than the output read past the last cell.
    op_.scratch_bytes = ((images * staged.image_size()) + tiles_.lanes) * sizeof(float);
    launch("stage", images * staged.phases.area() * divide_up(staged.size.y, tiles_.band),
           {first_input, scratch, image_of(x_), staged.size, staged.phases, stride,
            pair("pads_before"), filler});
    return staged;
  }

  void slide(Kind kind, Pair window, cl_mem weights) {
    const Staging input = stage(window, kind == kMaximum ? -HUGE_VALF : 0);
    launch_with_epilogue("slide", y_[0] * y_[1] * divide_up(y_[2], tiles_.band),
                         {scratch, output, kind, weights, upload(input.offsets), window.area(),
                          y_[1], y_[1] / x_[1], input.image_size(), input.size.x, image_of(y_)},
                         y_[1]);
  }

  void product(int64_t rows, int64_t depth, int64_t columns, const std::vector<float>& panels) {
    launch_with_epilogue("dense",
                         divide_up(rows, tiles_.rows) * divide_up(columns, 2 * tiles_.lanes),
                         {first_input, output, upload(panels), rows, depth, columns}, columns);
  }

  // The elementwise tasks of an output with rows of that length.
  int64_t chunks(int64_t length) const {
    return element_count(y_) / length * divide_up(length, tiles_.chunk);
  }

  // `inner` elements in a row belong to one channel.
  void finish_rows(Operand source, int64_t channels, int64_t inner) {
    const int64_t spans_channels = inner == 1;
    const int64_t length = spans_channels ? channels : inner;
    launch_with_epilogue("finish_rows", chunks(length),
                         {source, output, length, channels, spans_channels}, channels);
  }

  // Side by side along an axis, with the driver's own copies.
  void copy_inputs(int64_t axis) {
    const size_t pitch = count_from(y_, axis) * sizeof(float);
    const size_t rows = element_count(y_) * sizeof(float) / pitch;
    size_t start = 0;
    for (size_t i = 0; i < description_.input_count; ++i) {
      const size_t width = count_from(dims_of(description_.inputs[i]), axis) * sizeof(float);
      op_.commands.emplace_back(
          [=, queue = instance_.queue().get()](const graft_clml_operands& operands) {
            const std::array<size_t, 3> from{operands.inputs[i].offset, 0, 0};
            const std::array<size_t, 3> to{operands.output.offset + start, 0, 0};
            const std::array<size_t, 3> region{width, rows, 1};
            opencl::check(clEnqueueCopyBufferRect(
                              queue, operands.inputs[i].memory, operands.output.memory, from.data(),
                              to.data(), region.data(), width, 0, pitch, 0, 0, nullptr, nullptr),
                          "copying a tensor on the device");
          });
      start += width;
    }
  }

  Instance& instance_;
  const graft_clml_description& description_;
  const Context& context_;
  Tiles tiles_;
  Dims x_;  // The first input's shape.
  Dims y_;
  ReadyOperator op_;
};

const std::map<std::string_view, void (Builder::*)()>& recipes() {
  static const std::map<std::string_view, void (Builder::*)()> kRecipes{
      {"conv2d", &Builder::conv2d},
      {"depthwise_conv2d", &Builder::depthwise_conv2d},
      {"conv2d_transpose", &Builder::conv2d_transpose},
      {"dense", &Builder::dense},
      {"batch_norm", &Builder::batch_norm},
      {"max_pool2d", &Builder::max_pool2d},
      {"average_pool2d", &Builder::average_pool2d},
      {"global_max_pool2d", &Builder::global_pool2d<kMaximum>},
      {"global_average_pool2d", &Builder::global_pool2d<kAverage>},
      {"add", &Builder::binary<kAdd>},
      {"subtract", &Builder::binary<kSubtract>},
      {"multiply", &Builder::binary<kMultiply>},
      {"divide", &Builder::binary<kDivide>},
      {"minimum", &Builder::binary<kMinimum>},
      {"maximum", &Builder::binary<kMaximum>},
      {"softmax", &Builder::softmax},
      {"relu", &Builder::clamp},
      {"clip", &Builder::clamp},
      {"concat", &Builder::concat},
      {"reshape", &Builder::reshape}};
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
    Builder builder(*static_cast<Instance*>(instance), *description, context);
    (builder.*recipes().at(view(description->type)))();
    auto op = std::make_unique<ReadyOperator>(builder.take());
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
    std::string types;
    for (const auto& [type, recipe] : recipes()) types += concat(types.empty() ? "" : " ", type);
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
      .enqueue = enqueue};
  return &kLibrary;
}
