// Tree ensembles. A sample walks several trees at once and without a branch, so that their loads
// overlap, and a block of samples goes through those trees while they are in the cache.
#include "kernelgen/schedules/common/line.hpp"
#include "kernelgen/schedules/common/reduction.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

Expr entry(KernelWriter& k, const Tensor& table, const Expr& index) {
  const Expr value = Line(k, table, 0)[index].load();
  return is_float(table.dtype) ? promote(value) : cast(value, DType::i64);
}

// The rows of values that a sample reaches.
std::vector<Expr> walk(KernelWriter& k, const Forest& work, const Span& trees, const Expr& sample) {
  const Line features(k, work.x, 1, sample);
  std::vector<Variable> places;
  places.reserve(trees.count);
  for (int64_t i = 0; i < trees.count; ++i)
    places.push_back(k.variable(entry(k, work.roots, trees[i])));
  k.loop(entry(k, work.depths, trees.number), [&](const Expr&) {
    for (const Variable& place : places) {
      const Expr at = place.get();
      const Expr holds =
          promote(features[entry(k, work.columns, at)].load()) <= entry(k, work.thresholds, at);
      place.set(entry(k, work.successors, at) + cast(!holds, DType::i64));
    }
  });
  std::vector<Expr> rows;
  rows.reserve(places.size());
  for (const Variable& place : places) rows.push_back(entry(k, work.rows, place.get()));
  return rows;
}

}  // namespace

void emit(const Forest& work, Program& program) {
  const Size targets = work.output.dims[1];
  const Tiling groups(work.roots.dims[0], Forest::kTreesTogether, Tiling::Edge::overhang);
  const Tiling blocks(work.x.dims[0], program.machine().family().has_own_caches ? 32 : 1,
                      Tiling::Edge::overhang);
  const Reduction reduction =
      Reduction::of(work.combine, work.x.dtype, groups.extent(), program.machine());
  KernelWriter k(program);
  const Pointer totals = k.scratch(reduction.dtype, blocks.tile() * targets);
  k.parallel(
      blocks.tiles(), blocks.tile() * groups.extent() * (work.deepest + targets),
      [&](const Expr& item) {
        const Span samples = blocks[item];
        const auto each_target = [&](const Expr& sample,
                                     const std::function<void(const Expr&, const Pointer&)>& body) {
          k.loop(targets,
                 [&](const Expr& target) { body(target, totals + sample * targets + target); });
        };
        k.loop(samples.held() * targets,
               [&](const Expr& i) { (totals + i).store(reduction.identity); });
        groups.each_tile(k, [&](const Span& trees) {
          k.loop(samples.held(), [&](const Expr& sample) {
            const std::vector<Expr> rows = walk(k, work, trees, samples.first + sample);
            each_target(sample, [&](const Expr& target, const Pointer& total) {
              Expr sum = total.load();
              for (int64_t i = 0; i < trees.count; ++i) {
                const Expr vote =
                    cast(Line(k, work.values, 1, rows[i])[target].load(), reduction.dtype);
                sum = select(trees.holds(i), reduction.combine(sum, vote), sum);
              }
              total.store(sum);
            });
          });
        });
        k.loop(samples.held(), [&](const Expr& sample) {
          each_target(sample, [&](const Expr& target, const Pointer& total) {
            Line(k, work.output, 1, samples.first + sample)[target].store(total.load());
          });
        });
      });
  k.launch(concat("walk_trees ", shape_name({work.x.dims[0], groups.extent()})));
}

}  // namespace graft::kernelgen
