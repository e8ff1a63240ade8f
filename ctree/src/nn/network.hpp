// The built-in model's recurrent inference.
// It mirrors algorithms/efficientzero/model.py, and the tests hold the two together.
#pragma once

#include <vector>

#include "../tree/actions.hpp"
#include "mlp.hpp"

namespace ctree {

// A policy's mean is softly bounded to this, before the squash.
constexpr float kMeanLimit = 3;
// Past a mean of 1, the greatest std grows at this slope: the squash flattens there, and would
// otherwise leave an action with no noise.
constexpr float kWidening = 0.8f;

struct Network {
  // (latent, action) -> (latent change, continuation logit, reward logits unless `lstm` is set,
  // and the next mover's logits if there are several seats)
  const Mlp* dynamics = nullptr;
  const Mlp* value = nullptr;   // latent -> logits, seat by seat
  const Mlp* twin = nullptr;    // if set, a second such network, and the lower value counts
  const Mlp* policy = nullptr;  // latent -> (locations, std logits if any slot is continuous)
  const Mlp* lstm = nullptr;    // (latent, hidden) -> input, forget, cell and output gates
  const Mlp* prefix = nullptr;  // hidden -> value-prefix logits
  std::vector<float> value_bins, reward_bins;
  float discount = 1, min_std = 0, max_std = 1;
  int prefix_horizon = 1, seats = 1;

  int latent_size() const { return value->inputs(); }
  int memory_size() const { return lstm ? prefix->inputs() : 0; }
  // The latent, then with a value prefix: hidden, cell, the prefix so far, steps since its reset.
  int state_size() const { return latent_size() + (lstm ? 2 * memory_size() + 2 : 0); }
  void check(const ActionLayout& layout) const;
};

// One thread's use of a network. Calls take any number of rows.
class Inference {
 public:
  Inference(const Network& network, const ActionLayout& layout);

  // value: [rows, seats] or null; policy: [rows, 2, width] or null.
  void predict(const float* states, ptrdiff_t step, int rows, float* value, float* policy);
  // Advances `states` [rows, state_size] in place by `actions` [rows, width].
  void advance(float* states, const float* actions, int rows, float* reward, float* discount,
               int32_t* mover);

 private:
  void advance_prefix(float* states, int rows, float* reward);
  void decode_policy(float* outputs, int rows, float* policy);

  const Network& network_;
  const ActionLayout& layout_;
  Mlp::Scratch scratch_;
  float means_[kBlockRows] = {};
  Floats value_bins_, reward_bins_, inputs_, row_;
};

}  // namespace ctree
