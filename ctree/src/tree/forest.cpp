#include "forest.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "rule.hpp"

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

}  // namespace

Forest::Forest(const ActionLayout& layout, const Settings& settings, int capacity)
    : layout(layout),
      settings(settings),
      capacity(capacity),
      candidates(settings["candidates"]),
      simulations(settings["simulations"]),
      nodes_per_tree(simulations + 1),
      seats(settings["seats"]),
      temperature(settings["temperature"]),
      min_value_range(settings["min_value_range"]),
      jitter(settings["jitter"]),
      optimism(settings["optimism"]) {
  require(!layout.slots.empty(), "the action layout has no slot");
  require(capacity >= 1, "capacity must be at least 1");
  const size_t roots = capacity, width = layout.width, edges = candidates;
  const size_t nodes = roots * nodes_per_tree;
  const double per_node = sizeof(Node) + sizeof(Worth) * seats + 8.0 * width +
                          edges * (16.0 + 4 * layout.max_factors);
  require(nodes * per_node + roots * edges * (48.0 + 4 * width) <= kMaxBytes,
          "the trees would take over 16 GB: use fewer roots, simulations or candidates");
  rule_ = find_rule(settings.rule()).make(*this);
  trees_.resize(roots);
  present_.resize(roots * width);
  legal_.resize(roots * width);
  ranges_.resize(roots * seats);
  nodes_.resize(nodes);
  worths_.resize(nodes * seats);
  per_seat_.resize(seats);
  policies_.resize(nodes * 2 * width);
  edges_.resize(nodes * edges);
  categories_.resize(nodes * edges * layout.max_factors);
  actions_.resize(max_wave() * width);
  per_entry_.resize(width);
  per_edge_.resize(edges);
}

Forest::~Forest() = default;

int Forest::max_wave() const { return capacity * rule_->widest_wave(); }
bool Forest::reads_root_value() const { return rule_->reads_root_value(); }

void Forest::reset(const Roots& roots) {
  root_count_ = 0;
  leaves_.clear();
  require(roots.count >= 0 && roots.count <= capacity, "more roots than the forest's capacity");
  const size_t width = layout.width;
  require_finite(roots.policy, roots.count * 2 * width, "the root policy");
  require_finite(roots.value, static_cast<size_t>(roots.count) * seats, "the root value");
  for (size_t i = 0; i < roots.count * width; ++i) {
    present_[i] = roots.present[i] != 0;
    legal_[i] = roots.present[i] && roots.legal[i];
  }
  for (int root = 0; root < roots.count; ++root) {
    require(roots.slot[root] >= 0 && roots.slot[root] < static_cast<int>(layout.slots.size()),
            "a root's slot is not in the action layout");
    const int id = root_id(root);
    const int mover = roots.mover[root];
    require(mover >= 0 && mover < seats, "a root's mover is not one of the seats");
    const size_t first = static_cast<size_t>(root) * seats;
    const float* value = roots.value + first;
    trees_[root] = {roots.seed[root], &layout.slots[roots.slot[root]], 1, 0};
    nodes_[id] = {-1, 1, 0, 0, mover, 1, 1, value[mover], value[mover], value[mover]};
    for (int seat = 0; seat < seats; ++seat) {
      worth(id)[seat] = {0, value[seat], value[seat]};
      ranges_[first + seat] = {value[seat], value[seat]};
    }
    std::copy_n(roots.policy + root * 2 * width, 2 * width, &policies_[id * 2 * width]);
    rule_->draw_edges(root, id);
    require(nodes_[id].edge_count > 0, "a root has no legal action");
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
  for (int root = 0; root < root_count_; ++root)
    if (const int budget = nodes_per_tree - trees_[root].size) rule_->start_wave(root, budget);
  return static_cast<int>(leaves_.size());
}

void Forest::descend(int root, int edge) {
  int id = root_id(root);
  while (edge < nodes_[id].opened) {
    id = edges_[first_edge(id) + edge].child;
    edge = rule_->select(root, id);
  }
  const int child = root_id(root) + trees_[root].size++;
  nodes_[child] = {id, 0, 0, 0, 0, 0, nodes_[id].weight * nodes_[id].discount, 0, 0, 0};
  leaves_.push_back(child);
  parents_.push_back(id);
  leaf_edges_.push_back(nodes_[id].opened++);
}

void Forest::set_policy(int id, const float* policy) {
  const size_t size = 2 * layout.width;
  require_finite(policy, size, "the predicted policy");
  std::copy_n(policy, size, &policies_[id * size]);
}

void Forest::draw_actions() {
  for (size_t i = 0; i < leaves_.size(); ++i) {
    const int parent = parents_[i], root = parent / nodes_per_tree;
    if (lacks_policy(parent)) rule_->draw_edges(root, parent);
    edges_[first_edge(parent) + leaf_edges_[i]].child = leaves_[i];
    encode_action(root, parent, leaf_edges_[i], &actions_[i * layout.width]);
  }
}

void Forest::backup(const float* reward, const float* discount, const float* value,
                    const int32_t* mover, const float* policy) {
  const size_t count = leaves_.size(), policy_size = 2 * layout.width;
  require_finite(reward, count * seats, "the predicted reward");
  require_finite(discount, count, "the predicted discount");
  require_finite(value, count * seats, "the predicted value");
  for (size_t i = 0; policy && i < count; ++i) set_policy(leaves_[i], policy + i * policy_size);
  for (size_t i = 0; i < count; ++i) {
    const int leaf = leaves_[i], root = leaf / nodes_per_tree;
    require(mover[i] >= 0 && mover[i] < seats, "a predicted mover is not one of the seats");
    nodes_[leaf].mover = mover[i];
    nodes_[leaf].discount = discount[i];
    nodes_[leaf].estimate = value[i * seats + mover[i]];
    for (int seat = 0; seat < seats; ++seat) worth(leaf)[seat] = {reward[i * seats + seat], 0, 0};
    carry_up(root, leaf, value + i * seats);
    const bool tree_done = i + 1 == count || leaves_[i + 1] >= root_id(root + 1);
    if (tree_done) rule_->finish_wave(root);
  }
  leaves_.clear();
}

void Forest::summarise(const Results& results) {
  const size_t dimensions = layout.max_dimensions, target_size = 2 * layout.max_slot_width;
  std::fill_n(results.action, root_count_ * dimensions, 0.0f);
  std::fill_n(results.target, root_count_ * target_size, 0.0f);
  for (int root = 0; root < root_count_; ++root) {
    if (!leaves_.empty() || trees_[root].size < nodes_per_tree)
      throw std::logic_error("the search has not finished");
    const Rule::Outcome outcome = rule_->conclude(root, results.action + root * dimensions,
                                                  results.target + root * target_size);
    trees_[root].chosen = outcome.edge;
    write_values(root, outcome.value, results.value + static_cast<size_t>(root) * seats);
    results.gain[root] = static_cast<float>(outcome.gain);
  }
}

std::vector<double> Forest::describe(int root) {
  if (root < 0 || root >= root_count_) throw std::out_of_range("there is no such root");
  const int top = root_id(root);
  std::vector<double> rows;
  for (int id = top; id < top + trees_[root].size; ++id) {
    const Node& node = nodes_[id];
    std::vector<float> action(layout.max_dimensions);
    int edge = 0;
    while (id != top && edges(node.parent)[edge].child != id) ++edge;
    if (id != top) write_action(root, node.parent, edge, action.data());
    rows.insert(rows.end(), {std::max(node.parent - top, -1) + 0.0, node.visits + 0.0,
                             node.value_sum / node.visits,
                             node.parent == top ? rule_->root_q(root, edge) : node.q,
                             id == top ? 1 : edges(node.parent)[edge].prior,
                             node.parent == top && edge == trees_[root].chosen ? 1.0 : 0.0,
                             node.mover + 0.0});
    rows.insert(rows.end(), action.begin(), action.end());
  }
  return rows;
}

}  // namespace ctree
