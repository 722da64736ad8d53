// The bundled operator library's kernels, in OpenCL C 1.2. All sizes are arguments, so that one
// build serves every model. The build defines:
//
//   LANES  floats in a vector
//   ROWS   the filters or matrix rows of a tile, which is two vectors wide
//   BAND   the image rows, or the cells of a transposed convolution, that one task works on
//   CHUNK  the elements of an elementwise task

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
typedef JOIN(float, LANES) vec;
#define load(from) JOIN(vload, LANES)(0, from)
#define store(v, to) JOIN(vstore, LANES)(v, 0, to)
#define unrolled _Pragma("unroll")
#define helper static inline __attribute__((always_inline))

// Arguments. A tensor is a buffer and an offset, which the kernel adds first.
#define TASKS int task_count, int batch
#define INPUT(x) global const float* restrict x, uint x##_offset
#define OUTPUT(y) global float* restrict y, uint y##_offset
#define EPILOGUE global const float* terms, int term_pitch, int normalizes, float low, float high
#define EPILOGUE_VALUES terms, term_pitch, normalizes, low, high

// A work-item does `batch` tasks in a row.
#define for_each(task) \
  for (int task = get_global_id(0) * batch, end = min(task + batch, task_count); task < end; ++task)

enum { WEIGHTED_SUM, MAXIMUM, AVERAGE, MINIMUM, ADD, SUBTRACT, MULTIPLY, DIVIDE };

helper int divide_up(int a, int b) { return (a + b - 1) / b; }

// Peels the fastest coordinate off an index.
helper int split(int* index, int extent) {
  const int coordinate = (uint)*index % extent;
  *index = (uint)*index / extent;
  return coordinate;
}

// The built-in functions drop a NaN.
#define greater(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define lesser(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

helper vec load_some(global const float* from, int count, float filler) {
  if (count >= LANES) return load(from);
  float lanes[LANES];
  for (int i = 0; i < LANES; ++i) lanes[i] = i < count ? from[i] : filler;
  return load(lanes);
}

helper void store_some(vec v, global float* to, int count) {
  if (count >= LANES) {
    store(v, to);
    return;
  }
  float lanes[LANES];
  store(v, lanes);
  for (int i = 0; i < LANES; ++i) {
    if (i < count) to[i] = lanes[i];
  }
}

helper float fold_lanes(vec v, int kind) {
  float lanes[LANES];
  store(v, lanes);
  float total = lanes[0];
  for (int i = 1; i < LANES; ++i)
    total = kind == MAXIMUM ? greater(total, lanes[i]) : total + lanes[i];
  return total;
}

// Bias, batch norm and clamp. `terms` has a row each of biases, means, deviations, scales and
// shifts. The lanes are of one channel, or of the channels from that one on.
helper vec finish(vec v, int channel, bool spans_channels, EPILOGUE) {
#define TERM(row) \
  (spans_channels ? load(terms + row * term_pitch + channel) : (vec)terms[row * term_pitch + channel])
  v += TERM(0);
  if (normalizes) v = (v - TERM(1)) / TERM(2) * TERM(3) + TERM(4);
  v = v < low ? (vec)low : v;
  return v > high ? (vec)high : v;
}

// Pads each image and splits it into phases: cell i of phase p is the padded cell i * stride + p.
// Whatever the stride, neighbouring outputs then read neighbouring cells. Pairs are (x, y).
kernel void stage(TASKS, INPUT(x), OUTPUT(y), int2 size, int2 staged, int2 phases, int2 stride,
                  int2 pad, float filler) {
  x += x_offset, y += y_offset;
  for_each(task) {
    int image = task;
    const int first_row = split(&image, divide_up(staged.y, BAND)) * BAND;
    global float* to = y + (image * staged.y + first_row) * staged.x;
    const int left = split(&image, phases.x) - pad.x;
    const int top = split(&image, phases.y) - pad.y;
    const int begin = min(divide_up(max(-left, 0), stride.x), staged.x);
    const int inside = clamp(divide_up(max(size.x - left, 0), stride.x), begin, staged.x);
    for (int row = first_row; row < min(first_row + BAND, staged.y); ++row, to += staged.x) {
      const int source_row = row * stride.y + top;
      int i = 0;
      if (source_row >= 0 && source_row < size.y) {
        global const float* from = x + (image * size.y + source_row) * size.x;
        for (; i < begin; ++i) to[i] = filler;
        if (stride.x == 1 && inside - begin >= LANES) {
          for (; i + LANES < inside; i += LANES) store(load(from + i + left), to + i);
          store(load(from + inside - LANES + left), to + inside - LANES);
          i = inside;
        }
        for (; stride.x == 2 && i + LANES < inside; i += LANES) {
          global const float* pairs = from + 2 * i + left;
          store((vec)(load(pairs).even, load(pairs + LANES).even), to + i);
        }
        for (; i < inside; ++i) to[i] = from[i * stride.x + left];
      }
      for (; i < staged.x; ++i) to[i] = filler;
    }
  }
}

// Writes lanes `skipped` and up of a vector that starts at `at` in rows of `pitch` cells, of which
// the image has `size`.
helper void store_cells(vec v, global float* image, int2 at, int skipped, int pitch, int2 size) {
  if (skipped == 0 && at.x + LANES <= size.x) {
    store(v, image + at.y * size.x + at.x);
    return;
  }
  float lanes[LANES];
  store(v, lanes);
  for (int i = 0; i < LANES; ++i) {
    if (i >= skipped && at.x < size.x && at.y < size.y) image[at.y * size.x + at.x] = lanes[i];
    if (++at.x == pitch) at = (int2)(0, at.y + 1);
  }
}

// A matrix product of filters with cells. The output is taken to have the input's pitch, so that
// step k of every sum reads `offsets[k]` past its own cell; cells past the width are dropped.
// `weights` is [groups, blocks, depth, ROWS], and `filters` and `group_size` are of one group.
kernel void convolve(TASKS, INPUT(x), OUTPUT(y), global const float* weights,
                     global const int* offsets, int depth, int groups, int filters, int group_size,
                     int pitch, int2 size, int walks_filters_first, EPILOGUE) {
  x += x_offset, y += y_offset;
  const int cells = (size.y - 1) * pitch + size.x;
  const int tiles = divide_up(cells, 2 * LANES), blocks = divide_up(filters, ROWS);
  for_each(task) {
    int part = task;
    const int inner = split(&part, walks_filters_first ? blocks : tiles);
    const int outer = split(&part, walks_filters_first ? tiles : blocks);
    const int block = walks_filters_first ? inner : outer;
    const int group = part % groups;
    // A vector that would pass the last cell moves back.
    const int2 wanted = (walks_filters_first ? outer : inner) * 2 * LANES + (int2)(0, LANES);
    const int2 start = min(wanted, (int2)max(cells - LANES, 0));

    global const float* left = x + part * group_size + start.s0;
    global const float* right = x + part * group_size + start.s1;
    global const float* w = weights + (size_t)(group * blocks + block) * depth * ROWS;
    vec sums[2][ROWS];
    unrolled for (int r = 0; r < ROWS; ++r) sums[0][r] = sums[1][r] = 0;
    for (int k = 0; k < depth; ++k, w += ROWS) {
      const vec a = load(left + offsets[k]), b = load(right + offsets[k]);
      unrolled for (int r = 0; r < ROWS; ++r) {
        sums[0][r] += a * w[r];
        sums[1][r] += b * w[r];
      }
    }

    unrolled for (int side = 0; side < 2; ++side) {
      const int first = side ? start.s1 : start.s0;
      const int skipped = (side ? wanted.s1 : wanted.s0) - first;
      const int2 at = (int2)((uint)first % pitch, (uint)first / pitch);
      unrolled for (int r = 0; r < ROWS; ++r) {
        const int filter = block * ROWS + r;
        if (filter >= filters || skipped >= LANES) continue;
        store_cells(finish(sums[side][r], group * filters + filter, false, EPILOGUE_VALUES),
                    y + (part * filters + filter) * size.x * size.y, at, skipped, pitch, size);
      }
    }
  }
}

// Slides a window over each staged image: a depthwise convolution, or a pool. For an average,
// `weights` counts the cells inside the input for each row, and then for each column.
kernel void slide(TASKS, INPUT(x), OUTPUT(y), int kind, global const float* weights,
                  global const int* offsets, int taps, int channels, int multiplier, int image_size,
                  int pitch, int2 size, EPILOGUE) {
  x += x_offset, y += y_offset;
  for_each(task) {
    int image = task;
    const int first_row = split(&image, divide_up(size.y, BAND)) * BAND;
    const int channel = image % channels;
    global const float* rows[BAND];
    unrolled for (int r = 0; r < BAND; ++r)
      rows[r] = x + image / multiplier * image_size + min(first_row + r, size.y - 1) * pitch;

    for (int next = 0; next < size.x; next += LANES) {
      const int column = min(next, max(size.x - LANES, 0));
      vec totals[BAND];
      unrolled for (int r = 0; r < BAND; ++r) totals[r] = kind == MAXIMUM ? -INFINITY : 0;
      if (kind == MAXIMUM) {
        for (int k = 0; k < taps; ++k) {
          unrolled for (int r = 0; r < BAND; ++r) {
            const vec v = load(rows[r] + column + offsets[k]);
            totals[r] = greater(v, totals[r]);
          }
        }
      } else {
        for (int k = 0; k < taps; ++k) {
          const float w = kind == AVERAGE ? 1 : weights[channel * taps + k];
          unrolled for (int r = 0; r < BAND; ++r)
            totals[r] += load(rows[r] + column + offsets[k]) * w;
        }
      }
      unrolled for (int r = 0; r < BAND; ++r) {
        const int row = first_row + r;
        if (row >= size.y) continue;
        vec v = totals[r];
        if (kind == AVERAGE) v /= weights[row] * load(weights + size.y + column);
        if (kind == WEIGHTED_SUM) v = finish(v, channel, false, EPILOGUE_VALUES);
        store_some(v, y + (image * size.y + row) * size.x + column, size.x);
      }
    }
  }
}

// Each task gathers LANES filters for BAND cells that are a stride apart, and so share their taps.
// `weights` is [groups, blocks, taps, channels, LANES]; `channels` and `filters` are of one group.
kernel void convolve_transposed(TASKS, INPUT(x), OUTPUT(y), global const float* weights, int groups,
                                int channels, int filters, int2 in, int2 out, int2 window,
                                int2 stride, int2 dilation, int2 pad, EPILOGUE) {
  x += x_offset, y += y_offset;
  const int blocks = divide_up(filters, LANES);
  for_each(task) {
    int part = task;
    const int run = split(&part, divide_up(out.x, stride.x * BAND));
    const int column = run * BAND * stride.x + split(&part, min(stride.x, out.x));
    const int row = split(&part, out.y);
    const int block = split(&part, blocks);
    const int group = part % groups;

    vec sums[BAND];
    unrolled for (int i = 0; i < BAND; ++i) sums[i] = 0;
    for (int tap = 0; tap < window.x * window.y; ++tap) {
      const int2 reach = (int2)(column, row) + pad - (int2)(tap % window.x, tap / window.x) * dilation;
      const int2 source = reach / stride;
      if (any(source * stride != reach) || source.y < 0 || source.y >= in.y) continue;
      global const float* from = x + (part * channels * in.y + source.y) * in.x;
      global const float* w =
          weights + ((size_t)(group * blocks + block) * window.x * window.y + tap) * channels * LANES;
      vec products[BAND];
      unrolled for (int i = 0; i < BAND; ++i) products[i] = 0;
      for (int c = 0; c < channels; ++c, from += in.x * in.y, w += LANES) {
        unrolled for (int i = 0; i < BAND; ++i)
          products[i] += load(w) * from[clamp(source.x + i, 0, in.x - 1)];
      }
      unrolled for (int i = 0; i < BAND; ++i) {
        if (source.x + i >= 0 && source.x + i < in.x) sums[i] += products[i];
      }
    }

    unrolled for (int i = 0; i < BAND; ++i) {
      if (column + i * stride.x >= out.x) continue;
      float lanes[LANES];
      store(finish(sums[i], group * filters + block * LANES, true, EPILOGUE_VALUES), lanes);
      for (int lane = 0; lane < min(LANES, filters - block * LANES); ++lane) {
        const int image = part * filters + block * LANES + lane;
        y[(image * out.y + row) * out.x + column + i * stride.x] = lanes[lane];
      }
    }
  }
}

// [rows, depth] by [depth, columns], with `weights` as [panels, depth, 2 * LANES].
kernel void dense(TASKS, INPUT(x), OUTPUT(y), global const float* weights, int rows, int depth,
                  int columns, EPILOGUE) {
  x += x_offset, y += y_offset;
  for_each(task) {
    int panel = task;
    const int first_row = split(&panel, divide_up(rows, ROWS)) * ROWS;
    global const float* w = weights + (size_t)panel * depth * 2 * LANES;
    global const float* from[ROWS];
    vec sums[2][ROWS];
    unrolled for (int r = 0; r < ROWS; ++r) {
      from[r] = x + min(first_row + r, rows - 1) * depth;
      sums[0][r] = sums[1][r] = 0;
    }
    for (int k = 0; k < depth; ++k, w += 2 * LANES) {
      const vec a = load(w), b = load(w + LANES);
      unrolled for (int r = 0; r < ROWS; ++r) {
        sums[0][r] += a * from[r][k];
        sums[1][r] += b * from[r][k];
      }
    }
    unrolled for (int side = 0; side < 2; ++side) {
      const int column = (2 * panel + side) * LANES;
      unrolled for (int r = 0; r < ROWS; ++r) {
        if (first_row + r >= rows || column >= columns) continue;
        store_some(finish(sums[side][r], column, true, EPILOGUE_VALUES),
                   y + (first_row + r) * columns + column, columns - column);
      }
    }
  }
}

// The epilogue alone, on rows that each belong to a channel or each span all. It may work in place.
kernel void finish_rows(TASKS, global const float* x, uint x_offset, global float* y, uint y_offset,
                        int length, int channels, int spans_channels, EPILOGUE) {
  x += x_offset, y += y_offset;
  for_each(task) {
    int row = task;
    const int first = split(&row, divide_up(length, CHUNK)) * CHUNK;
    const int channel = row % channels;
    for (int i = first; i < min(first + CHUNK, length); i += LANES) {
      const vec v = load_some(x + row * length + i, length - i, 0);
      store_some(finish(v, spans_channels ? i : channel, spans_channels, EPILOGUE_VALUES),
                 y + row * length + i, length - i);
    }
  }
}

// The extents and strides start at the last axis, along which a stride is 1 or 0.
kernel void combine(TASKS, INPUT(a), INPUT(b), OUTPUT(y), int kind, int4 extents, int4 a_strides,
                    int4 b_strides) {
  a += a_offset, b += b_offset, y += y_offset;
  const int length = extents.s0;
  for_each(task) {
    int rest = task;
    const int first = split(&rest, divide_up(length, CHUNK)) * CHUNK;
    global float* to = y + rest * length;
    const int i1 = split(&rest, extents.s1);
    const int i2 = split(&rest, extents.s2);
    global const float* from_a = a + i1 * a_strides.s1 + i2 * a_strides.s2 + rest * a_strides.s3;
    global const float* from_b = b + i1 * b_strides.s1 + i2 * b_strides.s2 + rest * b_strides.s3;
    for (int i = first; i < min(first + CHUNK, length); i += LANES) {
      const vec u = a_strides.s0 ? load_some(from_a + i, length - i, 1) : (vec)*from_a;
      const vec v = b_strides.s0 ? load_some(from_b + i, length - i, 1) : (vec)*from_b;
      vec result;
      switch (kind) {
        case ADD: result = u + v; break;
        case SUBTRACT: result = u - v; break;
        case MULTIPLY: result = u * v; break;
        case DIVIDE: result = u / v; break;
        case MINIMUM: result = lesser(u, v); break;
        default: result = greater(u, v);
      }
      store_some(result, to + i, length - i);
    }
  }
}

// The maximum, or else the sum. Blocks keep the rounding error of a long sum small.
helper float fold_row(global const float* row, int length, int kind) {
  const float neutral = kind == MAXIMUM ? -INFINITY : 0;
  vec total = neutral;
  for (int first = 0; first < length; first += 4096) {
    vec block = neutral;
    for (int i = first; i < min(first + 4096, length); i += LANES) {
      const vec v = load_some(row + i, length - i, neutral);
      block = kind == MAXIMUM ? greater(v, block) : block + v;
    }
    total = kind == MAXIMUM ? greater(block, total) : total + block;
  }
  return fold_lanes(total, kind);
}

kernel void reduce_rows(TASKS, INPUT(x), OUTPUT(y), int kind, int length) {
  x += x_offset, y += y_offset;
  for_each(row) {
    const float total = fold_row(x + row * length, length, kind);
    y[row] = kind == AVERAGE ? total / length : total;
  }
}

kernel void softmax(TASKS, INPUT(x), OUTPUT(y), int length) {
  x += x_offset, y += y_offset;
  for_each(row) {
    global const float* from = x + row * length;
    global float* to = y + row * length;
    const float most = fold_row(from, length, MAXIMUM);
    for (int i = 0; i < length; i += LANES)
      store_some(exp(load_some(from + i, length - i, most) - most), to + i, length - i);
    const float sum = fold_row(to, length, ADD);
    for (int i = 0; i < length; i += LANES)
      store_some(load_some(to + i, length - i, 0) / sum, to + i, length - i);
  }
}
