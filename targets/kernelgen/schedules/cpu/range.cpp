// Both ends of a tensor's range in one pass. As integers, the greatest float has the greatest
// signed bits and the least the greatest unsigned ones, and a NaN of either sign beats them.
#include "kernelgen/program/kernel_writer.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

class Ends {
 public:
  Ends(KernelWriter& k, int64_t lanes)
      : low_(k.variable({DType::u32, lanes}, 0)), high_(k.variable({DType::i32, lanes}, 0)) {}

  void include(const Expr& x) const {
    low_.set(at_least(low_.get(), bitcast(x, DType::u32)));
    high_.set(at_least(high_.get(), bitcast(x, DType::i32)));
  }

  void store(const Pointer& to, const Size& stride) const {
    const Expr least = bitcast(fold_lanes(low_.get(), at_least), DType::f32);
    const Expr low = at_most(least, 0);
    const Expr high = bitcast(fold_lanes(high_.get(), at_least), DType::f32);
    to.store(select(is_nan(high), high, low));
    (to + stride).store(select(is_nan(low), low, high));
  }

 private:
  Variable low_;
  Variable high_;
};

void emit_parts(const Extremes& work, Program& program) {
  Walk lines = simplified(work.x.walk(work.x.layout()));
  const Step line = lines.empty() ? Step{1, 1} : lines.back();
  if (!lines.empty()) lines.pop_back();
  // Two registers for each end hide the latency.
  const int64_t lanes = std::clamp<int64_t>(
      line.extent.highest(), 1,
      std::min(2 * program.machine().lanes(DType::f32), program.machine().most_lanes));
  const Size parts = work.parts.dims[0];
  const Size vectors = ceil_div(line.extent, lanes);
  const Size shared = lines.empty() ? vectors : length(lines);

  KernelWriter k(program);
  k.parallel(parts, Extremes::kPartElements, [&](const Expr& part) {
    const Ends ends(k, lanes);
    const auto include = [&](const Pointer& first, const Expr& vector) {
      k.vector_at(vector, line.extent, lanes, [&](const Expr& at, int64_t count) {
        ends.include(widen((first + at * line.stride).load(count, line.stride), lanes, 0));
      });
    };
    const Pointer x = k.pointer(work.x);
    k.loop(part * shared / parts, (part + 1) * shared / parts, [&](const Expr& i) {
      if (lines.empty()) return include(x, i);
      const Pointer first = x + offset_at(lines, i);
      k.loop(vectors, [&](const Expr& vector) { include(first, vector); });
    });
    ends.store(k.pointer(work.parts) + part * work.parts.strides[0], 1);
  });
  k.launch(concat("range ", shape_name(work.x.dims)));
}

}  // namespace

void emit(const Extremes& work, Program& program) {
  emit_parts(work, program);
  KernelWriter k(program);
  k.parallel(1, 1, [&](const Expr&) {
    const Ends ends(k, 2);
    k.loop(work.parts.dims[0], [&](const Expr& part) {
      ends.include((k.pointer(work.parts) + part * work.parts.strides[0]).load(2));
    });
    ends.store(k.pointer(work.output), work.output.strides[0]);
  });
  k.launch("range of parts");
}

}  // namespace graft::kernelgen
