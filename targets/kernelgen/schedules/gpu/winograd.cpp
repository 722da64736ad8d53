// Winograd's transforms on a GPU: each thread has one vector of one patch, and its neighbours the
// next channels.
#include <numeric>

#include "kernelgen/schedules/common/patches.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// For each vector along the last axis of the planes, with its place on the first plane.
void each_vector_of_patch(
    KernelWriter& k, const Winograd& work, const Tensor& planes, int64_t lanes,
    const std::function<void(const Patch&, const Expr& group, const Span&, const Pointer&)>& body) {
  const Tiling vectors(planes.dims[3], lanes);
  const Size count = vectors.tiles();
  k.parallel(work.patches() * work.groups * count, 1, [&](const Expr& item) {
    const Expr number = item / count / work.groups;
    const Expr group = item / count % work.groups;
    const Span vector = vectors[item % count];
    body(Patch(k, work, group, number), group, vector,
         Place{{{{0}, group}, {{2}, number}, {{3}, vector.first}}}.in(k, planes));
  });
}

}  // namespace

void emit(const WinogradInput& step, Program& program) {
  const Winograd& work = step.work;
  // Vectors that divide the channels leave no edge.
  const int64_t lanes = std::gcd(work.channels(), program.machine().lanes(DType::f32));
  KernelWriter k(program);
  each_vector_of_patch(
      k, work, step.planes, lanes,
      [&](const Patch& patch, const Expr&, const Span& channels, const Pointer& to) {
        patch.transform_input(channels.first, lanes, to, step.planes.strides[1], false);
      });
  k.launch(concat("winograd input ", shape_name(step.planes.dims)));
}

void emit(const WinogradOutput& step, Program& program) {
  const Winograd& work = step.work;
  const int64_t lanes = work.tile.columns;
  const int64_t width = work.across.outputs;
  const Size& filters = step.planes.dims[3];
  KernelWriter k(program);
  const auto finish = [&](const Patch& patch, const Expr& group, const Span& own,
                          const Pointer& products) {
    const Expr filter = group * filters + own.first;
    const auto holds = [&](size_t axis, const Expr& cell) {
      const Size& extent = work.epilogue.output().dims[2 + axis];
      return extent % work.reach(axis) == 0 ? Expr(1) : patch.output_cell(axis, cell) < extent;
    };
    const Expr bias = work.bias ? Place{{{{0}, filter}}, 0, lanes}.load(k, *work.bias) : Expr();
    const auto store = [&](const Expr& y, const Expr& x, const Expr& sums) {
      Place place = patch.output_place(y, x, filter, lanes);
      place.foreign_lanes = k.foreign_cells(own);
      k.when(holds(0, y) & holds(1, x),
             [&] { work.epilogue.store(k, place, work.bias ? sums + bias : sums); });
    };

    std::vector<Expr> outputs;
    const Expr is_spoilt = patch.transform_output(
        products, step.planes.strides[1], lanes,
        [&](int64_t, int64_t, const Expr& sums) { outputs.push_back(sums); });
    k.when(!is_spoilt, [&] {
      for (int64_t i = 0; i < std::ssize(outputs); ++i) store(i / width, i % width, outputs[i]);
    });
    k.when(is_spoilt, [&] {
      const Pointer taps =
          Place{{{{0}, group * ceil_div(filters, lanes) + own.number}}}.in(k, work.taps);
      k.loop(std::ssize(outputs), [&](const Expr& i) {
        store(i / width, i % width, patch.convolve(i / width, i % width, taps, lanes));
      });
    });
  };
  each_vector_of_patch(k, work, step.planes, lanes, finish);
  k.launch(concat("winograd output ", shape_name(step.planes.dims)));
}

}  // namespace graft::kernelgen
