// Updates rows in place. Those of one row have to come in order, so each cell has one owner.
#include "kernelgen/schedules/common/line.hpp"
#include "kernelgen/schedules/common/reduction.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

class ScatterWriter {
 public:
  ScatterWriter(KernelWriter& k, const Scatter& work)
      : k_(k), work_(work), last_(work.target.rank() - 1), line_axes_(axis_range(1, last_)) {}

  Size lines() const { return length(work_.target.walk(line_axes_)); }
  Size width() const { return last_ == 0 ? 1 : work_.target.dims[last_]; }

  Expr row_of(const Expr& update) const {
    return wrap_index(Line(k_, work_.indices, 0)[update].load(), work_.target.dims[0]);
  }

  // One vector of an update.
  void apply(const Expr& update, const Expr& row, const Expr& line, const Expr& first,
             int64_t lanes) const {
    const auto place = [&](const Expr& at) {
      return Place{{{{0}, at}, {line_axes_, line}, {{last_}, first}}, last_, lanes};
    };
    Expr value = splat(place(update).load(k_, work_.updates), lanes);
    if (work_.combine != "replace")
      value = Reduction::of(work_.combine, work_.target.dtype)
                  .combine(promote(place(row).load(k_, work_.target)), promote(value));
    place(row).store(k_, work_.target, value);
  }

  void launch() const { k_.launch(concat("scatter ", shape_name(work_.updates.dims))); }

 private:
  KernelWriter& k_;
  const Scatter& work_;
  int64_t last_;
  Axes line_axes_;
};

Size part_length(const Scatter& work) {
  return ceil_div(work.indices.count(), work.lists->heads.dims[0]);
}

// Each part goes backwards, and puts each update at the head of its owner's list.
void emit_lists(const Scatter& work, Program& program) {
  const auto& [heads, links] = work.lists.value();
  const Size length = part_length(work);
  KernelWriter k(program);
  const ScatterWriter writer(k, work);
  k.parallel(heads.dims[0], length, [&](const Expr& part) {
    const Line own(k, heads, 1, part);
    k.loop(heads.dims[1], [&](const Expr& owner) { own[owner].store(-1); });
    const Expr end = at_most((part + 1) * length, work.indices.count());
    k.loop(end - part * length, [&](const Expr& back) {
      const Expr update = end - 1 - back;
      const Pointer head = own[writer.row_of(update) % heads.dims[1]];
      Line(k, work.lists->links, 0)[update].store(head.load());
      head.store(update);
    });
  });
  k.launch(concat("list updates ", shape_name(links.dims)));
}

void each_update_of(KernelWriter& k, const Scatter& work, const Expr& owner,
                    const Builder::LoopBody& body) {
  if (!work.lists) return k.loop(work.indices.count(), body);
  const Line heads(k, work.lists->heads, 0, owner);
  k.loop(work.lists->heads.dims[0], [&](const Expr& part) {
    const Variable next = k.variable(heads[part].load());
    k.loop_while(
        part_length(work), [&](const Expr&) { return next.get() >= 0; },
        [&](const Expr&) {
          const Expr update = next.get();
          body(update);
          next.set(Line(k, work.lists->links, 0)[update].load());
        });
  });
}

}  // namespace

// One task, which reads the updates in order.
void emit_for_cpu(const Scatter& work, Program& program) {
  const int64_t widest = program.machine().lanes(DType::f32);
  KernelWriter k(program);
  const ScatterWriter writer(k, work);
  const Size width = writer.width();
  k.loop(work.indices.count(), [&](const Expr& update) {
    const Expr row = writer.row_of(update);
    k.loop(smaller(work.target.dims[0], 1) * writer.lines(), [&](const Expr& line) {
      // Vectors that overlap would combine a cell twice.
      k.loop(width / widest,
             [&](const Expr& vector) { writer.apply(update, row, line, vector * widest, widest); });
      k.loop(width - width % widest, width,
             [&](const Expr& cell) { writer.apply(update, row, line, cell, 1); });
    });
  });
  writer.launch();
}

// A thread has one vector of an owner's rows.
void emit_for_gpu(const Scatter& work, Program& program) {
  if (work.lists) emit_lists(work, program);
  const int64_t widest = program.machine().lanes(DType::f32);
  KernelWriter k(program);
  const ScatterWriter writer(k, work);
  const Size vectors = ceil_div(writer.width(), widest);
  const Size owners = work.lists ? work.lists->heads.dims[1] : 1;
  k.parallel(owners * writer.lines() * vectors, 1, [&](const Expr& item) {
    const Expr line = item / vectors % writer.lines();
    each_update_of(k, work, item / vectors / writer.lines(), [&](const Expr& update) {
      const Expr row = writer.row_of(update);
      k.vector_at(item % vectors, writer.width(), widest, [&](const Expr& first, int64_t lanes) {
        writer.apply(update, row, line, first, lanes);
      });
    });
  });
  writer.launch();
}

}  // namespace graft::kernelgen
