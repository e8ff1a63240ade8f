#include "network.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace ctree {
namespace {

bool any_continuous(const ActionLayout& layout) {
  return std::any_of(layout.slots.begin(), layout.slots.end(),
                     [](const Slot& slot) { return slot.continuous(); });
}

Floats padded_copy(const std::vector<float>& values) {
  Floats copy(padded(values.size()));
  std::copy(values.begin(), values.end(), copy.begin());
  return copy;
}

}  // namespace

void Network::check(const ActionLayout& layout) const {
  if (!dynamics || !value || !policy || !lstm != !prefix)
    throw std::invalid_argument("the network lacks a part");
  const int latent = latent_size(), rewards = static_cast<int>(reward_bins.size());
  bool fits = rewards > 0 && dynamics->inputs() == latent + layout.width &&
              dynamics->outputs() == latent + 1 + (lstm ? 0 : seats * rewards) + (seats > 1) * seats &&
              value->outputs() == seats * static_cast<int>(value_bins.size()) &&
              policy->inputs() == latent &&
              policy->outputs() == layout.width * (any_continuous(layout) ? 2 : 1);
  if (twin) fits = fits && twin->inputs() == latent && twin->outputs() == value->outputs();
  if (lstm)
    fits = fits && seats == 1 && lstm->inputs() == latent + memory_size() &&
           lstm->outputs() == 4 * memory_size() && prefix->outputs() == rewards;
  if (!fits) throw std::invalid_argument("the network's parts do not fit each other or the actions");
}

Inference::Inference(const Network& network, const ActionLayout& layout)
    : network_(network),
      layout_(layout),
      value_bins_(padded_copy(network.value_bins)),
      reward_bins_(padded_copy(network.reward_bins)) {
  network.check(layout);
  const size_t widest = network.latent_size() + std::max(layout.width, network.memory_size());
  inputs_.resize(kBlockRows * widest);
  row_.resize(padded(2 * widest));
}

void Inference::predict(const float* states, ptrdiff_t step, int rows, float* value,
                        float* policy) {
  const Kernels& kernel = kernels();
  const int bins = network_.value_bins.size(), seats = network_.seats;
  const int values = padded(seats * bins);
  // Each head runs over all rows before the next starts, so its weights stay in the cache.
  for (const Mlp* head : {network_.value, network_.twin}) {
    for (int first = 0; value && head && first < rows; first += kBlockRows) {
      const int count = std::min(kBlockRows, rows - first);
      const float* logits = head->forward_block(states + first * step, step, count, scratch_);
      for (int seat = 0; seat < seats; ++seat) {
        kernel.expectation(logits + seat * bins, values, count, value_bins_.data(), bins, means_);
        for (int row = 0; row < count; ++row) {
          float& out = value[(first + row) * seats + seat];
          out = head == network_.value ? means_[row] : std::min(means_[row], out);
        }
      }
    }
  }
  for (int first = 0; policy && first < rows; first += kBlockRows) {
    const int count = std::min(kBlockRows, rows - first);
    float* raw = network_.policy->forward_block(states + first * step, step, count, scratch_);
    decode_policy(raw, count, policy + size_t{2} * first * layout_.width);
  }
}

void Inference::decode_policy(float* outputs, int rows, float* policy) {
  const int width = layout_.width, step = padded(network_.policy->outputs());
  const bool any_continuous = network_.policy->outputs() > width;
  for (int row = 0; row < rows; ++row) {
    float *from = outputs + row * step, *to = policy + 2 * row * width;
    // tanh(x) = 2 sigmoid(2x) - 1, so one vector call serves means and stds.
    for (int i = 0; i < width; ++i) to[i] = from[i], to[width + i] = 0, from[i] *= 2 / kMeanLimit;
  }
  if (!any_continuous) return;
  kernels().sigmoid(outputs, rows * step);
  const float least = network_.min_std, span = network_.max_std - least;
  for (int row = 0; row < rows; ++row, outputs += step, policy += 2 * width) {
    for (const Slot& slot : layout_.slots) {
      const bool continuous = slot.continuous();
      for (int i = slot.offset; i < slot.offset + slot.width; ++i) {
        const float mean = kMeanLimit * (2 * outputs[i] - 1), excess = std::abs(mean) - 1;
        if (continuous) policy[i] = mean;
        policy[width + i] = least + (span + kWidening / 2 * (excess + std::abs(excess))) * outputs[width + i];
      }
    }
  }
}

void Inference::advance(float* states, const float* actions, int rows, float* reward,
                        float* discount, int32_t* mover) {
  const Kernels& kernel = kernels();
  const size_t latent = network_.latent_size(), width = layout_.width;
  const size_t state_size = network_.state_size(), in = latent + width;
  const size_t out = padded(network_.dynamics->outputs());
  const int bins = static_cast<int>(network_.reward_bins.size()), seats = network_.seats;
  for (int first = 0; first < rows; first += kBlockRows) {
    const int count = std::min(kBlockRows, rows - first);
    float* block = states + first * state_size;
    for (int row = 0; row < count; ++row) {
      std::copy_n(block + row * state_size, latent, &inputs_[row * in]);
      std::copy_n(actions + (first + row) * width, width, &inputs_[row * in + latent]);
    }
    float* outputs = network_.dynamics->forward_block(inputs_.data(), in, count, scratch_);
    float* const sums = outputs;
    for (int seat = 0; seat < seats && !network_.lstm; ++seat) {
      kernel.expectation(outputs + latent + 1 + seat * bins, out, count, reward_bins_.data(), bins, means_);
      for (int row = 0; row < count; ++row) reward[(first + row) * seats + seat] = means_[row];
    }
    for (int row = 0; row < count; ++row) means_[row] = outputs[row * out + latent];
    kernel.sigmoid(means_, count);
    for (int row = 0; row < count; ++row, outputs += out) {
      const float* state = block + row * state_size;
      discount[first + row] = network_.discount * means_[row];
      const float* logits = outputs + latent + 1 + seats * bins;
      mover[first + row] = seats > 1 ? std::max_element(logits, logits + seats) - logits : 0;
      const size_t turned = seats > 1 ? latent / 2 : 0;  // see `signs` in model.py
      for (size_t i = 0; i < turned; ++i) outputs[i] -= state[i];
      for (size_t i = turned; i < latent; ++i) outputs[i] += state[i];
    }
    kernel.normalise(sums, out, count, latent);
    for (int row = 0; row < count; ++row)
      std::copy_n(sums + row * out, latent, block + row * state_size);
    if (network_.lstm) advance_prefix(block, count, reward + first);
  }
}

// The reward is the step in the value prefix, so the tree need not know of prefixes.
void Inference::advance_prefix(float* states, int rows, float* reward) {
  const Kernels& kernel = kernels();
  const size_t latent = network_.latent_size(), size = network_.memory_size();
  const size_t state_size = network_.state_size();
  const int bins = network_.prefix->outputs();
  float* gates = network_.lstm->forward_block(states, state_size, rows, scratch_);
  for (int row = 0; row < rows; ++row, gates += padded(4 * size)) {
    float *hidden = states + row * state_size + latent, *cell = hidden + size;
    for (size_t i = 0; i < size; ++i) gates[2 * size + i] *= 2;
    kernel.sigmoid(gates, 4 * size);
    for (size_t i = 0; i < size; ++i) {
      cell[i] = gates[size + i] * cell[i] + gates[i] * (2 * gates[2 * size + i] - 1);
      row_[i] = 2 * cell[i];
    }
    kernel.sigmoid(row_.data(), size);
    for (size_t i = 0; i < size; ++i) hidden[i] = gates[3 * size + i] * (2 * row_[i] - 1);
  }
  const float* logits = network_.prefix->forward_block(states + latent, state_size, rows, scratch_);
  kernel.expectation(logits, padded(bins), rows, reward_bins_.data(), bins, means_);
  for (int row = 0; row < rows; ++row) {
    float* memory = states + row * state_size + latent;
    float &so_far = memory[2 * size], &steps = memory[2 * size + 1];
    const float prefix = means_[row];
    reward[row] = prefix - so_far;
    so_far = prefix;
    if (++steps >= network_.prefix_horizon) std::fill_n(memory, 2 * size + 2, 0.0f);
  }
}

}  // namespace ctree
