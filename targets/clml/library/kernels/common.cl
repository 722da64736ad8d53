// What all the bundled library's kernels share, in OpenCL C 1.2. Sizes are arguments, so that a
// kernel is built once for all models. Each build defines LANES, the floats in a vector, and HALF.

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
typedef JOIN(float, LANES) vec;
typedef JOIN(uint, LANES) uvec;
#define as_vec JOIN(as_float, LANES)
#define as_uvec JOIN(as_uint, LANES)
#define unrolled _Pragma("unroll")
#define helper static inline __attribute__((always_inline))

// Compilers for processors split vloadn into scalars, and drop OpenCL's prefetch.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define UNALIGNED(n) struct __attribute__((packed, may_alias)) { JOIN(float, n) lanes; }
#define load_in(space, n, from) (((space const UNALIGNED(n)*)(from))->lanes)
#define store_in(space, n, v, to) ((space UNALIGNED(n)*)(to))->lanes = (v)
#define fetch_ahead(address) __builtin_prefetch((const void*)(size_t)(address), 0, 2)
#else
#define load_in(space, n, from) JOIN(vload, n)(0, from)
#define store_in(space, n, v, to) JOIN(vstore, n)(v, 0, to)
#define fetch_ahead(address)
#endif
#define load(from) load_in(global, LANES, from)
#define store(v, to) store_in(global, LANES, v, to)
#define lanes_of(vectors) ((private float*)(vectors))

// Where a product's results go, and a window's input lies: with IN_STRIPS they are one kernel.
#ifdef IN_STRIPS
#define STAGED local
#else
#define IN_STRIPS 0
#define STAGED global
#endif

// Arguments. A tensor is a buffer and an offset, which the kernel adds first.
#define TASKS int task_count, int batch
#define INPUT(x) global const float* x, int x##_offset
#define OUTPUT(y) global float* y, int y##_offset

// A work-item does `batch` tasks in a row.
#define for_each(task) \
  for (int task = get_global_id(0) * batch, end = min(task + batch, task_count); task < end; ++task)

// As in builder.hpp.
enum { WEIGHTED_SUM, MAXIMUM, AVERAGE, MINIMUM, ADD, SUBTRACT, MULTIPLY, DIVIDE, FIRST };
enum { CLAMP, SIGMOID, SILU, HARD_SIGMOID, HARD_SWISH, GELU, GELU_TANH, TANH };

helper int divide_up(int a, int b) { return (uint)(a + b - 1) / b; }

// Peels the fastest coordinate off an index.
helper int split(int* index, int extent) {
  const int coordinate = (uint)*index % extent;
  *index = (uint)*index / extent;
  return coordinate;
}

// Where a part starts, of equal ones of `count`.
helper int share(int part, int parts, int count) { return (long)part * count / parts; }

// The built-in functions drop a NaN.
#define greater(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define lesser(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

helper vec gather(global const float* from, int stride, int count, float filler) {
  vec v = filler;
  for (int i = 0; i < min(count, LANES); ++i) lanes_of(&v)[i] = from[i * stride];
  return v;
}

helper void scatter(vec v, global float* to, int stride, int count) {
  for (int i = 0; i < min(count, LANES); ++i) to[i * stride] = lanes_of(&v)[i];
}

helper vec load_some(global const float* from, int count, float filler) {
  if (count >= LANES) return load(from);
  if (count == HALF) return (vec)(load_in(global, HALF, from), (JOIN(float, HALF))filler);
  return gather(from, 1, count, filler);
}

helper void store_some(vec v, global float* to, int count) {
  if (count >= LANES) {
    store(v, to);
  } else if (count == HALF) {
    store_in(global, HALF, v.lo, to);
  } else {
    scatter(v, to, 1, count);
  }
}

helper vec load_along(global const float* from, int stride, int count) {
  if (stride == 0) return *from;
  return stride == 1 ? load_some(from, count, 1) : gather(from, stride, count, 1);
}

helper void store_along(vec v, global float* to, int stride, int count) {
  if (stride == 1) {
    store_some(v, to, count);
  } else {
    scatter(v, to, stride, count);
  }
}

// A NaN in `v` comes through.
helper vec bounded(vec v, float low, float high) {
  v = v < low ? (vec)low : v;
  return v > high ? (vec)high : v;
}

// Adding this rounds to an integer, and leaves that plus the exponent's bias in the lowest bits.
#define ROUNDER (0x1.8p23f + 127)

// 2^x, which is 0 from -127 down, for x up to 128.
helper vec power_of_two(vec x) {
  x = x < -127 ? (vec)-127 : x;
  const vec rounded = x + ROUNDER;
  const vec r = x - (rounded - ROUNDER);
  vec p = r * 0.000153533715f + 0.00133988779f;
  p = (((p * r + 0.00961843735f) * r + 0.0555033246f) * r + 0.240226479f) * r + 0.693147203f;
  return (p * r + 1) * as_vec(as_uvec(rounded) << 23);
}

// e^x, which is 0 at -88 and infinite at 89. The logarithm of 2 is in two parts.
helper vec exponential(vec x) {
  x = bounded(x, -88, 89);
  const vec rounded = x * M_LOG2E_F + ROUNDER;
  const vec n = rounded - ROUNDER;
  const vec r = n * 2.12194440e-4f + (n * -0.693359375f + x);
  vec p = r * 0.00138436621f + 0.00837415747f;
  p = (((p * r + 0.041668002f) * r + 0.166664312f) * r + 0.499999942f) * r + 1.00000003f;
  return (p * r + 1) * as_vec(as_uvec(rounded) << 23);
}

helper vec times_sigmoid(vec factor, vec x) { return factor / (exponential(-x) + 1); }

helper vec gelu(vec x) {
  // The logarithm of the normal distribution's tail, fitted up to 6 and falling from there on.
  const vec a = bounded(fabs(x), 0, 14);
  vec p = (a * -2.83490968e-06f + 3.93776555e-05f) * a - 0.000186180081f;
  p = (((p * a - 0.000136936729f) * a + 0.00706342055f) * a - 0.0524961786f) * a - 0.459208197f;
  const vec tail = power_of_two((p * a - 1.15110521f) * a - 1);
  return x * (x < 0 ? tail : 1 - tail);
}

helper vec hyperbolic_tangent(vec x) {
  const vec s = x * x;
  const vec p = ((s * -0.00570498742f + 0.0206390876f) * s - 0.0537397152f) * s + 0.133314422f;
  const vec near_zero = x * ((p * s - 0.333332819f) * s + 1);
  return fabs(x) < 0.625f ? near_zero : copysign(times_sigmoid(2, fabs(x) * 2) - 1, x);
}

// The numbers are a clamp's bounds, or a hard sigmoid's slope and offset.
#define ACTIVATION int activation, float2 numbers
helper vec activate(vec v, ACTIVATION) {
  switch (activation) {
    case CLAMP: return bounded(v, numbers.x, numbers.y);
    case SIGMOID: return times_sigmoid(1, v);
    case SILU: return times_sigmoid(v, v);
    case HARD_SIGMOID: return bounded(v * numbers.x + numbers.y, 0, 1);
    case HARD_SWISH: return v * bounded(v * (1.0f / 6) + 0.5f, 0, 1);
    case GELU: return gelu(v);
    case GELU_TANH: return times_sigmoid(v, v * (v * v * 0.0713548163f + 1.59576912f));
    default: return hyperbolic_tangent(v);
  }
}

// The same in place, with one choice for all.
helper void activate_all(vec* vectors, int count, ACTIVATION) {
#define FOR_KIND(kind)                                                \
  case kind:                                                          \
    _Pragma("unroll 2") for (int i = 0; i < count; ++i)               \
      vectors[i] = activate(vectors[i], kind, numbers);               \
    break
  switch (activation) {
    FOR_KIND(SILU);
    FOR_KIND(HARD_SWISH);
    FOR_KIND(GELU);
    default:
      _Pragma("nounroll") for (int i = 0; i < count; ++i)
        vectors[i] = activate(vectors[i], activation, numbers);
  }
}

// What follows a layer's sums, which start at the bias. `terms` has a row each of biases, means,
// deviations, scales and shifts. The residual's rows are so far apart, or 0 if there is none, and
// it may be the output itself.
#define EPILOGUE \
  global const float* terms, int term_pitch, int normalizes, INPUT(residual), int residual_pitch, ACTIVATION
#define EPILOGUE_VALUES \
  terms, term_pitch, normalizes, residual, residual_offset, residual_pitch, activation, numbers

// Of `count` channels from that one on, in that row.
helper vec finish(vec v, int row, int channel, int count, EPILOGUE) {
#define TERM(number) load(terms + number * term_pitch + channel)
  if (normalizes) v = (v - TERM(1)) / TERM(2) * TERM(3) + TERM(4);
  if (residual_pitch)
    v += load_some(residual + residual_offset + row * residual_pitch + channel, count, 0);
  return activate(v, activation, numbers);
}

// Of vectors in registers. A clamp is short enough to be unrolled, and the others go through a copy.
#define activate_registers(vectors, count)                                             \
  if (activation == CLAMP) {                                                           \
    unrolled for (int i = 0; i < (count); ++i)                                         \
      (vectors)[i] = bounded((vectors)[i], numbers.x, numbers.y);                      \
  } else {                                                                             \
    vec copies[count];                                                                 \
    unrolled for (int i = 0; i < (count); ++i) copies[i] = (vectors)[i];               \
    activate_all(copies, count, activation, numbers);                                  \
    unrolled for (int i = 0; i < (count); ++i) (vectors)[i] = copies[i];               \
  }

#ifdef ROWS
// A tile of a product is ROWS by VECTORS, and a panel has the weights of its columns.
#define PANEL (VECTORS * LANES)

// Each step also fetches some of the panel that comes next. With SCALED, step k's products have the
// further factor `factors[k]`.
helper void multiply(vec sums[ROWS][VECTORS], global const float* rows[ROWS], int first, int depth,
                     global const float* panel, global const float* factors,
                     global const float* ahead, int ahead_step) {
  global const vec* weights = (global const vec*)panel;
  int k = first;
#if LANES == 4
  // A GPU loads four floats as fast as one.
  for (; k + 4 <= first + depth; k += 4, weights += 4 * VECTORS) {
    unrolled for (int r = 0; r < ROWS; ++r) {
      const vec a = SCALED ? load(rows[r] + k) * load(factors + k) : load(rows[r] + k);
      unrolled for (int v = 0; v < VECTORS; ++v) {
        sums[r][v] += a.s0 * weights[v];
        sums[r][v] += a.s1 * weights[VECTORS + v];
        sums[r][v] += a.s2 * weights[2 * VECTORS + v];
        sums[r][v] += a.s3 * weights[3 * VECTORS + v];
      }
    }
  }
#endif
  _Pragma("unroll 2") for (; k < first + depth; ++k, weights += VECTORS, ahead += ahead_step) {
    vec b[VECTORS];
    unrolled for (int v = 0; v < VECTORS; ++v) b[v] = SCALED ? weights[v] * factors[k] : weights[v];
    fetch_ahead(ahead);
    unrolled for (int r = 0; r < ROWS; ++r) {
      const float a = rows[r][k];
      unrolled for (int v = 0; v < VECTORS; ++v) sums[r][v] += a * b[v];
    }
  }
}
#endif
