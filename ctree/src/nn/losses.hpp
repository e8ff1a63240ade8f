// Small steps of an update that would each cost torch a dozen calls. Every loss here is a weighted
// sum over rows, which it returns, and comes with its gradient.
#pragma once

namespace ctree {

// Cross-entropy of logits [rows, size] against `target` shared between its two nearest `bins`.
// Also writes the predicted mean [rows].
double two_hot_loss(const float* logits, const float* bins, const float* target,
                    const float* weight, int rows, int size, float* mean, float* gradient);

// A Gaussian policy's negative log-likelihood, up to a constant, of actions with this mean and
// variance [rows, width]. `outputs` and its gradient are [rows, 2 * width], as the network gives them.
double gaussian_loss(const float* outputs, const float* mean, const float* variance,
                     const float* weight, int rows, int width, float min_std, float max_std,
                     float* gradient);

// Layer norm of x [rows, size], with no weights; and its gradient from that of y.
void layer_norm(const float* x, int rows, int size, float* y, float* inverse_std);
void layer_norm_backward(const float* y, const float* inverse_std, const float* y_gradient, int rows,
                         int size, float* x_gradient);

}  // namespace ctree
