// Attention with a query in each lane, so that nothing is summed across lanes, and keys and values
// are read where they lie. A task has QUERIES vectors of one head, and goes through the keys a CHUNK
// at a time, scaling its sums down whenever a higher score turns up. A tile has SPAN keys or columns.
// WIDTH is a multiple of that and of LANES, and no head is wider.
//
// `heads` has each head's offsets in q, k, v, the mask and y. `size` is the queries, the keys, and
// the widths of a key and of a value. Steps lead to the next row and column.

#define BLOCK (QUERIES * LANES)

// Each round moves the even lanes of all vectors before the odd ones.
helper void transpose(vec square[LANES]) {
  unrolled for (int count = LANES; count > 1; count /= 2) {
    vec next[LANES];
    unrolled for (int i = 0; i < HALF; ++i) {
      next[i] = (vec)(square[2 * i].even, square[2 * i + 1].even);
      next[i + HALF] = (vec)(square[2 * i].odd, square[2 * i + 1].odd);
    }
    unrolled for (int i = 0; i < LANES; ++i) square[i] = next[i];
  }
}

// Adds the products of SPAN runs of scalars, which start `starts` past `from`, and of vectors.
helper void multiply_runs(vec sums[SPAN][QUERIES], global const float* from, const int* starts,
                          int step, vec vectors[][QUERIES], int count) {
  for (int i = 0; i < count; ++i, from += step) {
    unrolled for (int s = 0; s < SPAN; ++s) {
      const float a = from[starts[s]];
      unrolled for (int n = 0; n < QUERIES; ++n) sums[s][n] += a * vectors[i][n];
    }
  }
}

kernel void attention(TASKS, INPUT(q), INPUT(k), INPUT(v), INPUT(mask), OUTPUT(y),
                      global const int* heads, int4 size, int2 q_steps, int2 k_steps, int2 v_steps,
                      int has_mask, int2 mask_steps, int2 y_steps, float scale) {
  for_each(task) {
    int head = task;
    const int first = split(&head, divide_up(size.x, BLOCK)) * BLOCK;
    const int last_lane = min(BLOCK, size.x - first) - 1;
    global const int* at = heads + 5 * head;
    vec queries[WIDTH][QUERIES], outputs[WIDTH][QUERIES], scores[CHUNK][QUERIES];
    vec most[QUERIES], total[QUERIES];

    for (int n = 0; n < QUERIES; ++n) {
      for (int d = 0; d < size.z; d += LANES) {
        vec square[LANES];
        for (int i = 0; i < LANES; ++i) {
          const int row = first + min(n * LANES + i, last_lane);
          square[i] = load_along(q + (q_offset + at[0] + row * q_steps.x + d * q_steps.y), q_steps.y,
                                 size.z - d);
        }
        transpose(square);
        unrolled for (int i = 0; i < LANES; ++i) queries[d + i][n] = square[i];
      }
    }
    unrolled for (int n = 0; n < QUERIES; ++n) {
      // It stays finite, so that a chunk of masked keys makes no NaN.
      most[n] = -FLT_MAX, total[n] = 0;
      for (int column = 0; column < WIDTH; ++column) outputs[column][n] = 0;
    }

    for (int base = 0; base < size.y; base += CHUNK) {
      const int count = min(CHUNK, size.y - base);
      int starts[SPAN];
      vec sums[SPAN][QUERIES], factor[QUERIES];
      for (int key = 0; key < count; key += SPAN) {
        unrolled for (int s = 0; s < SPAN; ++s) {
          starts[s] = min(key + s, count - 1) * k_steps.x;
          unrolled for (int n = 0; n < QUERIES; ++n) sums[s][n] = 0;
        }
        multiply_runs(sums, k + (k_offset + at[1] + base * k_steps.x), starts, k_steps.y, queries,
                      size.z);
        unrolled for (int s = 0; s < SPAN; ++s) {
          unrolled for (int n = 0; n < QUERIES; ++n) scores[key + s][n] = sums[s][n] * scale;
        }
      }

      for (int key = 0; has_mask && key < count; ++key) {
        global const float* column =
            mask + (mask_offset + at[3] + first * mask_steps.x + (base + key) * mask_steps.y);
        unrolled for (int n = 0; n < QUERIES; ++n) {
          if (n * LANES > last_lane) continue;
          scores[key][n] +=
              load_along(column + n * LANES * mask_steps.x, mask_steps.x, last_lane + 1 - n * LANES);
        }
      }
      // A NaN need not win the maximum: it reaches the sums by itself.
      unrolled for (int n = 0; n < QUERIES; ++n) factor[n] = most[n];
      for (int key = 0; key < count; ++key) {
        unrolled for (int n = 0; n < QUERIES; ++n)
          most[n] = most[n] < scores[key][n] ? scores[key][n] : most[n];
      }
      unrolled for (int n = 0; n < QUERIES; ++n)
        total[n] *= factor[n] = exponential(factor[n] - most[n]);
      for (int key = 0; key < count; ++key) {
        unrolled for (int n = 0; n < QUERIES; ++n)
          total[n] += scores[key][n] = exponential(scores[key][n] - most[n]);
      }

      for (int column = 0; column < size.w; column += SPAN) {
        unrolled for (int s = 0; s < SPAN; ++s) {
          starts[s] = min(column + s, size.w - 1) * v_steps.y;
          unrolled for (int n = 0; n < QUERIES; ++n) sums[s][n] = outputs[column + s][n] * factor[n];
        }
        multiply_runs(sums, v + (v_offset + at[2] + base * v_steps.x), starts, v_steps.x, scores,
                      count);
        unrolled for (int s = 0; s < SPAN; ++s) {
          unrolled for (int n = 0; n < QUERIES; ++n) outputs[column + s][n] = sums[s][n];
        }
      }
    }

    for (int n = 0; n < QUERIES; ++n) {
      const vec inverse = 1 / total[n];
      for (int column = 0; column < size.w; column += LANES) {
        vec square[LANES];
        unrolled for (int i = 0; i < LANES; ++i) square[i] = outputs[column + i][n] * inverse;
        transpose(square);
        for (int i = 0; i < LANES && n * LANES + i <= last_lane; ++i) {
          const int row = first + n * LANES + i;
          store_along(square[i], y + (y_offset + at[4] + row * y_steps.x + column * y_steps.y),
                      y_steps.y, size.w - column);
        }
      }
    }
  }
}
