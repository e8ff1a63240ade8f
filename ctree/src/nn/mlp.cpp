#include "mlp.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace ctree {
namespace {

constexpr int kMaxHidden = 4096;  // norm_silu's exponential relies on it

void copy_rows(const float* from, size_t from_step, float* to, size_t to_step, int rows, int size) {
  for (int row = 0; row < rows; ++row) std::copy_n(from + row * from_step, size, to + row * to_step);
}

// Eight partial sums, which the compiler can keep in vectors.
float mean_of(const float* values, size_t count) {
  float sums[8] = {};
  size_t i = 0;
  for (; i + 8 <= count; i += 8)
    for (int j = 0; j < 8; ++j) sums[j] += values[i + j];
  for (; i < count; ++i) sums[0] += values[i];
  return std::accumulate(sums, sums + 8, 0.0f) / count;
}

inline void shift(const float* __restrict from, float by, size_t count, float* __restrict to) {
  for (size_t i = 0; i < count; ++i) to[i] = from[i] - by;
}

}  // namespace

Mlp::Mlp(const std::vector<int>& sizes) {
  if (sizes.size() < 2) throw std::invalid_argument("an MLP needs an input and an output size");
  for (size_t i = 0; i < sizes.size(); ++i) {
    const bool hidden = i > 0 && i + 1 < sizes.size();
    if (sizes[i] < 1 || sizes[i] > (hidden ? kMaxHidden : 1 << 22))
      throw std::invalid_argument(
          "MLP sizes must be from 1 to 4,096 (hidden) or 4,194,304 (input and output)");
    widest_ = std::max(widest_, padded(sizes[i]));
  }
  for (size_t i = 0; i + 1 < sizes.size(); ++i) {
    const size_t in = sizes[i], out = padded(sizes[i + 1]);
    layers_.push_back({sizes[i], sizes[i + 1], parameter_count_, tape_width_, Floats(in * out),
                       Floats(out), {}, {}});
    parameter_count_ += (in + 1) * sizes[i + 1];
    if (i + 2 < sizes.size()) tape_width_ += 2 * out + kPanel;
  }
}

void Mlp::load(const float* parameters) {
  for (Layer& layer : layers_) {
    const size_t in = layer.inputs, out = layer.outputs;
    for (size_t k = 0; k <= in; ++k) {  // the last row is the biases
      const float* row = parameters + layer.offset + k * out;
      // Layer norm subtracts the outputs' mean. Taken from the weights, that costs a row nothing.
      const float mean = &layer == &layers_.back() ? 0 : mean_of(row, out);
      for (size_t column = 0; column < out; column += kPanel) {
        float* to = k < in ? &layer.weights[column * in + k * kPanel] : &layer.bias[column];
        if (column + kPanel <= out) {
          shift(row + column, mean, kPanel, to);
        } else {
          shift(row + column, mean, out - column, to);
        }
      }
    }
  }
}

void Mlp::reserve(Scratch& scratch) const {
  // One more panel, as callers read whole vectors from the middle of the last row.
  const size_t size = static_cast<size_t>(kBlockRows) * widest_ + kPanel;
  if (scratch.even.size() >= size) return;
  scratch.even.resize(size);
  scratch.odd.resize(size);
  scratch.inverse_std.resize(kBlockRows);
}

float* Mlp::forward_block(const float* x, ptrdiff_t step, int rows, Scratch& scratch,
                          float* tape) const {
  const Kernels& kernel = kernels();
  reserve(scratch);
  for (size_t i = 0;; ++i) {
    const Layer& layer = layers_[i];
    const int width = padded(layer.outputs);
    const bool last = i + 1 == layers_.size(), record = tape && !last;
    float* out = record ? tape + layer.tape_offset * rows
                        : (i % 2 ? scratch.odd : scratch.even).data();
    kernel.multiply({x, step, 1, layer.weights.data(), kPanel, ptrdiff_t{kPanel} * layer.inputs,
                     layer.bias.data(), 0, out, rows, layer.inputs, width});
    if (last) return out;
    float* activated = record ? out + rows * width : out;
    kernel.norm_silu(out, activated,
                     record ? activated + rows * width : scratch.inverse_std.data(), rows,
                     layer.outputs);
    x = activated;
    step = width;
  }
}

void Mlp::forward(const float* x, int rows, float* y, float* tape) {
  const size_t in = inputs(), out = outputs();
  for (int row = 0; row < rows; row += kBlockRows) {
    const int count = std::min(kBlockRows, rows - row);
    const float* block = forward_block(x + row * in, in, count, scratch_,
                                       tape ? tape + row * tape_width_ : nullptr);
    copy_rows(block, padded(out), y + row * out, out, count, out);
  }
}

// The gradient of the block's output is in scratch_.even. Returns that of its input.
const float* Mlp::backward_block(const float* x, const float* tape, int rows, bool to_input) {
  const Kernels& kernel = kernels();
  float *gradient = scratch_.even.data(), *spare = scratch_.odd.data();
  for (size_t i = layers_.size(); i-- > 0;) {
    Layer& layer = layers_[i];
    const int width = padded(layer.outputs), in_width = padded(layer.inputs);
    const float* normalised = i ? tape + layers_[i - 1].tape_offset * rows : nullptr;
    const float* input = i ? normalised + rows * in_width : x;
    float* weights = layer.gradient.data();
    float* bias = weights + static_cast<size_t>(layer.inputs) * width;
    kernel.multiply({input, 1, i ? in_width : layer.inputs, gradient, width, kPanel, weights, width,
                     weights, layer.inputs, rows, width});
    kernel.multiply({constants_.data(), 0, 0, gradient, width, kPanel, bias, 0, bias, 1, rows, width});
    if (i == 0 && !to_input) break;
    kernel.multiply({gradient, width, 1, layer.transposed.data(), kPanel,
                     ptrdiff_t{kPanel} * layer.outputs, &constants_[kPanel], 0, spare, rows,
                     layer.outputs, in_width});
    std::swap(gradient, spare);
    if (i)
      kernel.norm_silu_backward(gradient, normalised, input + rows * in_width, rows, layer.inputs);
  }
  return gradient;
}

void Mlp::backward(const float* parameters, const float* x, const float* tape,
                   const float* y_gradient, int rows, float* parameter_gradient,
                   float* x_gradient) {
  reserve(scratch_);
  constants_.resize(kPanel + widest_);
  constants_[0] = 1;
  for (Layer& layer : layers_) {
    const size_t in = layer.inputs, out = layer.outputs;
    layer.gradient.assign((in + 1) * padded(out), 0);
    if (&layer == &layers_.front() && !x_gradient) continue;
    layer.transposed.resize(padded(in) * out);
    for (size_t k = 0; k < in; ++k) {
      const float* from = parameters + layer.offset + k * out;
      float* to = &layer.transposed[k / kPanel * kPanel * out + k % kPanel];
      for (size_t n = 0; n < out; ++n) to[n * kPanel] = from[n];
    }
  }
  const size_t in = inputs(), out = outputs();
  for (int row = 0; row < rows; row += kBlockRows) {
    const int count = std::min(kBlockRows, rows - row);
    std::fill_n(scratch_.even.begin(), count * padded(out), 0.0f);
    copy_rows(y_gradient + row * out, out, scratch_.even.data(), padded(out), count, out);
    const float* block =
        backward_block(x + row * in, tape + row * tape_width_, count, x_gradient != nullptr);
    if (x_gradient) copy_rows(block, padded(in), x_gradient + row * in, in, count, in);
  }
  for (const Layer& layer : layers_)
    copy_rows(layer.gradient.data(), padded(layer.outputs), parameter_gradient + layer.offset,
              layer.outputs, layer.inputs + 1, layer.outputs);
}

void two_hot_loss(const float* logits, const float* bins, const float* target, int rows, int size,
                  float* loss, float* mean, float* gradient) {
  const Kernels& kernel = kernels();
  Floats row_values(padded(size)), padded_bins(padded(size));
  std::copy_n(bins, size, padded_bins.begin());
  for (int row = 0; row < rows; ++row, logits += size, gradient += size) {
    const float value = std::clamp(target[row], bins[0], bins[size - 1]);
    const int upper = std::upper_bound(bins + 1, bins + size - 1, value) - bins;
    const float share = (value - bins[upper - 1]) / (bins[upper] - bins[upper - 1]);
    std::copy_n(logits, size, row_values.begin());
    mean[row] = kernel.expectation(row_values.data(), padded_bins.data(), size);
    loss[row] = kernel.softmax(row_values.data(), size) - share * logits[upper] -
                (1 - share) * logits[upper - 1];
    std::copy_n(row_values.begin(), size, gradient);
    gradient[upper] -= share;
    gradient[upper - 1] -= 1 - share;
  }
}

}  // namespace ctree
