#include "losses.hpp"

#include <algorithm>
#include <cmath>

#include "network.hpp"

namespace ctree {
namespace {

// The sum of term(i), in eight parts that the compiler can keep in vectors.
template <typename Term>
float total(int count, Term term) {
  float sums[8] = {};
  int i = 0;
  for (; i + 8 <= count; i += 8)
    for (int j = 0; j < 8; ++j) sums[j] += term(i + j);
  for (; i < count; ++i) sums[0] += term(i);
  return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

}  // namespace

double two_hot_loss(const float* logits, const float* bins, const float* target,
                    const float* weight, int rows, int size, float* mean, float* gradient) {
  const Kernels& kernel = kernels();
  Floats chances(padded(size));
  double loss = 0;
  for (int row = 0; row < rows; ++row, logits += size, gradient += size) {
    const float value = std::clamp(target[row], bins[0], bins[size - 1]), scale = weight[row];
    int upper = 1;
    for (int i = 1; i < size - 1; ++i) upper += bins[i] <= value;
    const float share = (value - bins[upper - 1]) / (bins[upper] - bins[upper - 1]);
    std::copy_n(logits, size, chances.begin());
    loss += scale * (kernel.softmax(chances.data(), size) - share * logits[upper] -
                     (1 - share) * logits[upper - 1]);
    mean[row] = total(size, [&](int i) { return chances[i] * bins[i]; });
    for (int i = 0; i < size; ++i) gradient[i] = scale * chances[i];
    gradient[upper] -= scale * share;
    gradient[upper - 1] -= scale * (1 - share);
  }
  return loss;
}

double gaussian_loss(const float* outputs, const float* mean, const float* variance,
                     const float* weight, int rows, int width, float min_std, float max_std,
                     float* gradient) {
  const size_t size = size_t{2} * rows * width;
  Floats gates(size + kPanel);
  for (size_t first = 0; first < size; first += 2 * width) {
    for (int i = 0; i < width; ++i) gates[first + i] = outputs[first + i] * (2 / kMeanLimit);
    std::copy_n(outputs + first + width, width, &gates[first + width]);
  }
  kernels().sigmoid(gates.data(), size);
  double loss = 0;
  for (size_t first = 0, entry = 0; first < size; first += 2 * width) {
    for (size_t at = first; at < first + width; ++at, ++entry) {
      const float unit = 2 * gates[at] - 1, location = kMeanLimit * unit, gate = gates[at + width];
      const float span = max_std - min_std + kWidening * std::max(0.0f, std::abs(location) - 1);
      const float inverse = 1 / (min_std + span * gate), miss = location - mean[entry];
      const float squared = (variance[entry] + miss * miss) * inverse * inverse;
      loss += weight[entry] * (squared / 2 - std::log(inverse));
      gradient[at] = weight[entry] * miss * inverse * inverse * (1 - unit * unit);
      gradient[at + width] = weight[entry] * (1 - squared) * inverse * span * gate * (1 - gate);
    }
  }
  return loss;
}

void layer_norm(const float* x, int rows, int size, float* y, float* inverse_std) {
  for (int row = 0; row < rows; ++row, x += size, y += size) {
    const float mean = total(size, [&](int i) { return x[i]; }) / size;
    const float squares = total(size, [&](int i) { return (x[i] - mean) * (x[i] - mean); });
    const float scale = inverse_std[row] = 1 / std::sqrt(squares / size + kNormEpsilon);
    for (int i = 0; i < size; ++i) y[i] = (x[i] - mean) * scale;
  }
}

void layer_norm_backward(const float* y, const float* inverse_std, const float* y_gradient, int rows,
                         int size, float* x_gradient) {
  for (int row = 0; row < rows; ++row, y += size, y_gradient += size, x_gradient += size) {
    const float mean = total(size, [&](int i) { return y_gradient[i]; }) / size;
    const float slope = total(size, [&](int i) { return y_gradient[i] * y[i]; }) / size;
    const float scale = inverse_std[row];
    for (int i = 0; i < size; ++i) x_gradient[i] = (y_gradient[i] - mean - y[i] * slope) * scale;
  }
}

}  // namespace ctree
