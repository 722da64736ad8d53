// Vectors go along the channels, and a run of cells along an output row is held in registers.
#include "kernelgen/schedules/window.hpp"

#include <map>

#include "kernelgen/schedules/cost_model.hpp"
#include "kernelgen/schedules/map.hpp"
#include "kernelgen/schedules/reduction.hpp"

namespace graft::kernelgen {
namespace {

// Tensors are seen as [images, channels, depth, height, width], and a window as the last three.
constexpr int64_t kRank = 5;
constexpr int64_t kWidthAxis = 4;
// A wider window is walked by a loop.
constexpr int64_t kMostUnrolledTaps = 11;

Tensor as_volume(Tensor tensor) {
  while (tensor.rank() < kRank) tensor = tensor.unsqueezed(2);
  return tensor;
}

Window as_volume(Window window) {
  const auto extend = [](Dims& values, int64_t with) {
    values.insert(values.begin(), 3 - values.size(), with);
  };
  extend(window.taps, 1);
  extend(window.strides, 1);
  extend(window.dilations, 1);
  extend(window.pads_before, 0);
  return window;
}

struct WindowWork {
  std::string kind;  // "depthwise", or a kind of pool.
  Tensor input;
  Window window;
  Epilogue epilogue;
  std::optional<Tensor> weights;
  std::optional<Tensor> bias;
};

class WindowSchedule {
 public:
  WindowSchedule(Program& program, const WindowWork& work)
      : program_(program),
        kind_(work.kind),
        input_(as_volume(contiguous_along(program, work.input, 1))),
        window_(as_volume(work.window)),
        epilogue_(work.epilogue.viewed([](const Tensor& tensor) { return as_volume(tensor); })),
        output_(epilogue_.output().dims),
        bias_(work.bias),
        reduction_(
            Reduction::of(kind_, input_.dtype, work.weights ? 0 : element_count(window_.taps))),
        unrolled_taps_(window_.taps[2] <= kMostUnrolledTaps ? window_.taps[2] : 1),
        run_(choose_window_run(program.machine(), output_[kWidthAxis], unrolled_taps_)),
        runs_(ceil_div(output_[kWidthAxis], run_)) {
    if (work.weights)
      weights_ = with_layout(program, as_volume(*work.weights), {1, 2, 3, 4, 0}, reduction_.dtype);
  }

  std::optional<Tensor> emit(bool sums_output) {
    const int64_t rows = output_[2] * output_[3];
    if (sums_output)
      sums_ = program_.add_temporary(DType::f32, {output_[0], output_[1], rows * runs_},
                                     channels_last(3));
    const int64_t lanes = program_.machine().lanes(reduction_.dtype);
    const int64_t taps = element_count(window_.taps);
    const int64_t row_cost =
        output_[kWidthAxis] * ceil_div(output_[1], lanes) * (taps + epilogue_.cost());

    // Runs before `first_inner` and from `end_inner` on reach over the edge, or are short.
    const int64_t whole_runs = output_[kWidthAxis] / run_;
    int64_t first_inner = 0;
    while (first_inner < whole_runs && !is_inner(first_inner)) ++first_inner;
    int64_t end_inner = whole_runs;
    while (end_inner > first_inner && !is_inner(end_inner - 1)) --end_inner;

    KernelWriter k(program_);
    k.parallel(output_[0] * rows, row_cost, [&](const Expr& item) {
      const auto compute = [&](int64_t begin, int64_t end, int64_t cells, bool checks_edges) {
        k.loop(begin, end, [&](const Expr& number) {
          k.vector_loop(output_[1], lanes, [&](const Expr& channel, int64_t width) {
            compute_run(k, {item / rows, item % rows, number, channel, cells, width, checks_edges});
          });
        });
      };
      // With two runs, each gets code of its own in which the edges are known.
      const int64_t split = first_inner == 2 && whole_runs == 2 ? 1 : 0;
      compute(0, split, run_, true);
      compute(split, first_inner, run_, true);
      compute(first_inner, end_inner, run_, false);
      compute(end_inner, whole_runs, run_, true);
      compute(whole_runs, runs_, output_[kWidthAxis] % run_, true);
    });
    k.launch(concat(kind_, " ", shape_name({window_.taps[1], window_.taps[2]}), " to ",
                    shape_name({rows, output_[kWidthAxis], output_[1]})),
             weights_ ? 2 * element_count(output_) * taps : 0);
    return sums_;
  }

 private:
  struct Run {
    Expr image, row, number, channel;
    int64_t cells, lanes;
    bool checks_edges;
  };

  Expr source(int64_t axis, const Expr& cell, const Expr& tap) const {
    return cell * window_.strides[axis] + tap * window_.dilations[axis] - window_.pads_before[axis];
  }

  bool is_inner(int64_t run) const {
    return source(2, run * run_, 0).number() >= 0 &&
           source(2, (run + 1) * run_ - 1, window_.taps[2] - 1).number() < input_.dims[kWidthAxis];
  }

  void compute_run(KernelWriter& k, const Run& run) const {
    const Expr bias = bias_ ? promote(Place{{{{0}, run.channel}}, 0, run.lanes}.load(k, *bias_))
                            : reduction_.identity;
    std::vector<Variable> results;
    results.reserve(run.cells);
    for (int64_t i = 0; i < run.cells; ++i)
      results.push_back(k.variable({reduction_.dtype, run.lanes}, bias));

    const Expr z = run.row / output_[3];
    const Expr y = run.row % output_[3];
    k.loop(window_.taps[0] * window_.taps[1], [&](const Expr& tap_row) {
      const bool is_flat = window_.taps[0] == 1;
      const Expr source_z =
          source(0, output_[2] == 1 ? Expr(0) : z, is_flat ? Expr(0) : tap_row / window_.taps[1]);
      const Expr source_y = source(1, y, is_flat ? tap_row : tap_row % window_.taps[1]);
      k.when(is_inside(source_z, input_.dims[2]) & is_inside(source_y, input_.dims[3]), [&] {
        const Pointer line =
            Place{{{{0}, run.image}, {{1}, run.channel}, {{2}, source_z}, {{3}, source_y}}}.in(
                k, input_);
        k.loop(window_.taps[2] / unrolled_taps_,
               [&](const Expr& first_tap) { add_taps(k, run, line, tap_row, first_tap, results); });
      });
    });

    Expr sum = k.constant({DType::f32, run.lanes}, 0);
    for (int64_t i = 0; i < run.cells; ++i) {
      const Expr x = run.number * run_ + i;
      Expr result = results[i].get();
      if (kind_ == "average")
        result = result / cast(k.constant({}, 0) +
                                   cells_inside(0, z) * cells_inside(1, y) * cells_inside(2, x),
                               result.dtype());
      const Expr stored = epilogue_.store(
          k,
          {{{{0}, run.image}, {{1}, run.channel}, {{2, 3}, run.row}, {{kWidthAxis}, x}},
           1,
           run.lanes},
          result);
      if (sums_) sum = sum + stored;
    }
    if (sums_)
      Place{{{{0}, run.image}, {{1}, run.channel}, {{2}, run.row * runs_ + run.number}}}
          .in(k, *sums_)
          .store(sum);
  }

  // Each input cell is loaded once, for all the results that it counts in.
  void add_taps(KernelWriter& k, const Run& run, const Pointer& line, const Expr& tap_row,
                const Expr& first_tap, const std::vector<Variable>& results) const {
    std::vector<Expr> weights;
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;
    for (int64_t tap = 0; tap < unrolled_taps_; ++tap) {
      if (weights_)
        weights.push_back(
            Place{{{{0}, run.channel}, {{2, 3}, tap_row}, {{kWidthAxis}, first_tap + tap}}}
                .in(k, *weights_)
                .load(run.lanes));
      for (int64_t cell = 0; cell < run.cells; ++cell)
        readers[cell * window_.strides[2] + tap * window_.dilations[2]].emplace_back(cell, tap);
    }
    const Expr first = source(2, run.number * run_, first_tap);
    for (const auto& [distance, uses] : readers) {
      const Expr inside =
          run.checks_edges ? is_inside(first + distance, input_.dims[kWidthAxis]) : Expr(1);
      if (inside.is(0)) continue;
      const Expr loaded =
          cast((line + (first + distance) * input_.strides[kWidthAxis]).load_if(inside, run.lanes),
               reduction_.dtype);
      const Expr value =
          reduction_.identity.is(0) ? loaded : select(inside, loaded, reduction_.identity);
      for (const auto& [cell, tap] : uses) {
        const Variable& result = results[cell];
        result.set(weights_ ? multiply_add(value, weights[tap], result.get())
                            : reduction_.combine(result.get(), value));
      }
    }
  }

  Expr cells_inside(int64_t axis, const Expr& cell) const {
    const int64_t dilation = window_.dilations[axis];
    const Expr start = source(axis, cell, 0);
    const auto taps_below = [&](int64_t bound) {
      return at_most((at_least(bound - start, 0) + dilation - 1) / dilation, window_.taps[axis]);
    };
    return taps_below(input_.dims[2 + axis]) - taps_below(0);
  }

  Program& program_;
  std::string kind_;
  Tensor input_;
  Window window_;
  Epilogue epilogue_;
  Dims output_;
  std::optional<Tensor> bias_;
  Reduction reduction_;
  int64_t unrolled_taps_;
  int64_t run_;
  int64_t runs_;
  std::optional<Tensor> weights_;
  std::optional<Tensor> sums_;
};

}  // namespace

std::optional<Tensor> emit_depthwise(Program& program, const Convolution& convolution,
                                     bool sums_output) {
  const WindowWork work{"depthwise",          convolution.input,   convolution.window,
                        convolution.epilogue, convolution.weights, convolution.bias};
  return WindowSchedule(program, work).emit(sums_output);
}

void emit_pool(Program& program, const std::string& kind, const Tensor& input, const Window& window,
               const Epilogue& epilogue) {
  WindowSchedule(program, {kind, input, window, epilogue}).emit(false);
}

}  // namespace graft::kernelgen
