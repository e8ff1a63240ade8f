// The vector routines behind the compiled network, chosen at run time for the processor.
// Every routine treats each row alone and in a fixed order, so a row's result does not depend on
// the rows beside it.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace ctree {

// Rows of intermediate results are padded to a multiple of this many columns.
constexpr int kPanel = 16;
constexpr int padded(int columns) { return (columns + kPanel - 1) / kPanel * kPanel; }
constexpr float kNormEpsilon = 1e-5f;

// c[rows, columns] = start + a[rows, depth] * b[depth, columns]
struct Product {
  const float* a;
  ptrdiff_t a_row_step, a_depth_step;
  const float* b;  // entry (k, n) is at (n / kPanel) * b_panel_step + k * b_depth_step + n % kPanel
  ptrdiff_t b_depth_step, b_panel_step;
  const float* start;  // rows `start_row_step` apart: 0 for a bias, `columns` to add to c itself
  ptrdiff_t start_row_step;
  float* c;
  int rows, depth, columns;  // columns: a multiple of kPanel, and c's row step
};

struct Kernels {
  const char* name;
  void (*multiply)(const Product& product);
  // x[rows, padded(size)], whose rows have mean zero and padding zero, is layer-normalised in place;
  // y gets SiLU of that and may be x.
  void (*norm_silu)(float* x, float* y, float* inverse_std, int rows, int size);
  // Turns the gradient of norm_silu's y into that of its input, in place.
  void (*norm_silu_backward)(float* gradient, const float* normalised,
                             const float* inverse_std, int rows, int size);
  // Layer norm of rows that are `step` apart. It overwrites each up to padded(size).
  void (*normalise)(float* x, ptrdiff_t step, int rows, int size);
  // The next three take rows that must be readable and writable up to padded(size).
  // Replaces logits by their softmax; returns the logarithm of its denominator.
  float (*softmax)(float* x, int size);
  // Mean of `bins`, which is padded with zeros, under the softmax of each row.
  void (*expectation)(const float* logits, ptrdiff_t step, int rows, const float* bins, int size,
                      float* means);
  void (*sigmoid)(float* x, int size);
};

// The fastest set that this processor runs, unless use_kernels chose another.
const Kernels& kernels();
std::vector<std::string> available_kernels();
void use_kernels(const std::string& name);

const Kernels& portable_kernels();
const Kernels& avx2_kernels();
const Kernels& avx512_kernels();

}  // namespace ctree
