// A 3x3 convolution by Winograd's algorithm, in patches of OUTPUTS by OUTPUTS, which is 2 or 4.
// The points are 0, plus and minus 1 or else A and B, and infinity, as in winograd.cpp. The input
// is contiguous along its channels, which are whole vectors.

#define SIDE (OUTPUTS + 2)
#define PLANES (SIDE * SIDE)
#define A 0.6875f
#define B 1.4375f

// Pairs are (x, y), and `steps` lead to the next cell, line and image of the input.
#define IMAGE int2 size, int4 steps, int2 before, int2 out, int channels
#define IMAGE_VALUES size, steps, before, out, channels

helper void to_points(const vec* d, vec* v, int step) {
#if OUTPUTS == 2
  v[0] = d[2] - d[0];
  v[step] = d[2] + d[1];
  v[2 * step] = d[2] - d[1];
  v[3 * step] = d[3] - d[1];
#else
  const vec even_a = d[4] - B * B * d[2], odd_a = d[3] - B * B * d[1];
  const vec even_b = d[4] - A * A * d[2], odd_b = d[3] - A * A * d[1];
  v[0] = A * A * B * B * d[0] + (d[4] - (A * A + B * B) * d[2]);
  v[step] = even_a + A * odd_a;
  v[2 * step] = even_a - A * odd_a;
  v[3 * step] = even_b + B * odd_b;
  v[4 * step] = even_b - B * odd_b;
  v[5 * step] = A * A * B * B * d[1] + (d[5] - (A * A + B * B) * d[3]);
#endif
}

helper void to_outputs(const vec* m, vec* v, int step) {
#if OUTPUTS == 2
  v[0] = m[0] + m[1] + m[2];
  v[step] = m[1] - m[2] + m[3];
#else
  const vec sum_a = m[1] + m[2], gap_a = m[1] - m[2], sum_b = m[3] + m[4], gap_b = m[3] - m[4];
  v[0] = m[0] + sum_a + sum_b;
  v[step] = A * gap_a + B * gap_b;
  v[2 * step] = A * A * sum_a + B * B * sum_b;
  v[3 * step] = A * A * A * gap_a + (B * B * B * gap_b + m[5]);
#endif
}

// A patch's first output, and its image.
helper int3 corner_of(int patch, int2 out) {
  const int column = split(&patch, divide_up(out.x, OUTPUTS));
  const int row = split(&patch, divide_up(out.y, OUTPUTS));
  return (int3)(column * OUTPUTS, row * OUTPUTS, patch);
}

helper bool is_inside(int column, int row, int2 size) {
  return (uint)column < (uint)size.x && (uint)row < (uint)size.y;
}

// `x` is at a vector of channels.
helper void transform_input(global const float* x, int3 corner, global float* to, int plane_pitch,
                            IMAGE) {
  const int left = corner.x - before.x, top = corner.y - before.y;
  const int start = corner.z * steps.z + top * steps.y + left * steps.x;
  vec grid[PLANES], line[SIDE];
  unrolled for (int i = 0; i < SIDE; ++i) {
    unrolled for (int j = 0; j < SIDE; ++j) {
      line[j] = 0;
      if (is_inside(left + i, top + j, size)) line[j] = load(x + (start + j * steps.y + i * steps.x));
    }
    to_points(line, grid + i, SIDE);
  }
  unrolled for (int j = 0; j < SIDE; ++j) {
    to_points(grid + j * SIDE, line, 1);
    unrolled for (int i = 0; i < SIDE; ++i) store(line[i], to + (j * SIDE + i) * plane_pitch);
  }
}

// `taps` is [tap, channel, filter], with filters in whole vectors.
helper vec convolve(global const float* x, int3 cell, global const float* taps, int pitch, IMAGE) {
  vec sum = 0;
  for (int tap = 0; tap < 9; ++tap) {
    const int column = cell.x - before.x + tap % 3, row = cell.y - before.y + tap / 3;
    if (!is_inside(column, row, size)) continue;
    global const float* from = x + (cell.z * steps.z + row * steps.y + column * steps.x);
    for (int c = 0; c < channels; ++c) sum += from[c] * load(taps + (tap * channels + c) * pitch);
  }
  return sum;
}

// Of the vector of filters that starts at `filter`.
helper void transform_output(global const float* products, int plane_pitch, int3 corner, int filter,
                             global const float* x, global float* y, global const float* taps,
                             int filters, int y_pitch, IMAGE, EPILOGUE) {
  vec grid[OUTPUTS * SIDE], line[SIDE], outputs[OUTPUTS * OUTPUTS];
  unrolled for (int i = 0; i < SIDE; ++i) {
    unrolled for (int j = 0; j < SIDE; ++j) line[j] = load(products + (j * SIDE + i) * plane_pitch);
    to_outputs(line, grid + i, SIDE);
  }
  unrolled for (int j = 0; j < OUTPUTS; ++j) to_outputs(grid + j * SIDE, outputs + j * OUTPUTS, 1);

  // Every product reaches a corner. The transforms turn one infinite input into NaN all over its
  // patch, also where the convolution is finite, so such a patch is done again the plain way.
  const vec witness = (outputs[0] + outputs[OUTPUTS - 1] + outputs[OUTPUTS * (OUTPUTS - 1)] +
                       outputs[OUTPUTS * OUTPUTS - 1]) * 0;
  const bool is_spoilt = any(witness != witness);
  const vec bias = load(terms + filter);
  const int count = filters - filter;
  const int first = (corner.z * out.y + corner.y) * out.x + corner.x;
  if (!is_spoilt && !normalizes && activation == CLAMP && count >= LANES) {
    unrolled for (int i = 0; i < OUTPUTS * OUTPUTS; ++i) {
      if (corner.x + i % OUTPUTS >= out.x || corner.y + i / OUTPUTS >= out.y) continue;
      const int row = first + i / OUTPUTS * out.x + i % OUTPUTS;
      vec v = outputs[i] + bias;
      if (residual_pitch) v += load(residual + residual_offset + row * residual_pitch + filter);
      store(bounded(v, numbers.x, numbers.y), y + row * y_pitch + filter);
    }
    return;
  }
  vec results[OUTPUTS * OUTPUTS];
  unrolled for (int i = 0; i < OUTPUTS * OUTPUTS; ++i) results[i] = outputs[i];
  _Pragma("nounroll") for (int i = 0; i < OUTPUTS * OUTPUTS; ++i) {
    const int3 cell = corner + (int3)(i % OUTPUTS, i / OUTPUTS, 0);
    if (cell.x >= out.x || cell.y >= out.y) continue;
    const int row = first + i / OUTPUTS * out.x + i % OUTPUTS;
    const vec v = is_spoilt ? convolve(x, cell, taps + filter, divide_up(filters, LANES) * LANES,
                                       IMAGE_VALUES)
                            : results[i];
    store_some(finish(v + bias, row, filter, count, EPILOGUE_VALUES), y + row * y_pitch + filter,
               count);
  }
}

#ifdef ROWS
// For a processor: a task takes a block of patches through a part of the filters, in its
// work-item's own piece of the scratch memory, which stays in the cache. `w` is [panel, plane,
// channel, PANEL]. `pitches` are of a patch's channels, of a plane of inputs and of one of products.
kernel void winograd(TASKS, INPUT(x), OUTPUT(y), OUTPUT(scratch), global const float* w,
                     global const float* taps, int patches, int blocks, int parts, int4 pitches,
                     int filters, int y_pitch, IMAGE, EPILOGUE) {
  x += x_offset, y += y_offset;
  global float* inputs = scratch + scratch_offset + get_global_id(0) * PLANES * (pitches.y + pitches.z);
  global float* products = inputs + PLANES * pitches.y;
  const int panels = divide_up(filters, PANEL), all_tiles = divide_up(patches, ROWS);
  for_each(task) {
    int block = task;
    const int part = split(&block, parts);
    const int first = share(block, blocks, all_tiles) * ROWS;
    const int count = min(share(block + 1, blocks, all_tiles) * ROWS, patches) - first;
    const int tiles = divide_up(count, ROWS), ahead_step = divide_up(PANEL, tiles);
    for (int patch = 0; patch < count; ++patch) {
      const int3 corner = corner_of(first + patch, out);
      for (int c = 0; c < channels; c += LANES)
        transform_input(x + c, corner, inputs + patch * pitches.x + c, pitches.y, IMAGE_VALUES);
    }
    for (int panel = share(part, parts, panels); panel < share(part + 1, parts, panels); ++panel) {
      for (int plane = 0; plane < PLANES; ++plane) {
        global const float* weights = w + (size_t)(panel * PLANES + plane) * channels * PANEL;
        for (int tile = 0; tile < tiles; ++tile) {
          global const float* rows[ROWS];
          vec sums[ROWS][VECTORS];
          unrolled for (int r = 0; r < ROWS; ++r) {
            rows[r] = inputs + plane * pitches.y + min(tile * ROWS + r, count - 1) * pitches.x;
            unrolled for (int v = 0; v < VECTORS; ++v) sums[r][v] = 0;
          }
          multiply(sums, rows, 0, channels, weights, weights,
                   weights + channels * (PANEL + tile * ahead_step), ahead_step);
          global float* to = products + plane * pitches.z + tile * ROWS * PANEL;
          unrolled for (int r = 0; r < ROWS; ++r) {
            unrolled for (int v = 0; v < VECTORS; ++v) store(sums[r][v], to + r * PANEL + v * LANES);
          }
        }
      }
      for (int patch = 0; patch < count; ++patch) {
        const int3 corner = corner_of(first + patch, out);
        for (int column = 0; column < min(PANEL, filters - panel * PANEL); column += LANES) {
          transform_output(products + patch * PANEL + column, pitches.z, corner,
                           panel * PANEL + column, x, y, taps, filters, y_pitch, IMAGE_VALUES,
                           EPILOGUE_VALUES);
        }
      }
    }
  }
}
#else
// For a GPU, with `product` between them. The planes are [patch, plane, channel or filter].
kernel void winograd_input(TASKS, INPUT(x), OUTPUT(planes), IMAGE) {
  for_each(task) {
    int patch = task;
    const int c = split(&patch, channels / LANES) * LANES;
    transform_input(x + x_offset + c, corner_of(patch, out),
                    planes + planes_offset + patch * PLANES * channels + c, channels, IMAGE_VALUES);
  }
}

kernel void winograd_output(TASKS, INPUT(x), OUTPUT(y), INPUT(planes), global const float* taps,
                            int filters, int y_pitch, IMAGE, EPILOGUE) {
  const int vectors = divide_up(filters, LANES), pitch = vectors * LANES;
  for_each(task) {
    int patch = task;
    const int filter = split(&patch, vectors) * LANES;
    transform_output(planes + planes_offset + patch * PLANES * pitch + filter, pitch,
                     corner_of(patch, out), filter, x + x_offset, y + y_offset, taps, filters,
                     y_pitch, IMAGE_VALUES, EPILOGUE_VALUES);
  }
}
#endif
