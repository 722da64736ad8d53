// Appends rows to a cache. Copying the past is a kernel of its own, which a runtime leaves out
// where the past and the present are one memory.
#include "kernelgen/program/kernel_writer.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

struct Row {
  Expr sample;
  Expr head;
  Expr number;

  Pointer in(KernelWriter& k, const Tensor& tensor) const {
    return Place{{{{0}, sample}, {{1}, head}, {{2}, number}}}.in(k, tensor);
  }
};

// For each of the first `count` rows of each head, with its sample's start.
void each_row(KernelWriter& k, const Append& work, const Size& count,
              const std::function<void(const Row&, const Expr& start)>& body) {
  const Sizes& dims = work.present.dims;
  const int64_t run = k.machine().family().has_thread_per_item ? 1 : 16;
  const Size runs = ceil_div(count, run);
  const Size cost = smaller(count, run) * ceil_div(dims[3], k.machine().lanes(work.present.dtype));
  k.parallel(dims[0] * dims[1] * runs, cost, [&](const Expr& item) {
    const Expr sample = item / runs / dims[1];
    const Expr head = item / runs % dims[1];
    const Expr first = item % runs * run;
    const Expr start = Place{{{{0}, sample}}}.load(k, work.starts);
    k.loop(first, at_most(first + run, count),
           [&](const Expr& row) { body({sample, head, row}, start); });
  });
}

void each_vector(KernelWriter& k, const Append& work, const Row& row,
                 const std::function<Expr(const Expr&, int64_t)>& value) {
  const Tensor& to = work.present;
  k.vector_loop(to.dims[3], k.machine().lanes(to.dtype), [&](const Expr& at, int64_t lanes) {
    (row.in(k, to) + at * to.strides[3]).store(value(at, lanes), to.strides[3]);
  });
}

void copy_row(KernelWriter& k, const Append& work, const Tensor& from, const Row& source,
              const Row& target) {
  each_vector(k, work, target, [&](const Expr& at, int64_t lanes) {
    return (source.in(k, from) + at * from.strides[3]).load(lanes, from.strides[3]);
  });
}

void emit_past(const Append& work, Program& program) {
  KernelWriter k(program);
  each_row(k, work, work.present.dims[2], [&](const Row& row, const Expr& start) {
    const Expr is_kept = (row.number < start) & (row.number < work.past.dims[2]);
    k.when(is_kept, [&] { copy_row(k, work, work.past, row, row); });
    k.when(!is_kept, [&] {
      each_vector(k, work, row, [&](const Expr&, int64_t lanes) {
        return k.constant({work.present.dtype, lanes}, 0);
      });
    });
  });
  if (work.may_be_tied) k.skip_if_tied(work.past, work.present);
  k.launch(concat("copy cache ", shape_name(work.present.dims)));
}

}  // namespace

void emit(const Append& work, Program& program) {
  emit_past(work, program);
  const Size& count = work.rows.dims[2];
  KernelWriter k(program);
  each_row(k, work, count, [&](const Row& row, const Expr& start) {
    const Expr fits =
        (start >= 0) & (start <= smaller(work.past.dims[2], work.present.dims[2] - count));
    k.fail_if(!fits);
    k.when(fits,
           [&] { copy_row(k, work, work.rows, row, {row.sample, row.head, row.number + start}); });
  });
  k.launch(concat("append ", shape_name(work.rows.dims)));
}

}  // namespace graft::kernelgen
