// Kernels whose steps depend on each other.
#include "kernelgen/schedules/common/line.hpp"
#include "kernelgen/schedules/common/reduction.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// Each lane has a line of its own. An item is so many neighbouring vectors that it reads runs of
// memory, and not one cache line of each page.
void scan_across(KernelWriter& k, const Scan& scan, const Reduction& reduction) {
  const Tensor& x = scan.x;
  Axes others = x.layout_of({scan.axis}, false);
  const int64_t lane_axis = others.back();
  others.pop_back();
  const int64_t widest = k.machine().lanes(DType::f32);
  const Size vectors = ceil_div(x.dims[lane_axis], widest);
  const Tiling pieces(
      vectors, std::min<int64_t>({32, k.machine().family().most_map_vectors, vectors.highest()}),
      Tiling::Edge::overhang);
  const Pointer totals = k.local(reduction.dtype, pieces.tile() * widest);
  k.parallel(
      length(x.walk(others)) * pieces.tiles(), 3 * pieces.tile() * x.dims[scan.axis],
      [&](const Expr& item) {
        const Span piece = pieces[item % pieces.tiles()];
        k.loop(piece.held(), [&](const Expr& vector) {
          (totals + vector * widest)
              .store(k.constant({reduction.dtype, widest}, reduction.identity));
        });
        k.loop(x.dims[scan.axis], [&](const Expr& step) {
          k.loop(piece.held(), [&](const Expr& vector) {
            k.vector_at(
                piece.first + vector, x.dims[lane_axis], widest,
                [&](const Expr& at, int64_t lanes) {
                  const Place place{
                      {{others, item / pieces.tiles()}, {{scan.axis}, step}, {{lane_axis}, at}},
                      lane_axis,
                      lanes};
                  const Pointer own = totals + vector * widest;
                  const Expr total =
                      reduction.combine(own.load(lanes), cast(place.load(k, x), reduction.dtype));
                  own.store(total);
                  place.in(k, scan.output).store(total, place.lane_stride(scan.output));
                });
          });
        });
      });
}

void scan_along(KernelWriter& k, const Scan& scan, const Reduction& reduction) {
  const Size extent = scan.x.dims[scan.axis];
  k.parallel(count_lines(scan.x, scan.axis), 4 * extent, [&](const Expr& number) {
    const Line from(k, scan.x, scan.axis, number);
    const Line to(k, scan.output, scan.axis, number);
    const Variable total = k.variable({reduction.dtype, 1}, reduction.identity);
    k.loop(extent, [&](const Expr& i) {
      total.set(reduction.combine(total.get(), cast(from[i].load(), reduction.dtype)));
      to[i].store(total.get());
    });
  });
}

}  // namespace

void emit(const Iota& iota, Program& program) {
  KernelWriter k(program);
  k.parallel(iota.output.count(), 1,
             [&](const Expr& i) { Line(k, iota.output, 0)[i].store(i + iota.first); });
  k.launch(concat("iota ", iota.output.count()));
}

void emit(const Scan& scan, Program& program) {
  const Tensor& x = scan.x;
  const Reduction reduction =
      Reduction::of(scan.kind, x.dtype, x.dims[scan.axis], program.machine());
  KernelWriter k(program);
  (x.layout().back() == scan.axis ? scan_along : scan_across)(k, scan, reduction);
  k.launch(concat("scan ", shape_name(x.dims)));
}

}  // namespace graft::kernelgen
