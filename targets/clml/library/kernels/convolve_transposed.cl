// Each task gathers a vector of filters for RUN cells that are a stride apart, and so share their
// taps. `weights` is [group, vector, tap, channel, LANES]; `channels` and `filters` are of one
// group. Pairs are (x, y), and `steps` lead to the next cell, line, image and channel of the input.
kernel void convolve_transposed(TASKS, INPUT(x), OUTPUT(y), global const float* weights, int groups,
                                int channels, int filters, int2 in, int4 steps, int2 out,
                                int y_pitch, int2 window, int2 stride, int2 dilation, int2 before,
                                EPILOGUE) {
  x += x_offset, y += y_offset;
  const int vectors = divide_up(filters, LANES);
  for_each(task) {
    int image = task;
    const int run = split(&image, divide_up(out.x, stride.x * RUN));
    const int column = run * RUN * stride.x + split(&image, min(stride.x, out.x));
    const int row = split(&image, out.y);
    const int vector = split(&image, vectors), group = split(&image, groups);
    const int filter = group * filters + vector * LANES;
    vec sums[RUN];
    unrolled for (int i = 0; i < RUN; ++i) sums[i] = load(terms + filter);
    for (int tap = 0; tap < window.x * window.y; ++tap) {
      const int2 reach = (int2)(column, row) + before - (int2)(tap % window.x, tap / window.x) * dilation;
      const int2 source = reach / stride;
      if (any(source * stride != reach) || source.y < 0 || source.y >= in.y) continue;
      global const float* from = x + (image * steps.z + group * channels * steps.w + source.y * steps.y);
      global const float* w =
          weights + ((size_t)(group * vectors + vector) * window.x * window.y + tap) * channels * LANES;
      vec products[RUN];
      unrolled for (int i = 0; i < RUN; ++i) products[i] = 0;
      for (int c = 0; c < channels; ++c, w += LANES) {
        unrolled for (int i = 0; i < RUN; ++i)
          products[i] += load(w) * from[c * steps.w + clamp(source.x + i, 0, in.x - 1) * steps.x];
      }
      unrolled for (int i = 0; i < RUN; ++i) {
        if (source.x + i >= 0 && source.x + i < in.x) sums[i] += products[i];
      }
    }
    const int count = filters - vector * LANES;
    for (int i = 0; i < RUN && column + i * stride.x < out.x; ++i) {
      const int cell = (image * out.y + row) * out.x + column + i * stride.x;
      store_some(finish(sums[i], cell, filter, count, EPILOGUE_VALUES), y + cell * y_pitch + filter,
                 count);
    }
  }
}
