#include "kernelgen/plan/maps.hpp"

#include <algorithm>
#include <bit>
#include <span>

namespace graft::kernelgen {
namespace {

// Both ways to transpose unroll the work.
constexpr int64_t kMostUnrolledCost = 400;

bool reads_along(const Epilogue& work, int64_t axis) {
  const std::vector<Tensor> tensors = work.tensors();
  return !work.has_lookups() &&
         std::ranges::all_of(std::span(tensors).subspan(1), [&](const Tensor& tensor) {
           return tensor.strides[axis] == 0 || tensor.strides[axis] == 1;
         });
}

// Whether the work is to interleave a short last axis.
bool has_columns(const Epilogue& flat) {
  const Tensor& output = flat.output();
  const int64_t last = output.rank() - 1;
  const int64_t count = output.dims[last].highest();
  return output.dims[last].is_fixed() && count <= kMostColumns &&
         output.strides[last - 1] == count && count * flat.cost() <= kMostUnrolledCost &&
         output.dims[last - 1].typical() >= 4 * count && (count < 4 || reads_along(flat, last - 1));
}

std::optional<Turn> turn_of(const Machine& machine, const Epilogue& flat, const std::string& name) {
  const Tensor& output = flat.output();
  const int64_t last = output.rank() - 1;
  if (reads_along(flat, last)) return std::nullopt;
  for (int64_t axis = last - 1; axis >= 0; --axis) {
    const auto side = static_cast<int64_t>(std::bit_floor<uint64_t>(
        std::min({machine.lanes(DType::f32), machine.lanes(output.dtype),
                  output.dims[axis].highest(), output.dims[last].highest()})));
    if (side < 4 || side * flat.cost() > kMostUnrolledCost || !reads_along(flat, axis)) continue;
    const Axes order = with_innermost(with_innermost(axis_range(0, last), axis), last);
    return Turn{name, flat.viewed([&](const Tensor& tensor) { return tensor.transposed(order); }),
                side};
  }
  return std::nullopt;
}

}  // namespace

Epilogue copy_of(const Tensor& from, const Tensor& to) {
  Epilogue copy;
  copy.add_operand(from);
  copy.set_output(to);
  return copy;
}

void add_map(Plan& plan, const Epilogue& work, const std::string& name) {
  if (work.output().count() == 0) return;
  const Epilogue flat = flattened({work})[0];
  const Sizes& dims = flat.output().dims;
  const int64_t last = flat.output().rank() - 1;
  if (!plan.machine().family().has_own_caches || last == 0 || flat.output().strides[last] != 1)
    return plan.add(Map{name, work});
  if (has_columns(flat)) {
    std::vector<Epilogue> columns;
    for (const int64_t i : axis_range(0, dims[last].number()))
      columns.push_back(
          flat.viewed([&](const Tensor& tensor) { return tensor.sliced(last, i, 1); }));
    return add_columns(plan, columns, name);
  }
  const std::optional<Turn> turn = turn_of(plan.machine(), flat, name);
  const Size fits =
      turn ? is_less(turn->side - 1, smaller(dims[last], turn->work.output().dims[last - 1])) : 0;
  if (turn) plan.when(fits, [&] { plan.add(*turn); });
  plan.when(1 - fits, [&] { plan.add(Map{name, work}); });
}

void add_columns(Plan& plan, const std::vector<Epilogue>& columns, const std::string& name) {
  const std::vector<Epilogue> flat = flattened(columns);
  const Tensor& first = flat[0].output();
  const int64_t lanes = std::min(plan.machine().lanes(DType::f32), first.dims.back().highest());
  const Size fits =
      first.strides.back() == std::ssize(flat) ? is_less(lanes - 1, first.dims.back()) : 0;
  plan.when(fits, [&] { plan.add(Interleave{name, flat, lanes}); });
  plan.when(1 - fits, [&] {
    for (const Epilogue& column : flat) plan.add(Map{name, column});
  });
}

}  // namespace graft::kernelgen
