// A general matrix product on our kernels. Torch's runs at a third of their rate on AMD processors.
#pragma once

#include <cstddef>

namespace ctree {

struct Strided {
  const float* data;
  ptrdiff_t row_step, column_step;
};

// c[rows, columns] = kept * c + scale * a[rows, depth] * b[depth, columns]. At kept = 0, c is not read.
void add_product(Strided a, Strided b, int rows, int depth, int columns, float kept, float scale,
                 float* c);

}  // namespace ctree
