#include "actions.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace ctree {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

// Shifts a Gumbel draw so that the largest of its siblings, `top`, equals its parent's.
double condition_on_maximum(double draw, double top, double parent) {
  if (draw >= top) return parent;
  const double gap = parent - draw + std::log1p(-std::exp(draw - top));
  return parent - std::max(gap, 0.0) - std::log1p(std::exp(-std::abs(gap)));
}

}  // namespace

void ActionLayout::add_slot(int slot_width, const std::vector<int>& factors) {
  const bool positive = std::all_of(factors.begin(), factors.end(), [](int n) { return n > 0; });
  const int64_t total = std::accumulate(factors.begin(), factors.end(), int64_t{0});
  if (slot_width < 1 || !positive || (!factors.empty() && total != slot_width))
    throw std::invalid_argument("a slot needs a positive width, the sum of its factors' sizes");
  if (slot_width > (1 << 20) - width)
    throw std::invalid_argument("a joint action may have at most 1,048,576 encoded entries");
  slots.push_back({width, slot_width, factors});
  width += slot_width;
  max_slot_width = std::max(max_slot_width, slot_width);
  max_dimensions = std::max(max_dimensions, slots.back().dimensions());
  max_factors = std::max(max_factors, static_cast<int>(factors.size()));
}

void masked_log_softmax(const float* logits, const uint8_t* allowed, int size, double weight,
                        double* out) {
  double top = kMinusInfinity, total = 0;
  for (int i = 0; i < size; ++i) {
    out[i] = allowed[i] ? weight * logits[i] : kMinusInfinity;
    top = std::max(top, out[i]);
  }
  if (top == kMinusInfinity) return;
  for (int i = 0; i < size; ++i)
    if (allowed[i]) total += std::exp(out[i] - top);
  const double shift = top + std::log(total);
  for (int i = 0; i < size; ++i) out[i] -= shift;
}

void softmax(double* values, int size) {
  double top = kMinusInfinity, total = 0;
  for (int i = 0; i < size; ++i) top = std::max(top, values[i]);
  for (int i = 0; i < size; ++i) total += values[i] = std::exp(values[i] - top);
  for (int i = 0; i < size; ++i) values[i] /= total;
}

int draw_index(const double* weights, int size, Random& random) {
  double left = random.uniform() * std::accumulate(weights, weights + size, 0.0);
  int last = 0;
  for (int i = 0; i < size; ++i) {
    if (weights[i] <= 0) continue;
    last = i;
    if ((left -= weights[i]) < 0) break;
  }
  return last;
}

int DistinctSampler::draw(const Slot& slot, const double* log_probs, int limit,
                          Random* random) {
  factor_count_ = slot.factors.size();
  categories_.resize(limit * factor_count_);
  previous_categories_.resize(limit * factor_count_);
  beam_.assign(1, Choice{0, 0, 0, 0});
  for (size_t factor = 0; factor < factor_count_; ++factor) {
    grown_.clear();
    for (size_t parent = 0; parent < beam_.size(); ++parent) {
      const size_t first = grown_.size();
      double top = kMinusInfinity;
      for (int category = 0; category < slot.factors[factor]; ++category) {
        if (log_probs[category] == kMinusInfinity) continue;
        const double total = beam_[parent].log_prob + log_probs[category];
        const double perturbed = random ? total + random->gumbel() : total;
        grown_.push_back({total, perturbed, static_cast<int>(parent), category});
        top = std::max(top, perturbed);
      }
      if (!random || factor == 0) continue;
      for (size_t i = first; i < grown_.size(); ++i)
        grown_[i].perturbed =
            condition_on_maximum(grown_[i].perturbed, top, beam_[parent].perturbed);
    }
    const size_t kept = std::min<size_t>(limit, grown_.size());
    std::partial_sort(grown_.begin(), grown_.begin() + kept, grown_.end(),
                      [](const Choice& a, const Choice& b) {
                        if (a.perturbed != b.perturbed) return a.perturbed > b.perturbed;
                        return a.parent != b.parent ? a.parent < b.parent : a.category < b.category;
                      });
    beam_.assign(grown_.begin(), grown_.begin() + kept);
    categories_.swap(previous_categories_);
    for (size_t i = 0; i < kept; ++i) {
      std::copy_n(&previous_categories_[beam_[i].parent * factor_count_], factor,
                  &categories_[i * factor_count_]);
      categories_[i * factor_count_ + factor] = beam_[i].category;
    }
    log_probs += slot.factors[factor];
  }
  return static_cast<int>(beam_.size());
}

}  // namespace ctree
