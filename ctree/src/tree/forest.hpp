// A batch of search trees in flat arrays. The caller owns the model and its states:
//
//   forest.reset(roots);
//   while (int count = forest.next_wave()) { evaluate the leaves; forest.backup(...); }
//   forest.summarise(results);
//
// Most leaves never get a child, and nothing reads their policy. To spare it, pass none to `backup`,
// and in place of `next_wave` call `choose_parents`, `set_policy` for those that lack one, and
// `draw_actions`.
//
// A node is named by root * (simulations + 1) + its place in the order of expansion.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "actions.hpp"
#include "settings.hpp"

namespace ctree {

struct Roots {
  int count;
  const float* policy;     // [count, 2, width]
  const float* value;      // [count, seats]
  const int32_t* slot;     // [count] the slot that the root's agent decides
  const int32_t* mover;    // [count] its seat, among those that take turns
  const uint8_t* present;  // [count, width] entries that are not padding, at every depth
  const uint8_t* legal;    // [count, width] entries of its own slot allowed at the root
  const uint64_t* seed;    // [count]
};

struct Results {
  float* action;  // [count, max_dimensions] squashed values or category indices
  float* target;  // [count, 2, max_slot_width] improved policy: mean and variance, or probabilities
  float* value;   // [count, seats]
  float* gain;    // [count] value of the chosen action less that of the policy's own choice
};

// Past an ending the model has learnt nothing, so values that count for less than this at the root
// must not stretch the range that all the others are normalised by.
constexpr double kLeastWeight = 0.1;

struct Node {
  int32_t parent;
  int32_t visits;
  int32_t edge_count;  // 0 until the node's candidates are drawn
  int32_t opened;      // its first `opened` edges have children
  int32_t mover;       // the seat that chooses among them
  double discount;
  double weight;     // of q in the root's value: the product of the discounts above the node
  double q;          // reward + discount * value, for its parent's mover
  double estimate;   // the model's own value, for its own mover
  double value_sum;  // of that mover's returns, the estimate among them
};

// What a node is worth to one seat.
struct Worth {
  double reward, sum, value;
};

struct Edge {
  int32_t child;
  double prior;
};

// Maps values from [low, high] to [0, 1].
struct Normaliser {
  Normaliser(double low, double high, double least_range)
      : low(low), high(high), range(std::max({high - low, least_range, 1e-12})), scale(1 / range) {}
  double operator()(double value) const { return (std::min(std::max(value, low), high) - low) * scale; }
  double low, high, range, scale;
};

class Rule;

class Forest {
 public:
  Forest(const ActionLayout& layout, const Settings& settings, int capacity);
  ~Forest();

  // For the caller.
  void reset(const Roots& roots);
  // Picks the next leaves of every unfinished tree; returns their number, 0 at the end.
  int next_wave();
  int choose_parents();
  bool lacks_policy(int parent) const { return nodes_[parent].edge_count == 0; }
  void set_policy(int id, const float* policy);  // [2, width]
  void draw_actions();
  // reward, value: [leaves, seats]. discount, mover: [leaves]. policy: [leaves, 2, width], or null.
  void backup(const float* reward, const float* discount, const float* value, const int32_t* mover,
              const float* policy);
  void summarise(const Results& results);
  // A finished tree, a row of kColumns + max_dimensions for each node: its parent, visits, mean
  // return, q, prior, whether it is the root's choice, its mover, and the action that leads to it.
  static constexpr int kColumns = 7;
  std::vector<double> describe(int root);

  const std::vector<int32_t>& leaves() const { return leaves_; }
  const std::vector<int32_t>& parents() const { return parents_; }
  const float* actions() const { return actions_.data(); }  // [leaves, width]
  int root_count() const { return root_count_; }
  int max_wave() const;
  bool reads_root_value() const;

  // For a rule. forest.cpp: the trees.
  int root_id(int root) const { return root * nodes_per_tree; }
  const Node& node(int id) const { return nodes_[id]; }
  const Edge* edges(int id) const { return &edges_[first_edge(id)]; }
  const Node& child(int id, int edge) const { return nodes_[edges(id)[edge].child]; }
  const Slot& slot(int root) const { return *trees_[root].slot; }
  // Of the values that this node's mover has met in the tree.
  Normaliser normaliser(int root, int id) const {
    const Range& range = ranges_[static_cast<size_t>(root) * seats + nodes_[id].mover];
    return {range.low, range.high, min_value_range};
  }
  // What a node's random stream is for; edge k draws from kFirstEdge + k.
  enum Purpose : uint64_t { kEdges, kTeammates, kChoice, kFirstEdge };
  Random random(int root, int id, uint64_t purpose) const {
    return Random(trees_[root].seed, id - root_id(root), purpose);
  }
  // From this edge of the root, follows the rule's `select` to a new leaf.
  void descend(int root, int edge);

  // edges.cpp: the actions on the edges.
  // The policy's log-probabilities [slot width], with its logits times `weight`.
  void log_prior(int root, int id, double weight, double* out) const;
  // Up to `limit` distinct actions, the likeliest unless `random`. Returns their number.
  int sample_candidates(int root, int id, int limit, double weight, Random* random, double* priors);
  const DistinctSampler::Choice& sampled(int index) const { return sampler_.choice(index); }
  void add_edge(int root, int id, int sample, double prior);
  void write_action(int root, int id, int edge, float* action);
  // The root's open edges under `weights`: a mean and variance, or each factor's marginals. Given a
  // `log_prior`, the categories that the edges hold share out only the mass that it gave them.
  void write_target(int root, const double* weights, const double* log_prior, float* target);
  double value_under_prior(int root) const;

  const ActionLayout layout;
  const Settings settings;
  const int capacity, candidates, simulations, nodes_per_tree, seats;
  const double temperature, min_value_range, jitter, optimism;

 private:
  struct Tree {
    uint64_t seed;
    const Slot* slot;
    int size, chosen;
  };
  struct Range {
    double low, high;  // of every q so far
  };

  void raw_action(int root, int id, int edge, double* raw) const;
  // movers.cpp: the joint action that the dynamics gets, and what each seat makes of the outcome.
  void encode_action(int root, int id, int edge, float* encoded);
  void carry_up(int root, int leaf, const float* value);
  void write_values(int root, double own, float* values) const;
  Worth* worth(int id) { return &worths_[static_cast<size_t>(id) * seats]; }
  const Worth* worth(int id) const { return &worths_[static_cast<size_t>(id) * seats]; }

  size_t first_edge(int id) const { return static_cast<size_t>(id) * candidates; }
  const float* policy_of(int id) const { return &policies_[size_t{2} * id * layout.width]; }
  const uint8_t* present_of(int root) const { return &present_[size_t{1} * root * layout.width]; }
  int32_t* categories_of(int id, int edge) {
    return &categories_[(first_edge(id) + edge) * layout.max_factors];
  }

  std::unique_ptr<Rule> rule_;
  int root_count_ = 0;
  std::vector<Tree> trees_;               // [capacity]
  std::vector<uint8_t> present_, legal_;  // [capacity, width]
  std::vector<Range> ranges_;             // [capacity, seats]
  std::vector<Node> nodes_;               // [nodes]
  std::vector<Worth> worths_;             // [nodes, seats]
  std::vector<float> policies_;           // [nodes, 2, width]
  std::vector<Edge> edges_;               // [nodes, candidates]
  std::vector<int32_t> categories_;       // [nodes, candidates, max_factors]

  std::vector<int32_t> leaves_, parents_, leaf_edges_;  // [leaves]
  std::vector<float> actions_;
  DistinctSampler sampler_;
  std::vector<double> per_entry_, per_edge_, per_seat_;
  const double* root_weights_ = nullptr;  // of the target that was written last
};

}  // namespace ctree
