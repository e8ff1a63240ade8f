#include "product.hpp"

#include <algorithm>

#include "mlp.hpp"
#include "threads.hpp"

namespace ctree {
namespace {

constexpr int kStrip = 4 * kPanel;  // columns of b that are packed together, and stay in the cache

void pack(Strided b, int depth, int columns, float* __restrict panel) {
  if (b.column_step == 1 && columns == kPanel) {  // a fixed count, which the compiler unrolls
    for (ptrdiff_t k = 0; k < depth; ++k)
      for (int n = 0; n < kPanel; ++n) panel[k * kPanel + n] = b.data[k * b.row_step + n];
    return;
  }
  for (ptrdiff_t k = 0; k < depth; ++k)
    for (int n = 0; n < kPanel; ++n)
      panel[k * kPanel + n] = n < columns ? b.data[k * b.row_step + n * b.column_step] : 0;
}

inline void blend(const float* __restrict product, int count, float kept, float scale,
                  float* __restrict c) {
  if (kept == 0) {
    for (int n = 0; n < count; ++n) c[n] = scale * product[n];
  } else {
    for (int n = 0; n < count; ++n) c[n] = kept * c[n] + scale * product[n];
  }
}

}  // namespace

void add_product(Strided a, Strided b, int rows, int depth, int columns, float kept, float scale,
                 float* c) {
  share_out((columns + kStrip - 1) / kStrip, 2.0 * rows * depth * columns, [&](int strip) {
    static constexpr float kZeros[kStrip] = {};
    thread_local Floats panels;
    alignas(64) float product[kBlockRows * kStrip];
    const ptrdiff_t first = strip * kStrip, panel_step = ptrdiff_t{kPanel} * depth;
    const int count = std::min<int>(kStrip, columns - first), width = padded(count);
    panels.resize(std::max<size_t>(panels.size(), size_t{kStrip} * depth));
    for (int n = 0; n < count; n += kPanel)
      pack({b.data + (first + n) * b.column_step, b.row_step, b.column_step}, depth,
           std::min(kPanel, count - n), panels.data() + n / kPanel * panel_step);
    for (ptrdiff_t row = 0; row < rows; row += kBlockRows) {
      const int height = std::min<int>(kBlockRows, rows - row);
      kernels().multiply({a.data + row * a.row_step, a.row_step, a.column_step, panels.data(), kPanel,
                          panel_step, kZeros, 0, product, height, depth, width});
      for (int i = 0; i < height; ++i)
        blend(product + i * width, count, kept, scale, c + (row + i) * columns + first);
    }
  });
}

}  // namespace ctree
