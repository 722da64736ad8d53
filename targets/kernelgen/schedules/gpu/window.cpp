// A sliding window on a GPU: each thread has one vector of one run, and its neighbours the next
// channels.
#include "kernelgen/schedules/common/window.hpp"

#include "kernelgen/schedules/gpu/operands.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

Size items_of_row(const WindowWriter& writer, const Tiling& runs, const Size& channels) {
  return runs.tiles() * ceil_div(channels, writer.lanes());
}

void compute_item(KernelWriter& k, const WindowWriter& writer, const Tiling& runs,
                  const WindowSource& from, const Expr& image, const Expr& row, const Expr& item) {
  const Size vectors = ceil_div(from.channels, writer.lanes());
  k.vector_at(item % vectors, from.channels, writer.lanes(),
              [&](const Expr& channel, int64_t lanes) {
                writer.compute(
                    {from, image, row, runs[item / vectors], from.first_channel + channel, lanes});
              });
}

// A task's workers make the lines that a strip of rows reads, of one panel of channels, in shared
// memory, and then slide over them.
void compute_shared_strips(KernelWriter& k, const WindowWriter& writer, const Sliding& work) {
  const Product& producer = *work.producer;
  const Tiling cells(producer.rows(), producer.tile.rows, Tiling::Edge::overhang);
  const Tiling channels = producer.columns();
  const Tiling runs = work.runs();
  const Tiling strips(writer.rows(), ceil_div(writer.rows(), work.strips).number(),
                      Tiling::Edge::overhang);
  const Size panels = channels.tiles();
  const Size& height = work.input.dims[3];
  const int64_t pitch = producer.tile.pitch();
  const int64_t lines = work.lines_for(strips.tile());
  const int64_t line_size = cells.extent().number() * pitch;
  const Size row_items = items_of_row(writer, runs, channels.tile());

  k.set_workers(work.workers);
  const Pointer made = k.shared(work.input.dtype, lines * line_size);
  k.parallel(writer.output()[0] * strips.tiles() * panels, 1, [&](const Expr& item) {
    const Expr image = item / (strips.tiles() * panels);
    const Span strip = strips[item / panels % strips.tiles()];
    const Span panel = channels[item % panels];
    const Expr top = writer.source(1, strip.first, 0);
    const auto line = [&](const Expr&, const Expr& y) { return made + (y - top) * line_size; };
    k.shared_loop(lines * cells.tiles(), [&](const Expr& i) {
      const Expr y = top + i / cells.tiles();
      k.when(is_inside(y, height), [&] {
        const Expr batch = image * height + y;
        const Span some = cells[i % cells.tiles()];
        ProductTile tile(k, producer, batch, some, panel);
        multiply_in_registers(k, producer, batch, some, panel, tile.sums());
        tile.store([&](const Expr& x, const Expr& channel, const Expr& value) {
          (line(0, y) + x * pitch + channel).store(value);
        });
      });
    });
    k.barrier();
    const WindowSource from{line, pitch, panel.first, panel.count, panel};
    k.shared_loop(strip.count * row_items, [&](const Expr& i) {
      k.when(strip.holds(i / row_items), [&] {
        compute_item(k, writer, runs, from, image, strip.first + i / row_items, i % row_items);
      });
    });
  });
}

}  // namespace

void emit_for_gpu(const Sliding& work, Program& program) {
  KernelWriter k(program);
  const WindowWriter writer(k, work);
  if (work.producer) {
    compute_shared_strips(k, writer, work);
    return k.launch(concat(work.producer->title(), " + ", work.title()),
                    work.producer->flops() + writer.flops());
  }
  const Tiling runs = work.runs();
  const Size row_items = items_of_row(writer, runs, writer.output()[1]);
  k.parallel(writer.output()[0] * writer.rows() * row_items, 1, [&](const Expr& item) {
    const Expr image = item / (row_items * writer.rows());
    compute_item(k, writer, runs, writer.input_of(image), image, item / row_items % writer.rows(),
                 item % row_items);
  });
  k.launch(work.title(), writer.flops());
}

}  // namespace graft::kernelgen
