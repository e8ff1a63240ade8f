#include "mlp.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "threads.hpp"

namespace ctree {
namespace {

constexpr int kMaxHidden = 4096;  // norm_silu's exponential relies on it

thread_local Mlp::Scratch own_scratch;

int blocks(int rows) { return (rows + kBlockRows - 1) / kBlockRows; }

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

// from: [rows, columns], with at most kPanel rows. to: [columns, kPanel].
void transpose_panel(const float* __restrict from, size_t rows, size_t columns, float* __restrict to) {
  if (rows == kPanel) {  // a fixed count, which the compiler unrolls
    for (size_t n = 0; n < columns; ++n)
      for (size_t k = 0; k < kPanel; ++k) to[n * kPanel + k] = from[k * columns + n];
    return;
  }
  for (size_t n = 0; n < columns; ++n)
    for (size_t k = 0; k < rows; ++k) to[n * kPanel + k] = from[k * columns + n];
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
    layers_.push_back({sizes[i], sizes[i + 1], parameter_count_, tape_width_, delta_width_,
                       Floats(in * out), Floats(out), {}});
    delta_width_ += out;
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

void Mlp::forward(const float* x, int rows, float* y, float* tape) const {
  const size_t in = inputs(), out = outputs();
  share_out(blocks(rows), 2.0 * rows * parameter_count_, [&](int block) {
    const size_t row = static_cast<size_t>(block) * kBlockRows;
    const int count = std::min<size_t>(kBlockRows, rows - row);
    const float* result =
        forward_block(x + row * in, in, count, own_scratch, tape ? tape + row * tape_width_ : nullptr);
    copy_rows(result, padded(out), y + row * out, out, count, out);
  });
}

// Each layer's [rows, padded(outputs)] gradient goes into `deltas`, in the order of the layers.
void Mlp::propagate(const float* tape, const float* y_gradient, int rows, float* deltas,
                    float* x_gradient) const {
  const Kernels& kernel = kernels();
  float* delta = deltas + layers_.back().delta_offset * rows;
  std::fill_n(delta, rows * padded(outputs()), 0.0f);
  copy_rows(y_gradient, outputs(), delta, padded(outputs()), rows, outputs());
  reserve(own_scratch);
  for (size_t i = layers_.size(); i-- > (x_gradient ? 0 : 1);) {
    const Layer& layer = layers_[i];
    const int width = padded(layer.inputs);
    float* below = i ? deltas + layers_[i - 1].delta_offset * rows : own_scratch.even.data();
    kernel.multiply({delta, padded(layer.outputs), 1, layer.transposed.data(), kPanel,
                     ptrdiff_t{kPanel} * layer.outputs, &constants_[kPanel], 0, below, rows,
                     layer.outputs, width});
    delta = below;
    if (i == 0) return copy_rows(below, width, x_gradient, layer.inputs, rows, layer.inputs);
    const float* normalised = tape + layers_[i - 1].tape_offset * rows;
    kernel.norm_silu_backward(delta, normalised, normalised + 2 * rows * width, rows, layer.inputs);
  }
}

// The gradient of up to kBlockRows rows of one layer's weights, whose last row is the biases.
// Each sum runs over the batch in order, so it is the same on any number of threads.
void Mlp::accumulate(size_t index, int first, const float* x, const float* tape, int rows,
                     float* parameter_gradient) const {
  const Layer& layer = layers_[index];
  const int width = padded(layer.outputs), count = std::min(kBlockRows, layer.inputs + 1 - first);
  const int weights = std::min(count, layer.inputs - first);
  const int step = index ? padded(layer.inputs) : layer.inputs;
  reserve(own_scratch);
  float *sums = own_scratch.even.data(), *bias = sums + weights * width;
  std::fill_n(sums, count * width, 0.0f);
  for (size_t row = 0; row < static_cast<size_t>(rows); row += kBlockRows) {
    const int depth = std::min<size_t>(kBlockRows, rows - row);
    const float* delta = &deltas_[row * delta_width_ + layer.delta_offset * depth];
    const float* input = index ? tape + row * tape_width_ + (layers_[index - 1].tape_offset + step) * depth
                               : x + row * step;
    kernels().multiply({input + first, 1, step, delta, width, kPanel, sums, width, sums, weights, depth, width});
    if (count > weights)
      kernels().multiply({constants_.data(), 0, 0, delta, width, kPanel, bias, 0, bias, 1, depth, width});
  }
  copy_rows(sums, width, parameter_gradient + layer.offset + static_cast<size_t>(first) * layer.outputs,
            layer.outputs, count, layer.outputs);
}

void Mlp::backward(const float* parameters, const float* x, const float* tape,
                   const float* y_gradient, int rows, float* parameter_gradient,
                   float* x_gradient) {
  constants_.resize(kPanel + widest_);
  constants_[0] = 1;
  deltas_.resize(std::max(deltas_.size(), rows * delta_width_));
  std::vector<std::pair<size_t, int>> parts;
  for (size_t i = 0; i < layers_.size(); ++i) {
    Layer& layer = layers_[i];
    const size_t in = layer.inputs, out = layer.outputs;
    for (size_t first = 0; first <= in; first += kBlockRows) parts.emplace_back(i, first);
    if (i == 0 && !x_gradient) continue;
    layer.transposed.resize(padded(in) * out);
    for (size_t k = 0; k < in; k += kPanel)
      transpose_panel(parameters + layer.offset + k * out, std::min<size_t>(kPanel, in - k), out,
                      &layer.transposed[k * out]);
  }
  const double flops = 2.0 * rows * parameter_count_;
  share_out(blocks(rows), flops, [&](int block) {
    const size_t row = static_cast<size_t>(block) * kBlockRows;
    propagate(tape + row * tape_width_, y_gradient + row * outputs(),
              std::min<size_t>(kBlockRows, rows - row), &deltas_[row * delta_width_],
              x_gradient ? x_gradient + row * inputs() : nullptr);
  });
  share_out(parts.size(), flops, [&](int part) {
    accumulate(parts[part].first, parts[part].second, x, tape, rows, parameter_gradient);
  });
}

}  // namespace ctree
