// A sliding window on a processor: each item is a row of the output, or with a producer a strip of
// rows.
#include "kernelgen/schedules/common/window.hpp"

#include "kernelgen/schedules/common/product.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

void compute_row(KernelWriter& k, const WindowWriter& writer, const Tiling& runs, const Expr& image,
                 const Expr& row, const WindowSource& from) {
  runs.each_tile_peeled(k, [&](const Span& cells) {
    k.vector_loop(from.channels, writer.lanes(), [&](const Expr& channel, int64_t lanes) {
      writer.compute({from, image, row, cells, from.first_channel + channel, lanes});
    });
  });
}

// The producer's latest lines are kept in a ring, one panel of channels at a time.
void compute_with_producer(KernelWriter& k, const WindowWriter& writer, const Sliding& work,
                           const Size& row_cost) {
  const Product& producer = *work.producer;
  const Tiling cells(producer.rows(), producer.tile.rows, Tiling::Edge::tails);
  const Tiling channels = producer.columns();
  const Size panels = channels.tiles();
  const Size lines = work.input.dims[3];
  const Size rows = writer.rows();
  const int64_t pitch = round_up(channels.tile(), k.machine().lanes(DType::f32));
  const int64_t span = (work.window.taps[1] - 1) * work.window.dilations[1] + 1;
  const Size line_size = cells.extent() * pitch;
  const Pointer ring = k.scratch(work.input.dtype, span * line_size);
  const auto line = [&](const Expr&, const Expr& y) { return ring + y % span * line_size; };

  k.parallel(
      writer.output()[0] * work.strips * panels, row_cost * rows / (work.strips * panels),
      [&](const Expr& item) {
        const Expr image = item / (work.strips * panels);
        const Expr strip = item / panels % work.strips;
        const Span panel = channels[item % panels];
        const auto produce = [&](const Expr& y) {
          const Pointer to = line(0, y);
          cells.each_tile(k, [&](const Span& some) {
            ProductTile tile(k, producer, image * lines + y, some, panel);
            tile.multiply();
            tile.store([&](const Expr& x, const Expr& channel, const Expr& value) {
              (to + x * pitch + channel).store(value);
            });
          });
        };
        const Variable lines_done = k.variable({}, 0);
        k.loop(strip * rows / work.strips, (strip + 1) * rows / work.strips, [&](const Expr& row) {
          const Expr top = writer.source(1, row, 0);
          k.loop(at_least(at_least(lines_done.get(), top), 0), at_most(top + span, lines), produce);
          lines_done.set(top + span);
          compute_row(k, writer, work.runs(), image, row,
                      {line, pitch, panel.first, panel.count, panel});
        });
      });
}

}  // namespace

void emit_for_cpu(const Sliding& work, Program& program) {
  KernelWriter k(program);
  const WindowWriter writer(k, work);
  const Sizes& output = writer.output();
  const Size row_cost =
      output[Sliding::kWidthAxis] * ceil_div(output[1], writer.lanes()) *
      (element_count(work.window.taps) * work.group_width() + work.epilogue.cost());
  if (work.producer) {
    compute_with_producer(k, writer, work, row_cost);
    return k.launch(concat(work.producer->title(), " + ", work.title()),
                    work.producer->flops() + writer.flops(), work.producer->left.dtype);
  }
  // Where rows are too few for the threads, they share out the channels too.
  const Size rows = output[0] * writer.rows();
  const int64_t threads = program.machine().threads;
  const bool is_short =
      rows.is_fixed() && output[1].is_fixed() && threads > 1 && rows.number() < 2 * threads;
  const int64_t vectors = is_short ? output[1].number() / writer.lanes() : 0;
  const int64_t wanted = is_short ? std::min(ceil_div(4 * threads, rows.number()), vectors) : 1;
  const std::optional<Tiling> parts =
      wanted > 1 ? std::optional(Tiling(output[1], vectors / wanted * writer.lanes()))
                 : std::nullopt;
  const Size count = parts ? parts->tiles() : 1;
  k.parallel(rows * count, row_cost / count, [&](const Expr& item) {
    const Expr image = item / count / writer.rows();
    WindowSource source = writer.input_of(image);
    if (parts) source = source.part((*parts)[item % count]);
    compute_row(k, writer, work.runs(), image, item / count % writer.rows(), source);
  });
  k.launch(work.title(), writer.flops(),
           is_float(work.input.dtype) ? DType::f32 : work.input.dtype);
}

}  // namespace graft::kernelgen
