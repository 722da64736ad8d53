// Rows of cells by packed filters: a matrix product, or a convolution of an image that needs no
// padding. A row's terms are `runs` of neighbours, which start `offsets` past its cell.
//
// `size` is the cells of an output line and the lines of an image, or (0, 0) if all `rows` are evenly
// spaced. `steps` lead to the next cell, line, image and group of the input.
#define CELLS global const int* offsets, int runs, int run_length, int2 size, int4 steps
#define CELLS_VALUES offsets, runs, run_length, size, steps

// Takes rows up to `last` through one panel, whose `columns` start at `channel`. `y` is at the first
// of the results. With a step ahead, they fetch the next panel.
helper void multiply_rows(global const float* x, STAGED float* y, int y_pitch, int start, int last,
                          global const float* panel, global const float* factors, int channel,
                          int columns, int ahead_step, CELLS, EPILOGUE) {
  const int depth = runs * run_length;
  global const float* ahead = panel + (ahead_step ? (size_t)depth * PANEL : 0);
  for (int first = start; first < last; first += ROWS, y += ROWS * y_pitch) {
    global const float* cells[ROWS];
    if (size.x == 0) {
      unrolled for (int r = 0; r < ROWS; ++r) cells[r] = x + min(first + r, last - 1) * steps.x;
    } else {
      int image = first;
      int cell = split(&image, size.x), line = split(&image, size.y);
      unrolled for (int r = 0; r < ROWS; ++r) {
        cells[r] = x + (cell * steps.x + line * steps.y + image * steps.z);
        if (first + r + 1 < last && ++cell == size.x) {
          cell = 0;
          if (++line == size.y) line = 0, ++image;
        }
      }
    }

    vec sums[ROWS][VECTORS];
    unrolled for (int v = 0; v < VECTORS; ++v) {
      const vec bias = load(terms + channel + v * LANES);
      unrolled for (int r = 0; r < ROWS; ++r) sums[r][v] = bias;
    }
    for (int run = 0; run < runs; ++run, ahead += run_length * ahead_step) {
      multiply(sums, cells, offsets[run], run_length, panel + (size_t)run * run_length * PANEL,
               factors, ahead, ahead_step);
    }

    // A strip has room for whole tiles.
    if (!normalizes && (IN_STRIPS || (columns >= PANEL && first + ROWS <= last))) {
      if (residual_pitch) {
        global const float* added = residual + residual_offset + first * residual_pitch + channel;
        unrolled for (int r = 0; r < ROWS; ++r) {
          unrolled for (int v = 0; v < VECTORS; ++v)
            sums[r][v] += load(added + r * residual_pitch + v * LANES);
        }
      }
      activate_registers((vec*)sums, ROWS * VECTORS)
      unrolled for (int r = 0; r < ROWS; ++r) {
        unrolled for (int v = 0; v < VECTORS; ++v)
          store_in(STAGED, LANES, sums[r][v], y + r * y_pitch + v * LANES);
      }
      continue;
    }
#if !IN_STRIPS
    // A copy, so that the loop below does not keep the sums out of registers.
    vec results[VECTORS][ROWS];
    unrolled for (int r = 0; r < ROWS; ++r) {
      unrolled for (int v = 0; v < VECTORS; ++v) results[v][r] = sums[r][v];
    }
    _Pragma("nounroll") for (int v = 0; v < VECTORS && v * LANES < columns; ++v) {
      const int count = columns - v * LANES;
      _Pragma("nounroll") for (int r = 0; r < min(ROWS, last - first); ++r) {
        store_some(finish(results[v][r], first + r, channel + v * LANES, count, EPILOGUE_VALUES),
                   y + r * y_pitch + v * LANES, count);
      }
    }
#endif
  }
}

#if !IN_STRIPS
// `w` is [group, panel, depth, PANEL], and `filters` are of one group. A task takes a block of tiles
// through one panel.
kernel void product(TASKS, INPUT(x), OUTPUT(y), INPUT(factors), global const float* w, int rows,
                    int groups, int filters, int y_pitch, int blocks, int streams, CELLS, EPILOGUE) {
  const int tiles = divide_up(rows, ROWS), panels = divide_up(filters, PANEL);
  for_each(task) {
    int block = task;
    const int panel = split(&block, panels), group = split(&block, groups);
    const int first_tile = blocks == tiles ? block : share(block, blocks, tiles);
    const int end_tile = blocks == tiles ? block + 1 : share(block + 1, blocks, tiles);
    const int channel = group * filters + panel * PANEL, first = first_tile * ROWS;
    multiply_rows(x + x_offset + group * steps.w, y + y_offset + first * y_pitch + channel, y_pitch,
                  first, min(end_tile * ROWS, rows),
                  w + (size_t)(group * panels + panel) * runs * run_length * PANEL,
                  factors + factors_offset, channel, filters - panel * PANEL,
                  streams ? divide_up(PANEL, end_tile - first_tile) : 0, CELLS_VALUES,
                  EPILOGUE_VALUES);
  }
}
#endif
