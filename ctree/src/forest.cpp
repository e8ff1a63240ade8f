#include "forest.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace ctree {
namespace {

constexpr double kMaxBytes = 16e9;

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

void require_finite(const float* values, size_t count, const char* name) {
  bool finite = true;
  for (size_t i = 0; i < count; ++i) finite &= std::abs(values[i]) <= 3.4e38f;
  if (!finite) throw std::invalid_argument(std::string(name) + " holds a NaN or an infinity");
}

void check(const Settings& settings) {
  require(settings.candidates >= 1 && settings.candidates <= 4096,
          "candidates must be from 1 to 4,096");
  require(settings.simulations >= 0 && settings.simulations <= 100000,
          "simulations must be from 0 to 100,000");
  for (double value : {settings.temperature, settings.min_value_range, settings.pb_c_init,
                       settings.pb_c_base, settings.noise_weight, settings.noise_alpha,
                       settings.sharpness, settings.prior_weight, settings.spread,
                       settings.wide_spread, settings.jitter})
    require(std::isfinite(value) && value >= 0, "search settings must be finite and not negative");
  require(settings.pb_c_base > 0 && settings.noise_alpha > 0 && settings.noise_weight <= 1,
          "pb_c_base and noise_alpha must be positive, and noise_weight at most 1");
}

}  // namespace

Forest::Forest(const ActionLayout& layout, const Settings& settings, int capacity)
    : layout_(layout), settings_(settings), capacity_(capacity) {
  check(settings);
  require(!layout.slots.empty(), "the action layout has no slot");
  require(capacity >= 1, "capacity must be at least 1");
  nodes_per_tree_ = settings.simulations + 1;
  const size_t roots = capacity, width = layout.width, edges = settings.candidates;
  const size_t nodes = roots * nodes_per_tree_;
  const double per_node = sizeof(Node) + 8.0 * width + edges * (16.0 + 4 * layout.max_factors);
  require(nodes * per_node + roots * edges * (48.0 + 4 * width) <= kMaxBytes,
          "the trees would take over 16 GB: use fewer roots, simulations or candidates");
  trees_.resize(roots);
  present_.resize(roots * width);
  legal_.resize(roots * width);
  candidates_.resize(roots * edges);
  ranking_.resize(roots * edges);
  nodes_.resize(nodes);
  policies_.resize(nodes * 2 * width);
  edges_.resize(nodes * edges);
  categories_.resize(nodes * edges * layout.max_factors);
  leaves_.reserve(max_wave());
  parents_.reserve(max_wave());
  leaf_edges_.reserve(max_wave());
  actions_.resize(max_wave() * width);
  per_entry_.resize(width);
  per_edge_.resize(edges);
  weights_.resize(edges);
  order_.resize(edges);
  for (int visits = 0; visits <= nodes_per_tree_; ++visits)
    exploration_.push_back(
        std::sqrt(visits) *
        (settings.pb_c_init + std::log((visits + settings.pb_c_base + 1) / settings.pb_c_base)));
}

void Forest::reset(const Roots& roots) {
  root_count_ = 0;
  leaves_.clear();
  require(roots.count >= 0 && roots.count <= capacity_, "more roots than the forest's capacity");
  const size_t width = layout_.width;
  require_finite(roots.policy, roots.count * 2 * width, "the root policy");
  require_finite(roots.value, roots.count, "the root value");
  for (size_t i = 0; i < roots.count * width; ++i) {
    present_[i] = roots.present[i] != 0;
    legal_[i] = roots.present[i] && roots.legal[i];
  }
  for (int root = 0; root < roots.count; ++root) {
    require(roots.slot[root] >= 0 && roots.slot[root] < static_cast<int>(layout_.slots.size()),
            "a root's slot is not in the action layout");
    const int id = root_id(root);
    const double value = roots.value[root];
    Tree& tree = trees_[root];
    tree = {roots.seed[root], &layout_.slots[roots.slot[root]], 1, value, value, 0, 0};
    nodes_[id] = {-1, 1, 0, 0, 0, 1, value, value, 1, value};
    std::copy_n(roots.policy + root * 2 * width, 2 * width, &policies_[id * 2 * width]);
    draw_edges(root, id);
    require(nodes_[id].edge_count > 0, "a root has no legal action");
    tree.alive = std::min(nodes_[id].edge_count, settings_.simulations);
    for (int edge = 0; edge < tree.alive; ++edge) ranking_of(root)[edge] = edge;
    if (settings_.halving && tree.alive) tree.waves_left = waves_in_phase(root);
  }
  root_count_ = roots.count;
}

int Forest::next_wave() {
  const int count = choose_parents();
  draw_actions();
  return count;
}

int Forest::choose_parents() {
  if (!leaves_.empty()) throw std::logic_error("the last wave has not been backed up");
  parents_.clear();
  leaf_edges_.clear();
  for (int root = 0; root < root_count_; ++root) {
    Tree& tree = trees_[root];
    const int budget = nodes_per_tree_ - tree.size;
    if (budget == 0) continue;
    if (settings_.halving) {
      // Survivors have disjoint subtrees, so one leaf of each can be evaluated at once.
      tree.alive = std::min(tree.alive, budget);
      for (int rank = 0; rank < tree.alive; ++rank) descend(root, ranking_of(root)[rank]);
    } else {
      descend(root, select_puct(root, root_id(root)));
    }
  }
  return static_cast<int>(leaves_.size());
}

void Forest::descend(int root, int edge) {
  int id = root_id(root);
  while (edge < nodes_[id].opened) {
    id = edges_[first_edge(id) + edge].child;
    edge = settings_.halving ? select_improved(root, id) : select_puct(root, id);
  }
  const int child = root_id(root) + trees_[root].size++;
  nodes_[child] = {id, 0, 0, 0, 0, 0, 0, 0, nodes_[id].weight * nodes_[id].discount, 0};
  leaves_.push_back(child);
  parents_.push_back(id);
  leaf_edges_.push_back(nodes_[id].opened++);
}

void Forest::set_policy(int id, const float* policy) {
  const size_t size = 2 * layout_.width;
  require_finite(policy, size, "the predicted policy");
  std::copy_n(policy, size, &policies_[id * size]);
}

void Forest::draw_actions() {
  for (size_t i = 0; i < leaves_.size(); ++i) {
    const int parent = parents_[i], root = parent / nodes_per_tree_;
    if (lacks_policy(parent)) draw_edges(root, parent);
    edges_[first_edge(parent) + leaf_edges_[i]].child = leaves_[i];
    encode_action(root, parent, leaf_edges_[i], &actions_[i * layout_.width]);
  }
}

void Forest::backup(const float* reward, const float* discount, const float* value,
                    const float* policy) {
  const size_t count = leaves_.size(), policy_size = 2 * layout_.width;
  require_finite(reward, count, "the predicted reward");
  require_finite(discount, count, "the predicted discount");
  require_finite(value, count, "the predicted value");
  for (size_t i = 0; policy && i < count; ++i) set_policy(leaves_[i], policy + i * policy_size);
  for (size_t i = 0; i < count; ++i) {
    const int leaf = leaves_[i], root = leaf / nodes_per_tree_;
    Tree& tree = trees_[root];
    nodes_[leaf].reward = reward[i];
    nodes_[leaf].discount = discount[i];
    double outcome = nodes_[leaf].estimate = value[i];
    for (int id = leaf; id >= 0; id = nodes_[id].parent) {
      Node& node = nodes_[id];
      node.value_sum += outcome;
      node.q = node.reward + node.discount * node.value_sum / ++node.visits;
      outcome = node.reward + node.discount * outcome;
      if (node.weight < kLeastWeight) continue;
      tree.low = std::min(tree.low, node.q);
      tree.high = std::max(tree.high, node.q);
    }
    const bool tree_done = i + 1 == count || leaves_[i + 1] >= root_id(root + 1);
    if (settings_.halving && tree_done) finish_halving_wave(root);
  }
  leaves_.clear();
}

}  // namespace ctree
