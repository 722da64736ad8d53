// A sliding window on a GPU: each thread has one vector of one run, and its neighbours the next
// channels.
#include "kernelgen/schedules/common/window.hpp"

#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {

void emit_for_gpu(const Sliding& work, Program& program) {
  KernelWriter k(program);
  const WindowWriter writer(k, work);
  const Tiling runs = work.runs();
  const Size channels = writer.output()[1];
  const Size vectors = ceil_div(channels, writer.lanes());
  const Size row_items = runs.tiles() * vectors;
  k.parallel(writer.output()[0] * writer.rows() * row_items, 1, [&](const Expr& item) {
    const Expr image = item / (row_items * writer.rows());
    const WindowSource from = writer.input_of(image);
    k.vector_at(item % vectors, channels, writer.lanes(), [&](const Expr& channel, int64_t lanes) {
      writer.compute({from, image, item / row_items % writer.rows(),
                      runs[item / vectors % runs.tiles()], channel, lanes});
    });
  });
  k.launch(work.title(), writer.flops());
}

}  // namespace graft::kernelgen
