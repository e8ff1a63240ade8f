// The actions on a node's edges. A node draws them only when the search first passes through it, and
// a continuous edge only when it is opened, so most simulations draw a single action.
#include <algorithm>

#include "rule.hpp"

namespace ctree {

// Masks apply at the root; below it the policy, which learns them, stands in.
void Forest::log_prior(int root, int id, double weight, double* out) const {
  const Slot& own = slot(root);
  const uint8_t* allowed = id == root_id(root) ? &legal_[size_t{1} * root * layout.width] : present_of(root);
  int entry = own.offset;
  for (int size : own.factors) {
    masked_log_softmax(policy_of(id) + entry, allowed + entry, size, weight, out + entry - own.offset);
    entry += size;
  }
}

int Forest::sample_candidates(int root, int id, int limit, double weight, Random* random,
                              double* priors) {
  if (slot(root).continuous()) {
    // The actions come from the policy itself, so its density must not weigh them a second time.
    std::fill_n(priors, limit, 1.0 / limit);
    return limit;
  }
  log_prior(root, id, weight, per_entry_.data());
  const int count = sampler_.draw(slot(root), per_entry_.data(), limit, random);
  for (int i = 0; i < count; ++i) priors[i] = sampled(i).log_prob;
  softmax(priors, count);
  return count;
}

void Forest::add_edge(int root, int id, int sample, double prior) {
  const int edge = nodes_[id].edge_count++;
  edges_[first_edge(id) + edge] = {-1, prior};
  if (!slot(root).continuous())
    std::copy_n(sampler_.categories(sample), slot(root).factors.size(), categories_of(id, edge));
}

void Forest::raw_action(int root, int id, int edge, double* raw) const {
  const Slot& own = slot(root);
  const double spread = rule_->spread(edge);
  Random stream = random(root, id, kFirstEdge + edge);
  const float* mean = policy_of(id) + own.offset;
  const uint8_t* present = present_of(root) + own.offset;
  for (int i = 0; i < own.width; ++i)
    raw[i] = present[i] ? draw_raw(mean[i], mean[layout.width + i], spread, stream) : 0;
}

void Forest::write_action(int root, int id, int edge, float* action) {
  if (!slot(root).continuous()) {
    std::copy_n(categories_of(id, edge), slot(root).factors.size(), action);
    return;
  }
  raw_action(root, id, edge, per_entry_.data());
  for (int i = 0; i < slot(root).width; ++i) action[i] = static_cast<float>(squash(per_entry_[i]));
}

void Forest::write_target(int root, const double* weights, const double* log_prior, float* target) {
  const Slot& own = slot(root);
  const int id = root_id(root), count = nodes_[id].opened;
  double* values = per_entry_.data();
  root_weights_ = weights;
  if (own.continuous()) {
    // A Gaussian's log-likelihood of weighted samples depends only on their mean and variance.
    // Moments about the policy's mean keep small variances exact in single precision.
    const float* centre = policy_of(id) + own.offset;
    const uint8_t* present = present_of(root) + own.offset;
    float *mean = target, *variance = target + layout.max_slot_width;
    for (int edge = 0; edge < count; ++edge) {
      raw_action(root, id, edge, values);
      for (int i = 0; i < own.width; ++i) {
        const double step = values[i] - centre[i];
        mean[i] += static_cast<float>(weights[edge] * step);
        variance[i] += static_cast<float>(weights[edge] * step * step);
      }
    }
    for (int i = 0; i < own.width; ++i) {
      variance[i] = present[i] ? std::max(0.0f, variance[i] - mean[i] * mean[i]) : 0;
      mean[i] = present[i] ? mean[i] + centre[i] : 0;
    }
    return;
  }
  const auto each_entry = [&](int edge, auto visit) {
    int offset = 0;
    for (size_t factor = 0; factor < own.factors.size(); offset += own.factors[factor++])
      visit(offset + categories_of(id, edge)[factor]);
  };
  for (int edge = 0; edge < count; ++edge)
    each_entry(edge, [&](int entry) { target[entry] += static_cast<float>(weights[edge]); });
  if (!log_prior) return;
  // The candidates that hold a category speak for all joint actions that do: its prior grows by
  // their weight over their prior. A category that none holds keeps its share.
  std::fill_n(values, own.width, 0.0);
  for (int edge = 0; edge < count; ++edge) {
    double log_prob = 0;
    each_entry(edge, [&](int entry) { log_prob += log_prior[entry]; });
    const double prior = std::exp(std::max(log_prob, -600.0));
    each_entry(edge, [&](int entry) { values[entry] += prior; });
  }
  int start = 0;
  for (int size : own.factors) {
    const auto prior = [&](int i) { return std::exp(std::max(log_prior[i], -600.0)); };
    const auto grown = [&](int i) { return target[i] * (prior(i) / values[i]); };
    double tried = 0, total = 0;
    for (int i = start; i < start + size; ++i)
      if (values[i] > 0) tried += prior(i), total += grown(i);
    for (int i = start; i < start + size; ++i)
      target[i] = static_cast<float>(values[i] > 0 ? tried * grown(i) / total : prior(i));
    start += size;
  }
}

double Forest::value_under_prior(int root) const {
  double total = 0, mass = 0;
  for (int edge = 0; edge < nodes_[root_id(root)].opened; ++edge) {
    total += edges(root_id(root))[edge].prior * rule_->root_q(root, edge);
    mass += edges(root_id(root))[edge].prior;
  }
  return total / mass;
}

}  // namespace ctree
