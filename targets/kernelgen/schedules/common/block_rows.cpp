// Rounds a product's input to bytes, block by block, after a norm if there is one.
#include <bit>

#include "kernelgen/schedules/common/reduction.hpp"
#include "kernelgen/schedules/schedules.hpp"

namespace graft::kernelgen {
namespace {

// The smallest block, and a whole number of words of weights.
constexpr int32_t kRun = 16;

// As a word of weights unpacks: the lowest field of each of its bytes, then the next, and so on.
Expr in_order_of_fields(const Expr& run, int64_t bits) {
  const auto fields = static_cast<int32_t>(8 / bits);
  std::vector<int32_t> picked(kRun);
  for (int32_t lane = 0; lane < kRun; ++lane) {
    const int32_t within = lane % (4 * fields);
    picked[lane] = lane - within + (within % 4 * fields) + (within / 4);
  }
  return shuffle(run, run, picked);
}

}  // namespace

void emit(const BlockRows& work, Program& program) {
  constexpr double kRounder = 0x1.8p23;
  constexpr double kLeast = 1e-35;
  const int64_t last = work.output.rank() - 1;
  const Axes outer = axis_range(0, last);
  const int64_t depth = work.output.dims[last].number();
  const int64_t runs = work.size / kRun;

  KernelWriter k(program);
  k.set_workers(work.workers);
  const Pointer block = k.local(DType::f32, work.size);
  k.parallel(
      length(work.output.walk(outer)), depth / kRun * (16 + work.terms.cost()),
      [&](const Expr& row) {
        const auto place = [&](const Expr& at, int64_t lanes) {
          return Place{{{outer, row}, {{last}, at}}, last, lanes};
        };
        const auto term = [&](const Expr& at, int64_t lanes) {
          return work.terms.evaluate(k, place(at, lanes), {});
        };
        Expr factor;
        if (work.norm_scale) {
          const Expr squares =
              Reduction::of("sum", DType::f32).along(k, depth, [&](const Expr& at, int64_t lanes) {
                const Expr x = term(at, lanes);
                return x * x;
              });
          factor = 1 / call("sqrt", (squares / depth) + work.epsilon);
        }
        k.shared_loop(depth / work.size, [&](const Expr& number) {
          const Expr first = number * work.size;
          // Magnitudes rank as their bits do, with NaN above all.
          const Variable largest = k.variable({DType::i32, kRun}, 0);
          k.unrolled_loop(runs, 4, [&](const Expr& run) {
            const Expr at = first + run * kRun;
            Expr x = term(at, kRun);
            if (work.norm_scale) x = x * factor * place(at, kRun).load(k, *work.norm_scale);
            (block + run * kRun).store(x);
            largest.set(at_least(largest.get(), bitcast(x, DType::i32) & INT32_MAX));
          });
          const Expr most = bitcast(fold_lanes(largest.get(), at_least), DType::f32);
          const Expr scale = most / 127;
          const Expr inverse = select(most < kLeast, 0, 127 / most);
          const Variable sum = k.variable({DType::i32, kRun}, 0);
          k.unrolled_loop(runs, 4, [&](const Expr& run) {
            const Expr rounded = (block + run * kRun).load(kRun) * inverse + kRounder;
            const Pointer to = place(first + run * kRun, kRun).in(k, work.output);
            if (!work.summaries) return to.store((rounded - kRounder) * scale);
            const Expr steps =
                bitcast(rounded, DType::i32) - std::bit_cast<int32_t>(static_cast<float>(kRounder));
            sum.set(sum.get() + steps);
            to.store(in_order_of_fields(cast(steps, DType::i8), work.bits));
          });
          if (!work.summaries) return;
          const Pointer summary = place(number * 2, 1).in(k, *work.summaries);
          // An infinity has made a NaN, which integers have lost.
          // NOLINTNEXTLINE(misc-redundant-expression)
          summary.store(bitcast(scale + (most - most), DType::i32));
          (summary + 1).store(fold_lanes(sum.get(), operator+) * work.sum_factor);
        });
      });
  k.launch(
      concat(work.norm_scale ? "rms_norm + " : "", "round blocks ", shape_name(work.output.dims)));
}

}  // namespace graft::kernelgen
