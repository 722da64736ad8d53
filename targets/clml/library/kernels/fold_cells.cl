// The maximum or the sum of each channel, over each of `parts` of an image's cells, divided by
// `divisor`. `pitches` are of the input's cells and of the output's, which are [image, part].
kernel void fold_cells(TASKS, INPUT(x), OUTPUT(y), int kind, int cells, int parts, int channels,
                       int2 pitches, float divisor) {
  x += x_offset, y += y_offset;
  for_each(task) {
    int row = task;
    const int c = split(&row, divide_up(channels, LANES)) * LANES;
    int image = row;
    const int part = split(&image, parts);
    const int last = share(part + 1, parts, cells);
    global const float* from = x + image * cells * pitches.x + c;
    // Several chains hide the latency of a step, and round less.
    vec totals[4];
    unrolled for (int i = 0; i < 4; ++i) totals[i] = kind == MAXIMUM ? -INFINITY : 0;
    for (int cell = share(part, parts, cells); cell < last; cell += 4) {
      unrolled for (int i = 0; i < 4; ++i) {
        if (cell + i >= last) continue;
        const vec v = load_some(from + (cell + i) * pitches.x, channels - c, 0);
        totals[i] = kind == MAXIMUM ? greater(v, totals[i]) : totals[i] + v;
      }
    }
    vec total = totals[0];
    unrolled for (int i = 1; i < 4; ++i)
      total = kind == MAXIMUM ? greater(totals[i], total) : total + totals[i];
    store_some(total / divisor, y + row * pitches.y + c, channels - c);
  }
}
