#include "clml/library/builder.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace graft::clml {
namespace {

// Null if none has that name.
template <class Item>
const Item* find_named(const Item* items, uint64_t count, std::string_view name) {
  const auto is_named = [&](const Item& item) { return view(item.name) == name; };
  const Item* found = std::find_if(items, items + count, is_named);
  return found == items + count ? nullptr : found;
}

View view_of(graft_clml_shape shape, const int64_t* strides, Start start) {
  return {{{shape.extents, shape.extents + shape.rank}, {strides, strides + shape.rank}}, start};
}

Arguments no_activation() { return {int64_t{0}, cl_float2{{-HUGE_VALF, HUGE_VALF}}}; }

// From the output's innermost, each an extent and the strides of the tensors. Neighbours along
// which all of those go on count as one.
std::vector<cl_int4> joined_axes(const std::array<Strided, 3>& tensors) {
  std::vector<cl_int4> axes;
  for (const int64_t axis : tensors[2].order() | std::views::reverse) {
    cl_int4 next{{static_cast<cl_int>(tensors[2].dims[axis])}};
    if (next.s[0] == 1) continue;
    bool goes_on = !axes.empty();
    for (const size_t i : {1, 2, 3}) {
      next.s[i] = static_cast<cl_int>(tensors[i - 1].strides[axis]);
      goes_on = goes_on && next.s[i] == int64_t{axes.back().s[0]} * axes.back().s[i];
    }
    if (goes_on) {
      axes.back().s[0] *= next.s[0];
    } else {
      axes.push_back(next);
    }
  }
  if (axes.size() < 2) axes.resize(2, {{1, 1, 1, 1}});
  return axes;
}

}  // namespace

Builder::Builder(Instance& instance, const graft_clml_description& description,
                 const Context& context, ReadyOperator& op)
    : instance_(instance), description_(description), context_(context), op_(op) {}

std::optional<Builder> Builder::producer() const {
  if (!description_.producer) return std::nullopt;
  return Builder(instance_, *description_.producer, context_, op_);
}

bool Builder::fits(int64_t elements) const {
  return elements < INT32_MAX &&
         op_.scratch_bytes + (elements * sizeof(float)) <= instance_.queue().largest_buffer();
}

View Builder::input(size_t index) const {
  if (index == 0 && input_) return *input_;
  if (index >= input_count()) throw invalid_input("the input ", index, " is missing");
  return view_of(description_.inputs[index], description_.input_strides[index],
                 {Start::In::input, index});
}

View Builder::output() const {
  if (output_) return *output_;
  return view_of(description_.output, description_.output_strides, {Start::In::output});
}

std::optional<View> Builder::fused_input(std::string_view name) const {
  return has(name) ? std::optional(input(integer(name))) : std::nullopt;
}

bool Builder::has(std::string_view attribute) const {
  return find_named(description_.attributes, description_.attribute_count, attribute) != nullptr;
}

double Builder::number(std::string_view attribute, size_t index) const {
  const auto* found = find_named(description_.attributes, description_.attribute_count, attribute);
  if (!found || index >= found->count)
    throw invalid_input("the attribute ", attribute, " is missing");
  return found->values[index];
}

const float* Builder::parameter(std::string_view name) const {
  const auto* found = find_named(description_.parameters, description_.parameter_count, name);
  return found ? found->elements : nullptr;
}

Dims Builder::shape_of(std::string_view parameter) const {
  const auto* found = find_named(description_.parameters, description_.parameter_count, parameter);
  if (!found) throw invalid_input("the parameter ", parameter, " is missing");
  return {found->shape.extents, found->shape.extents + found->shape.rank};
}

Start Builder::scratch(int64_t elements) {
  const int64_t offset = round_up(op_.scratch_bytes / sizeof(float), tiles().lanes);
  op_.scratch_bytes = (offset + elements) * sizeof(float);
  return {.in = Start::In::scratch, .offset = offset};
}

View Builder::temporary(const Dims& dims, int64_t inner) {
  return {Strided::rows(dims, inner), scratch(element_count(dims))};
}

void Builder::launch(const Kernel& kernel, int64_t tasks, Arguments arguments,
                     std::optional<int64_t> most_items) {
  op_.commands.push_back(
      instance_.launch(kernel, tasks, std::move(arguments), context_, most_items));
}

void Builder::combine(Kind kind, const View& a, const View& b, const View& y, bool activates) {
  constexpr int64_t kCellsOfCpuTask = 2048;
  const std::vector<cl_int4> axes = joined_axes({a.broadcast(y.dims), b.broadcast(y.dims), y});
  const Pair extents{axes[0].s[0], axes[1].s[0]};
  const Pair each = tiles().suit_cpu ? Pair{kCellsOfCpuTask, divide_up(kCellsOfCpuTask, extents.x)}
                                     : Pair{tiles().lanes, 1};
  const int64_t tasks = element_count(y.dims) / extents.area() * divide_up(extents.x, each.x) *
                        divide_up(extents.y, each.y);
  launch({"combine"}, tasks,
         Arguments{a.start, b.start, y.start, kind, upload(axes), std::ssize(axes), each} +
             (activates ? activation() : no_activation()));
}

View Builder::as_rows(const View& x, int64_t inner) {
  if (x.pitch(inner)) return x;
  const View rows = temporary(x.dims, inner);
  copy(x, rows);
  return rows;
}

Arguments Builder::activation() const {
  if (view(description_.type) == "relu") return {int64_t{0}, cl_float2{{0, HUGE_VALF}}};
  for (int64_t kind = 0; kind < std::ssize(kActivations); ++kind) {
    const std::string_view name = kActivations[kind];
    if (!has(name)) continue;
    cl_float2 numbers{};
    if (name == "clamp" || name == "hard_sigmoid")
      numbers = {{static_cast<float>(number(name, 0)), static_cast<float>(number(name, 1))}};
    return {kind, numbers};
  }
  return no_activation();
}

cl_mem Builder::upload_terms(int64_t channels) {
  const int64_t pitch = term_pitch(channels);
  // Adding -0 changes nothing.
  std::vector<float> terms((parameter("mean") ? 5 : 1) * pitch, -0.0F);
  int64_t row = 0;
  for (const std::string_view name : {"bias", "mean", "variance", "scale", "shift"}) {
    const float* given = parameter(name);
    for (int64_t i = 0; given && i < channels; ++i) {
      terms.at((row * pitch) + i) =
          name == "variance" ? static_cast<float>(std::sqrt(given[i] + number("epsilon")))
                             : given[i];
    }
    ++row;
  }
  return upload(terms);
}

Arguments Builder::epilogue(int64_t channel_axis, bool takes_residual) {
  const View y = output();
  const int64_t channels = y.dims[channel_axis];
  std::optional<View> residual = takes_residual ? fused_input("residual") : std::nullopt;
  if (residual && !residual->pitch(channel_axis)) {
    copy(*residual, y);
    residual = y;
  }
  return Arguments{upload_terms(channels), term_pitch(channels),
                   int64_t{parameter("mean") != nullptr}, residual.value_or(y).start,
                   residual ? residual->pitch(channel_axis).value() : 0} +
         activation();
}

Arguments Builder::no_epilogue(int64_t channels) {
  const int64_t none = 0;
  return Arguments{upload(std::vector<float>(term_pitch(channels))), none, none, output().start,
                   none} +
         no_activation();
}

}  // namespace graft::clml
