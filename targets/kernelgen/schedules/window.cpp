// Vectors go along the channels, and a run of cells along an output row is held in registers.
#include "kernelgen/schedules/window.hpp"

#include <map>

#include "kernelgen/schedules/knobs.hpp"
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
        reduction_(Reduction::of(kind_, input_.dtype,
                                 work.weights ? 0 : element_count(window_.taps),
                                 program.machine())),
        unrolled_taps_(window_.taps[2] <= kMostUnrolledTaps ? window_.taps[2] : 1),
        run_(choose_window_run(program.machine(), output_[kWidthAxis].typical(), unrolled_taps_)) {
    if (work.producer) {
      // Its batch becomes the images and lines.
      producer_.emplace(program, work.producer->with_longer_batch().with_longer_batch(),
                        [&](const ProductSize& size, TileShape tile) {
                          strips_ = choose_strips(
                              program.machine(), std::max<int64_t>(1, output_[0].lowest()),
                              output_[3].number(), ceil_div(size.columns, tile.columns));
                          return tune(concat(work.producer->name, " + "), size, tile);
                        });
    } else {
      tune("", std::nullopt, {});
    }
    runs_ = ceil_div(output_[kWidthAxis], run_);
    if (work.weights)
      weights_ = with_layout(program, as_volume(*work.weights), {1, 2, 3, 4, 0}, reduction_.dtype);
  }

  std::optional<Tensor> emit(bool sums_output) {
    const Size rows = output_[2] * output_[3];
    if (sums_output && has_fixed_width())
      sums_ = program_.add_temporary(DType::f32, {output_[0], output_[1], rows * runs_},
                                     channels_last(3));
    const int64_t taps = element_count(window_.taps);
    const Size row_cost = output_[kWidthAxis] *
                          ceil_div(output_[1], program_.machine().lanes(reduction_.dtype)) *
                          (taps + epilogue_.cost());
    const std::string name = own_name();
    const Size flops = weights_ ? 2 * product(output_) * taps : 0;

    KernelWriter k(program_);
    if (producer_) {
      compute_with_producer(k, row_cost);
      k.launch(concat(producer_->name(), " + ", name), producer_->flops() + flops);
      return sums_;
    }
    if (k.machine().is_gpu()) {
      compute_run_by_run(k);
    } else {
      k.parallel(output_[0] * rows, row_cost, [&](const Expr& item) {
        const Expr image = item / rows;
        compute_row(k, image, item % rows, input_of(k, image));
      });
    }
    k.launch(name, flops);
    return sums_;
  }

 private:
  // Some channels of one image's input.
  struct Source {
    std::function<Pointer(const Expr& z, const Expr& y)> line;  // At the first of those channels.
    Size cell_stride;
    Expr first_channel;
    Size channels;
  };

  struct Run {
    const Source& source;
    Expr image, row, number, channel;
    int64_t cells, lanes;
    bool checks_edges;
  };

  Source input_of(KernelWriter& k, const Expr& image) const {
    const auto line = [&k, image, this](const Expr& z, const Expr& y) {
      return Place{{{{0}, image}, {{2}, z}, {{3}, y}}}.in(k, input_);
    };
    return {line, input_.strides[kWidthAxis], 0, output_[1]};
  }

  // Each thread of a GPU has one vector of one run, and its neighbours the next channels.
  void compute_run_by_run(KernelWriter& k) const {
    const Size rows = output_[2] * output_[3];
    const int64_t lanes =
        std::clamp<int64_t>(output_[1].lowest(), 1, k.machine().lanes(reduction_.dtype));
    const Size vectors = ceil_div(output_[1], lanes);
    const int64_t rest = has_fixed_width() ? output_[kWidthAxis].number() % run_ : 0;
    k.parallel(output_[0] * rows * runs_ * vectors, 1, [&](const Expr& item) {
      const Expr channel = overlapped_start(item % vectors, lanes, output_[1]);
      const Expr number = item / vectors % runs_;
      const Expr row = item / (vectors * runs_) % rows;
      const Expr image = item / (vectors * runs_ * rows);
      const Source from = input_of(k, image);
      const auto compute_if = [&](const Expr& condition, int64_t cells) {
        k.when(condition,
               [&] { compute_run(k, {from, image, row, number, channel, cells, lanes, true}); });
      };
      compute_if(rest == 0 ? Expr(1) : number < runs_ - 1, run_);
      if (rest > 0) compute_if(equal(number, runs_ - 1), rest);
    });
  }

  bool has_fixed_width() const {
    return input_.dims[kWidthAxis].is_fixed() && output_[kWidthAxis].is_fixed();
  }

  std::string own_name() const {
    return concat(kind_, " ", shape_name({window_.taps[1], window_.taps[2]}), " to ",
                  shape_name({output_[2] * output_[3], output_[kWidthAxis], output_[1]}));
  }

  // Returns the producer's tile.
  TileShape tune(const std::string& prefix, const std::optional<ProductSize>& producer,
                 TileShape tile) {
    const WindowKnobs knobs =
        tuned(program_, prefix + own_name(),
              {output_[3].typical(), output_[kWidthAxis].typical(), unrolled_taps_, producer},
              {run_, strips_, tile});
    run_ = knobs.run;
    strips_ = knobs.strips;
    return knobs.tile;
  }

  // The producer's latest lines are kept in a ring, one panel of channels at a time.
  void compute_with_producer(KernelWriter& k, const Size& row_cost) const {
    const Size height = input_.dims[3];
    const int64_t pitch = round_up(producer_->panel_width(), k.machine().lanes(DType::f32));
    const int64_t span = (window_.taps[1] - 1) * window_.dilations[1] + 1;
    const Size line_size = input_.dims[kWidthAxis] * pitch;
    const Pointer ring = k.scratch(input_.dtype, span * line_size);
    const auto line = [&](const Expr&, const Expr& y) { return ring + y % span * line_size; };
    const Size panels = producer_->panels();

    k.parallel(output_[0] * strips_ * panels, row_cost * output_[3] / (strips_ * panels),
               [&](const Expr& item) {
                 const Expr image = item / (strips_ * panels);
                 const Expr strip = item / panels % strips_;
                 const Expr panel = item % panels;
                 const Variable lines_done = k.variable({}, 0);
                 k.loop(strip * output_[3] / strips_, (strip + 1) * output_[3] / strips_,
                        [&](const Expr& row) {
                          const Expr top = source(1, row, 0);
                          k.loop(at_least(at_least(lines_done.get(), top), 0),
                                 at_most(top + span, height), [&](const Expr& y) {
                                   const Pointer to = line(0, y);
                                   producer_->compute_panel(
                                       k, image * height + y, panel,
                                       [&](const Expr& x, const Expr& channel, const Expr& value) {
                                         (to + x * pitch + channel).store(value);
                                       });
                                 });
                          lines_done.set(top + span);
                          compute_row(k, image, row,
                                      {line, pitch, producer_->first_column(panel),
                                       producer_->panel_width()});
                        });
               });
  }

  void compute_row(KernelWriter& k, const Expr& image, const Expr& row, const Source& from) const {
    const auto compute_at = [&](const Expr& number, int64_t cells, bool checks_edges) {
      k.vector_loop(from.channels, k.machine().lanes(reduction_.dtype),
                    [&](const Expr& channel, int64_t lanes) {
                      compute_run(k, {from, image, row, number, from.first_channel + channel, cells,
                                      lanes, checks_edges});
                    });
    };
    if (!has_fixed_width()) {
      return k.loop(runs_, [&](const Expr& number) {
        const Expr is_plain = is_inner(number) & ((number + 1) * run_ <= output_[kWidthAxis]);
        k.when(is_plain, [&] { compute_at(number, run_, false); });
        k.when(equal(is_plain, 0), [&] { compute_at(number, run_, true); });
      });
    }

    // Runs before `first_inner` and from `end_inner` on reach over the edge, or are short.
    const int64_t width = output_[kWidthAxis].number();
    const int64_t whole_runs = width / run_;
    int64_t first_inner = 0;
    while (first_inner < whole_runs && is_inner(first_inner).is(0)) ++first_inner;
    int64_t end_inner = whole_runs;
    while (end_inner > first_inner && is_inner(end_inner - 1).is(0)) --end_inner;

    const auto compute = [&](int64_t begin, int64_t end, int64_t cells, bool checks_edges) {
      k.loop(begin, end, [&](const Expr& number) { compute_at(number, cells, checks_edges); });
    };
    // With two runs, each gets code of its own in which the edges are known.
    const int64_t split = first_inner == 2 && whole_runs == 2 ? 1 : 0;
    compute(0, split, run_, true);
    compute(split, first_inner, run_, true);
    compute(first_inner, end_inner, run_, false);
    compute(end_inner, whole_runs, run_, true);
    compute(whole_runs, runs_.number(), width % run_, true);
  }

  Expr source(int64_t axis, const Expr& cell, const Expr& tap) const {
    return cell * window_.strides[axis] + tap * window_.dilations[axis] - window_.pads_before[axis];
  }

  Expr is_inner(const Expr& run) const {
    return (source(2, run * run_, 0) >= 0) &
           (source(2, (run + 1) * run_ - 1, window_.taps[2] - 1) < input_.dims[kWidthAxis]);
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
            run.source.line(source_z, source_y) + (run.channel - run.source.first_channel);
        k.loop(window_.taps[2] / unrolled_taps_,
               [&](const Expr& first_tap) { add_taps(k, run, line, tap_row, first_tap, results); });
      });
    });

    Expr sum = k.constant({DType::f32, run.lanes}, 0);
    // Of an open width, the last run is computed whole and stored in part.
    const bool may_be_short = run.checks_edges && !has_fixed_width();
    for (int64_t i = 0; i < run.cells; ++i) {
      const Expr x = run.number * run_ + i;
      k.when(may_be_short ? x < output_[kWidthAxis] : 1, [&] {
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
      });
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
          cast((line + (first + distance) * run.source.cell_stride).load_if(inside, run.lanes),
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
    const auto taps_below = [&](const Expr& bound) {
      return at_most((at_least(bound - start, 0) + dilation - 1) / dilation, window_.taps[axis]);
    };
    return taps_below(input_.dims[2 + axis]) - taps_below(0);
  }

  Program& program_;
  std::string kind_;
  Tensor input_;
  Window window_;
  Epilogue epilogue_;
  Sizes output_;
  std::optional<Tensor> bias_;
  Reduction reduction_;
  int64_t unrolled_taps_;
  int64_t run_;
  Size runs_;
  int64_t strips_ = 1;
  std::optional<Tensor> weights_;
  std::optional<Tensor> sums_;
  std::optional<ContractionSchedule> producer_;
};

}  // namespace

std::optional<Tensor> emit_window(Program& program, const WindowWork& work, bool sums_output) {
  return WindowSchedule(program, work).emit(sums_output);
}

}  // namespace graft::kernelgen
