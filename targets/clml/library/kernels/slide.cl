// Slides a window over each channel: a depthwise convolution, or a pool, as KIND says. RUN cells of
// a line are in registers. Unless TAPS is 0 it is the window's width, STRIDE its stride, and the
// window is not dilated across. NARROW says that the channels fill no vector.
//
// Pairs are (x, y). `weights` is [tap, channel], as wide as a row of the terms. For an average it
// counts the cells inside the input for each line, and then for each column.
#define WINDOW                                                                                 \
  global const float* weights, int2 in, int channels, int2 out, int y_pitch, int2 window, \
      int2 stride, int2 dilation, int2 before
#define WINDOW_VALUES weights, in, channels, out, y_pitch, window, stride, dilation, before

#define PADDING (KIND == MAXIMUM ? -INFINITY : 0)
#if NARROW
#define fetch(from) load_some(from, channels, 0)
#else
#define fetch(from) load_in(STAGED, LANES, from)
#endif

helper vec take(vec total, vec v, vec weight) {
  return KIND == MAXIMUM ? greater(v, total) : KIND == AVERAGE ? total + v : v * weight + total;
}

// Some runs of one row of an image, for some channels. If those fill no whole vectors, the last steps
// back. The image's first cell is at `x + origin`, and `pitches` lead to the next cell and line.
helper void slide_row(STAGED const float* x, int origin, int2 pitches, global float* y, int image,
                      int row, int2 some_runs, int2 some_channels, WINDOW, EPILOGUE) {
  for (int run = some_runs.s0; run < some_runs.s1; ++run) {
    const int left = run * RUN * stride.x - before.x;
    for (int next = some_channels.s0; next < some_channels.s1; next += LANES) {
      const int c = NARROW ? 0 : min(next, channels - LANES);
      vec totals[RUN];
      const vec start = KIND == WEIGHTED_SUM ? load(terms + c) : (vec)PADDING;
      unrolled for (int r = 0; r < RUN; ++r) totals[r] = start;

      for (int down = 0; down < window.y; ++down) {
        const int source = row * stride.y - before.y + down * dilation.y;
        // A convolution multiplies by its padding too, which counts if a weight is infinite.
        const uint width = (uint)source < (uint)in.y ? in.x : 0;
        const int base = origin + (width ? source : 0) * pitches.y + c;
#define cell_at(column) ((uint)(column) < width ? fetch(x + (base + (column) * pitches.x)) : (vec)PADDING)
#define weight_at(tap) \
  (KIND == WEIGHTED_SUM ? load(weights + (down * window.x + (tap)) * term_pitch + c) : (vec)0)
#if TAPS
        vec w[TAPS];
        unrolled for (int tap = 0; tap < TAPS; ++tap) w[tap] = weight_at(tap);
        unrolled for (int i = 0; i < (RUN - 1) * STRIDE + TAPS; ++i) {
          const vec v = cell_at(left + i);
          unrolled for (int r = 0; r < RUN; ++r) {
            if (i >= r * STRIDE && i < r * STRIDE + TAPS)
              totals[r] = take(totals[r], v, w[i - r * STRIDE]);
          }
        }
#else
        for (int tap = 0; tap < window.x; ++tap) {
          const vec w = weight_at(tap);
          unrolled for (int r = 0; r < RUN; ++r)
            totals[r] = take(totals[r], cell_at(left + r * stride.x + tap * dilation.x), w);
        }
#endif
      }

      const int first = (image * out.y + row) * out.x + run * RUN;
      const int count = min(RUN, out.x - run * RUN);
      global float* to = y + first * y_pitch + c;
      if (KIND != AVERAGE && !NARROW && !normalizes && count == RUN) {
        activate_registers(totals, RUN)
        unrolled for (int r = 0; r < RUN; ++r) store(totals[r], to + r * y_pitch);
        continue;
      }
      vec results[RUN];
      unrolled for (int r = 0; r < RUN; ++r) results[r] = totals[r];
      _Pragma("nounroll") for (int r = 0; r < count; ++r) {
        vec v = results[r];
        if (KIND == AVERAGE) v /= weights[row] * weights[out.y + run * RUN + r];
        store_some(finish(v, first + r, c, channels, EPILOGUE_VALUES), to + r * y_pitch,
                   NARROW ? channels : LANES);
      }
    }
  }
}

#if IN_STRIPS
// For a processor, with the convolution that yields the input. A task makes the lines that a strip of
// `strip_rows` reads, of one panel of channels, in local memory, and then slides over them. The last
// panel has a vector or more.
kernel void slide(TASKS, INPUT(x), OUTPUT(y), local float* strip, int strip_rows,
                  global const float* w, global const float* w_terms, int w_activation,
                  float2 w_numbers, CELLS, WINDOW, EPILOGUE) {
  const int panels = divide_up(channels, PANEL);
  for_each(task) {
    int image = task;
    const int channel = split(&image, panels) * PANEL;
    const int first_row = split(&image, divide_up(out.y, strip_rows)) * strip_rows;
    const int end_row = min(first_row + strip_rows, out.y);
    const int top = clamp(first_row * stride.y - before.y, 0, in.y);
    const int bottom =
        clamp((end_row - 1) * stride.y - before.y + (window.y - 1) * dilation.y + 1, 0, in.y);
    multiply_rows(x + x_offset, strip, PANEL, (image * in.y + top) * in.x,
                  (image * in.y + bottom) * in.x, w + (size_t)channel * runs * run_length, w, channel,
                  channels - channel, divide_up(PANEL, divide_up(max(bottom - top, 1) * in.x, ROWS)),
                  CELLS_VALUES, w_terms, 0, 0, w, 0, 0, w_activation, w_numbers);
    for (int row = first_row; row < end_row; ++row) {
      slide_row(strip, -top * in.x * PANEL - channel, (int2)(PANEL, in.x * PANEL), y + y_offset, image,
                row, (int2)(0, divide_up(out.x, RUN)), (int2)(channel, min(channel + PANEL, channels)),
                WINDOW_VALUES, EPILOGUE_VALUES);
    }
  }
}
#else
// `steps` lead to the next cell, line and image. A task has `each` runs and vectors of channels, and
// the last one also the channels that fill no vector.
kernel void slide(TASKS, INPUT(x), OUTPUT(y), int4 steps, int2 each, WINDOW, EPILOGUE) {
  const int runs = divide_up(out.x, RUN), vectors = max(channels / LANES, 1);
  for_each(task) {
    int image = task;
    const int vector = split(&image, divide_up(vectors, each.y)) * each.y;
    const int run = split(&image, divide_up(runs, each.x)) * each.x;
    const int row = split(&image, out.y);
    slide_row(x + x_offset, image * steps.z, steps.xy, y + y_offset, image, row,
              (int2)(run, min(run + each.x, runs)),
              (int2)(vector * LANES, vector + each.y < vectors ? (vector + each.y) * LANES : channels),
              WINDOW_VALUES, EPILOGUE_VALUES);
  }
}
#endif
