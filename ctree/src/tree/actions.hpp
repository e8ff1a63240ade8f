// How a joint action is laid out, and how actions are drawn from a policy.
//
// A joint action has one slot per agent. Encoded, a continuous slot holds its squashed values and a
// discrete slot one one-hot vector per factor. A policy over it is `width` locations (means before
// the squash, or logits) followed by `width` stds, which discrete slots ignore.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "random.hpp"

namespace ctree {

// Raw actions are clamped to this, and the squash maps it to exactly 1, so both ends are reachable.
constexpr double kRawActionLimit = 2.5;

struct Slot {
  int offset = 0;
  int width = 0;
  std::vector<int> factors;  // categories of each discrete factor; empty when continuous

  bool continuous() const { return factors.empty(); }
  int dimensions() const { return continuous() ? width : static_cast<int>(factors.size()); }
};

struct ActionLayout {
  std::vector<Slot> slots;
  int width = 0;           // of the encoded joint action
  int max_slot_width = 0;  // of one encoded slot
  int max_dimensions = 0;  // of one slot as numbers or category indices
  int max_factors = 0;

  void add_slot(int slot_width, const std::vector<int>& factors);
};

// Lambert's fraction for tanh, which is within 2e-7 of it up to the limit.
constexpr double near_tanh(double x) {
  const double y = x * x;
  return x * (135135 + y * (17325 + y * (378 + y))) / (135135 + y * (62370 + y * (3150 + y * 28)));
}

inline double squash(double raw) {
  return std::clamp(near_tanh(raw) * (1 / near_tanh(kRawActionLimit)), -1.0, 1.0);
}

// A draw around `mean`, before the squash. A `spread` of 0 gives the mean and draws nothing.
inline double draw_raw(double mean, double std, double spread, Random& random) {
  const double raw = spread > 0 ? mean + spread * std * random.normal() : mean;
  return std::clamp(raw, -kRawActionLimit, kRawActionLimit);
}

// Log-probabilities of softmax(weight * logits) over the allowed entries; -inf elsewhere.
void masked_log_softmax(const float* logits, const uint8_t* allowed, int size, double weight,
                        double* out);

// Replaces logits by their probabilities.
void softmax(double* values, int size);

// Index drawn in proportion to `weights`, of which at least one is positive.
int draw_index(const double* weights, int size, Random& random);

// Draws distinct actions of a discrete slot without replacement, by stochastic beam search over its
// factors (Kool et al. 2019). With one factor this is the Gumbel top-k trick.
class DistinctSampler {
 public:
  struct Choice {
    double log_prob;
    double perturbed;  // log-probability plus Gumbel noise; the order of the draw
    int parent;        // position in the previous factor's beam
    int category;
  };

  // Returns how many were found, at most `limit`. Without `random`, takes the most probable ones.
  int draw(const Slot& slot, const double* log_probs, int limit, Random* random);

  const Choice& choice(int index) const { return beam_[index]; }
  const int* categories(int index) const { return &categories_[index * factor_count_]; }

 private:
  std::vector<Choice> beam_, grown_;
  std::vector<int> categories_, previous_categories_;
  size_t factor_count_ = 0;
};

}  // namespace ctree
