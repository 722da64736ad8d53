// Elementwise work on two operands, or a copy of the first, and then an activation. For each of at
// least two axes, from the innermost, `axes` has the extent and the strides of a, b and y. A task
// has `each` cells along the first two.
kernel void combine(TASKS, INPUT(a), INPUT(b), OUTPUT(y), int kind, global const int4* axes, int rank,
                    int2 each, ACTIVATION) {
  const int4 inner = axes[0], outer = axes[1];
  for_each(task) {
    int rest = task;
    const int first = split(&rest, divide_up(inner.x, each.x)) * each.x;
    const int first_line = split(&rest, divide_up(outer.x, each.y)) * each.y;
    const int last = min(first + each.x, inner.x);
    int4 start = (int4)(0, a_offset, b_offset, y_offset);
    for (int axis = 2; axis < rank; ++axis) start.yzw += split(&rest, axes[axis].x) * axes[axis].yzw;
    for (int line = first_line; line < min(first_line + each.y, outer.x); ++line) {
      for (int i = first; i < last; i += LANES) {
        const int from_a = start.y + line * outer.y + i * inner.y;
        const int from_b = start.z + line * outer.z + i * inner.z;
        const vec u = load_along(a + from_a, inner.y, last - i);
        const vec v = kind == FIRST ? u : load_along(b + from_b, inner.z, last - i);
        vec result = u;
        switch (kind) {
          case ADD: result = u + v; break;
          case SUBTRACT: result = u - v; break;
          case MULTIPLY: result = u * v; break;
          case DIVIDE: result = u / v; break;
          case MINIMUM: result = lesser(u, v); break;
          case MAXIMUM: result = greater(u, v); break;
        }
        store_along(activate(result, activation, numbers),
                    y + (start.w + line * outer.w + i * inner.w), inner.w, last - i);
      }
    }
  }
}
