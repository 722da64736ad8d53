// A softmax, or with LAYER_NORM a layer norm, of a row for each task. `pitches` are of the input's
// rows and of the output's.

// The maximum, the sum, or as WEIGHTED_SUM the sum of the squares of the distances from `centre`.
// Blocks keep the rounding error of a long sum small.
helper float fold_row(global const float* row, int length, int kind, float centre) {
  vec total = kind == MAXIMUM ? -INFINITY : 0;
  for (int first = 0; first < length; first += 4096) {
    vec block = kind == MAXIMUM ? -INFINITY : 0;
    for (int i = first; i < min(first + 4096, length); i += LANES) {
      const vec v = load_some(row + i, length - i, kind == MAXIMUM ? -INFINITY : centre);
      block = kind == MAXIMUM ? greater(v, block) : kind == ADD ? block + v : (v - centre) * (v - centre) + block;
    }
    total = kind == MAXIMUM ? greater(block, total) : total + block;
  }
  unrolled for (int count = LANES; count > 1; count /= 2) {
    const vec even = (vec)(total.even, total.even), odd = (vec)(total.odd, total.odd);
    total = kind == MAXIMUM ? greater(even, odd) : even + odd;
  }
  return total.s0;
}

// `terms` has the scales and then the shifts, in whole vectors.
kernel void normalize_rows(TASKS, INPUT(x), OUTPUT(y), int length, int2 pitches,
                           global const float* terms, float epsilon) {
  for_each(row) {
    global const float* from = x + x_offset + row * pitches.x;
    global float* to = y + y_offset + row * pitches.y;
#if LAYER_NORM
    const float mean = fold_row(from, length, ADD, 0) / length;
    const float factor = 1 / sqrt(fold_row(from, length, WEIGHTED_SUM, mean) / length + epsilon);
    global const float* shifts = terms + divide_up(length, LANES) * LANES;
    for (int i = 0; i < length; i += LANES) {
      const vec normal = (load_some(from + i, length - i, 0) - mean) * factor;
      store_some(normal * load(terms + i) + load(shifts + i), to + i, length - i);
    }
#else
    const float most = fold_row(from, length, MAXIMUM, 0);
    for (int i = 0; i < length; i += LANES)
      store_some(exp(load_some(from + i, length - i, most) - most), to + i, length - i);
    const float sum = fold_row(to, length, ADD, 0);
    for (int i = 0; i < length; i += LANES)
      store_some(load_some(to + i, length - i, 0) / sum, to + i, length - i);
#endif
  }
}
