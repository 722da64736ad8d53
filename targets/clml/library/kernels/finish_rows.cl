// The bias and the epilogue alone, on rows of channels, of which a task has a `chunk`. `pitches` are
// of the input's rows and of the output's. It may work in place.
kernel void finish_rows(TASKS, INPUT(x), OUTPUT(y), int channels, int2 pitches, int chunk, EPILOGUE) {
  x += x_offset, y += y_offset;
  for_each(task) {
    int row = task;
    const int first = split(&row, divide_up(channels, chunk)) * chunk;
    for (int c = first; c < min(first + chunk, channels); c += LANES) {
      const vec v = load_some(x + row * pitches.x + c, channels - c, 0) + load(terms + c);
      store_some(finish(v, row, c, channels - c, EPILOGUE_VALUES), y + row * pitches.y + c,
                 channels - c);
    }
  }
}
