// Copies an image, whose `steps` lead to the next cell, line, image and channel, into zeros. The
// copy is dense and channels-last. Pairs are (x, y), and a task has a run of a line's cells.
kernel void pad(TASKS, INPUT(x), OUTPUT(y), int2 size, int4 steps, int channels, int2 padded,
                int2 before, int run) {
  x += x_offset, y += y_offset;
  for_each(task) {
    int line = task;
    const int first = split(&line, divide_up(padded.x, run)) * run;
    const int last = min(first + run, padded.x);
    global float* to = y + line * padded.x * channels;
    int image = line;
    const int row = split(&image, padded.y) - before.y;
    const bool has_row = row >= 0 && row < size.y;
    const int begin = has_row ? clamp(before.x, first, last) : last;
    const int inside = has_row ? clamp(before.x + size.x, first, last) : last;
    for (int i = first * channels; i < begin * channels; ++i) to[i] = 0;
    for (int i = inside * channels; i < last * channels; ++i) to[i] = 0;
    if (begin == inside) continue;

    global const float* from = x + (image * steps.z + row * steps.y + (begin - before.x) * steps.x);
    to += begin * channels;
    if (steps.w == 1 && channels >= LANES) {
      for (int cell = 0; cell < inside - begin; ++cell) {
        for (int next = 0; next < channels; next += LANES) {
          const int channel = min(next, channels - LANES);
          store(load(from + cell * steps.x + channel), to + cell * channels + channel);
        }
      }
      continue;
    }
    for (int channel = 0; channel < channels; ++channel) {
      // Vectors would have to be gathered and scattered, which is slower.
      _Pragma("clang loop vectorize(disable) unroll_count(4)") for (int cell = 0; cell < inside - begin; ++cell)
        to[cell * channels + channel] = from[cell * steps.x + channel * steps.w];
    }
  }
}
