// The kernels, written once over GCC and Clang vector types. Each kernels_*.cpp includes this inside
// its own namespace, after defining kName, kLanes and the tile's size and choosing its instructions.

using Vector = float __attribute__((vector_size(4 * kLanes)));
using Unaligned = float __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

#define CTREE_INLINE inline __attribute__((always_inline))

CTREE_INLINE Vector load(const float* from) { return *reinterpret_cast<const Unaligned*>(from); }
CTREE_INLINE void store(float* to, Vector value) { *reinterpret_cast<Unaligned*>(to) = value; }
CTREE_INLINE Vector splat(float value) { return value - Vector{}; }
CTREE_INLINE Vector larger(Vector a, Vector b) { return a > b ? a : b; }
CTREE_INLINE Vector smaller(Vector a, Vector b) { return a < b ? a : b; }

using Quad = float __attribute__((vector_size(16)));
union Quads {
  Vector whole;
  Quad part[kLanes / 4];
};

CTREE_INLINE float sum(Vector value) {
  const Quads quads{value};
  Quad total = quads.part[0];
  for (int i = 1; i < kLanes / 4; ++i) total += quads.part[i];
  return (total[0] + total[2]) + (total[1] + total[3]);
}

CTREE_INLINE float largest(Vector value) {
  const Quads quads{value};
  Quad top = quads.part[0];
  for (int i = 1; i < kLanes / 4; ++i) top = top > quads.part[i] ? top : quads.part[i];
  const float even = top[0] > top[2] ? top[0] : top[2], odd = top[1] > top[3] ? top[1] : top[3];
  return even > odd ? even : odd;
}

// `value` in the first `count` lanes and `fill` in the rest.
CTREE_INLINE Vector first_lanes(Vector value, int count, float fill = 0) {
  static const float kIndex[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  if (count >= kLanes) return value;
  return load(kIndex) < splat(static_cast<float>(count)) ? value : splat(fill);
}

constexpr float kLog2E = 1.44269504f;

// 2^n * 2^f with n whole and |f| <= 1/2; relative error about 3e-6. Needs |power| < 126.
CTREE_INLINE Vector power_of_two(Vector power) {
  constexpr float kRounder = 12582912.0f;  // 1.5 * 2^23: adding it leaves n in the low bits
  const Vector shifted = power + kRounder;
  const Vector f = power - (shifted - kRounder);
  const Vector series =
      1.0f + f * (0.693124193f + f * (0.240240986f + f * (0.0559064247f + f * 0.00958285304f)));
  using Bits = unsigned __attribute__((vector_size(4 * kLanes)));
  return reinterpret_cast<Vector>(reinterpret_cast<Bits>(series) +
                                  (reinterpret_cast<Bits>(shifted) << 23));
}

// The floor keeps products of probabilities clear of slow subnormal numbers.
CTREE_INLINE Vector bounded_exponential(Vector x) {
  return power_of_two(smaller(splat(50), larger(splat(-50), x)) * kLog2E);
}

// One tile of the product, held in registers throughout.
template <int Rows, int Panels>
CTREE_INLINE void multiply_tile(const Product& p, int row, int column) {
  constexpr int kPerPanel = kPanel / kLanes, kAcross = Panels * kPerPanel;
  Vector total[Rows][kAcross];
  const float* start = p.start + row * p.start_row_step + column;
#pragma GCC unroll 12
  for (int i = 0; i < Rows; ++i)
#pragma GCC unroll 8
    for (int j = 0; j < kAcross; ++j) total[i][j] = load(start + i * p.start_row_step + j * kLanes);
  const ptrdiff_t a_row = p.a_row_step, a_depth = p.a_depth_step;
  const ptrdiff_t b_panel = p.b_panel_step, b_depth = p.b_depth_step;
  const float* a = p.a + row * a_row;
  const float* b = p.b + column / kPanel * b_panel;
  const ptrdiff_t depth = p.depth;
#pragma GCC unroll 2
  for (ptrdiff_t k = 0; k < depth; ++k) {
    Vector right[kAcross];
#pragma GCC unroll 8
    for (int j = 0; j < kAcross; ++j)
      right[j] = load(b + k * b_depth + j / kPerPanel * b_panel + j % kPerPanel * kLanes);
#pragma GCC unroll 12
    for (int i = 0; i < Rows; ++i) {
      const Vector left = splat(a[k * a_depth + i * a_row]);
#pragma GCC unroll 8
      for (int j = 0; j < kAcross; ++j) total[i][j] += left * right[j];
    }
  }
  const ptrdiff_t c_row = p.columns;
  float* c = p.c + row * c_row + column;
#pragma GCC unroll 12
  for (int i = 0; i < Rows; ++i)
#pragma GCC unroll 8
    for (int j = 0; j < kAcross; ++j) store(c + i * c_row + j * kLanes, total[i][j]);
}

template <int Rows, int Panels>
void multiply_strip(const Product& p, int row, int column) {
  for (; row + Rows <= p.rows; row += Rows) multiply_tile<Rows, Panels>(p, row, column);
  if constexpr (Rows > 1)
    if (row < p.rows) multiply_strip<(Rows > 4 ? 4 : Rows / 2), Panels>(p, row, column);
}

// A narrower strip is taller, so that as many sums are under way.
template <int Panels>
void multiply_from(const Product& p, int column) {
  constexpr int kRows = Panels == kTilePanels ? kTileRows : Panels == 1 ? 12 : 8;
  for (; column + Panels * kPanel <= p.columns; column += Panels * kPanel)
    multiply_strip<kRows, Panels>(p, 0, column);
  if constexpr (Panels > 1) multiply_from<Panels - 1>(p, column);
}

void multiply(const Product& p) { multiply_from<kTilePanels>(p, 0); }

// Stage by stage, like norm_silu below.
void normalise(float* x, ptrdiff_t step, int rows, int size) {
  const float share = 1.0f / size;
  for (float* row = x; row < x + rows * step; row += step) {
    Vector total{};
    for (int i = 0; i < size; i += kLanes) total += first_lanes(load(row + i), size - i);
    const float mean = sum(total) * share;
    for (int i = 0; i < size; i += kLanes) store(row + i, load(row + i) - mean);
  }
  for (float* row = x; row < x + rows * step; row += step) {
    Vector total{};
    for (int i = 0; i < size; i += kLanes) total += first_lanes(load(row + i) * load(row + i), size - i);
    const float scale = 1 / __builtin_sqrtf(sum(total) * share + kNormEpsilon);
    for (int i = 0; i < size; i += kLanes) store(row + i, load(row + i) * scale);
  }
}

// Calls use(i, v, sigmoid(v)) for each vector v of scale * x. Division is slow, so two share one.
// A normalised entry is at most sqrt(size) from zero, so the exponential needs no bounds.
template <typename Use>
CTREE_INLINE void with_gates(const float* x, float scale, int size, Use use) {
  int i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) {
    const Vector a = load(x + i) * scale, b = load(x + i + kLanes) * scale;
    const Vector over_a = 1.0f + power_of_two(a * -kLog2E), over_b = 1.0f + power_of_two(b * -kLog2E);
    const Vector both = 1.0f / (over_a * over_b);
    use(i, a, both * over_b);
    use(i + kLanes, b, both * over_a);
  }
  if (i == size) return;
  const Vector a = load(x + i) * scale;
  use(i, a, 1.0f / (1.0f + power_of_two(a * -kLog2E)));
}

void norm_silu(float* x, float* y, float* inverse_std, int rows, int size) {
  const ptrdiff_t step = padded(size);
  const float share = 1.0f / size;
  // One pass per stage over all rows, so that the rows' long dependency chains overlap.
  for (int row = 0; row < rows; ++row) {
    Vector squares[kPanel / kLanes] = {};
    for (ptrdiff_t i = row * step; i < (row + 1) * step; i += kPanel)
      for (int j = 0; j < kPanel / kLanes; ++j)
        squares[j] += load(x + i + j * kLanes) * load(x + i + j * kLanes);
    for (int j = 1; j < kPanel / kLanes; ++j) squares[0] += squares[j];
    inverse_std[row] = sum(squares[0]);
  }
  for (int row = 0; row < rows; ++row)
    inverse_std[row] = 1 / __builtin_sqrtf(inverse_std[row] * share + kNormEpsilon);
  for (int row = 0; row < rows; ++row, x += step, y += step) {
    const float scale = inverse_std[row];
    with_gates(x, scale, step, [&](int i, Vector normalised, Vector gate) {
      if (x != y) store(x + i, normalised);
      store(y + i, normalised * gate);
    });
  }
}

void norm_silu_backward(float* gradient, const float* normalised, const float* inverse_std,
                        int rows, int size) {
  const ptrdiff_t step = padded(size);
  for (ptrdiff_t first = 0; first < rows * step; first += step) {
    with_gates(normalised + first, 1, step, [&](int i, Vector x, Vector gate) {
      store(gradient + first + i, load(gradient + first + i) * gate * (1.0f + x - x * gate));
    });
  }
  for (int row = 0; row < rows; ++row, gradient += step, normalised += step) {
    Vector total{}, aligned{};
    for (int i = 0; i < step; i += kLanes) {  // the padding's gradient is zero
      total += load(gradient + i);
      aligned += load(gradient + i) * load(normalised + i);
    }
    const float mean = sum(total) / size, slope = sum(aligned) / size;
    const float scale = inverse_std[row];
    for (int i = 0; i < size; i += kLanes)
      store(gradient + i, (load(gradient + i) - mean - load(normalised + i) * slope) * scale);
  }
}

CTREE_INLINE float largest_of(const float* x, int size) {
  Vector top = splat(x[0]);
  for (int i = 0; i < size; i += kLanes) top = larger(top, first_lanes(load(x + i), size - i, x[0]));
  return largest(top);
}

float softmax(float* x, int size) {
  const float top = largest_of(x, size);
  Vector total{};
  for (int i = 0; i < size; i += kLanes) {
    const Vector weight = first_lanes(bounded_exponential(load(x + i) - top), size - i);
    store(x + i, weight);
    total += weight;
  }
  const float denominator = sum(total), scale = 1 / denominator;
  for (int i = 0; i < size; i += kLanes) store(x + i, load(x + i) * scale);
  return top + __builtin_logf(denominator);
}

void expectation(const float* logits, ptrdiff_t step, int rows, const float* bins, int size,
                 float* means) {
  for (int row = 0; row < rows; ++row) means[row] = largest_of(logits + row * step, size);
  for (int row = 0; row < rows; ++row, logits += step) {
    Vector total{}, weighted{};
    for (int i = 0; i < size; i += kLanes) {
      const Vector weight = first_lanes(bounded_exponential(load(logits + i) - means[row]), size - i);
      total += weight;
      weighted += weight * load(bins + i);
    }
    means[row] = sum(weighted) / sum(total);
  }
}

void sigmoid(float* x, int size) {
  for (int i = 0; i < size; i += kLanes)
    store(x + i, 1.0f / (1.0f + bounded_exponential(-load(x + i))));
}

#undef CTREE_INLINE

const Kernels kTable = {kName,     multiply, norm_silu,   norm_silu_backward,
                        normalise, softmax,  expectation, sigmoid};
