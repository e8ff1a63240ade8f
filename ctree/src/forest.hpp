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

#include <cstddef>
#include <cstdint>
#include <vector>

#include "actions.hpp"

namespace ctree {

struct Settings {
  bool halving = true;  // sequential halving at the root; otherwise pUCT
  int candidates = 8;
  int simulations = 16;
  double temperature = 0;      // of the final choice; 0 is greedy
  double min_value_range = 0;  // least denominator of the min-max normalisation
  // pUCT
  double pb_c_init = 1.25;
  double pb_c_base = 19652;
  double noise_weight = 0;
  double noise_alpha = 0.3;
  // Halving
  double sharpness = 5;     // logits that separate the best candidate from the worst
  double prior_weight = 1;  // multiplies a discrete root's logits
  double spread = 1;        // deviations of the first half of continuous candidates
  double wide_spread = 2;   // and of the second half
  double jitter = 0;        // and of actions that would otherwise be the mean
};

struct Roots {
  int count;
  const float* policy;     // [count, 2, width]
  const float* value;      // [count]
  const int32_t* slot;     // [count] the slot that the root's agent decides
  const uint8_t* present;  // [count, width] entries that are not padding, at every depth
  const uint8_t* legal;    // [count, width] entries of its own slot allowed at the root
  const uint64_t* seed;    // [count]
};

struct Results {
  float* action;  // [count, max_dimensions] squashed values or category indices
  float* target;  // [count, 2, max_slot_width] improved policy: mean and variance, or probabilities
  float* value;   // [count]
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
  double reward, discount, value_sum;
  double q;  // reward + discount * mean value, as its parent sees it
  double weight;  // of q in the root's value: the product of the discounts above the node
  double estimate;  // the model's own value, the first term of value_sum
};

class Forest {
 public:
  Forest(const ActionLayout& layout, const Settings& settings, int capacity);

  void reset(const Roots& roots);
  // Picks the next leaves of every unfinished tree; returns their number, 0 at the end.
  int next_wave();
  int choose_parents();
  bool lacks_policy(int parent) const { return nodes_[parent].edge_count == 0; }
  void set_policy(int id, const float* policy);  // [2, width]
  void draw_actions();
  // reward, discount, value: [leaves]. policy: [leaves, 2, width], or null.
  void backup(const float* reward, const float* discount, const float* value, const float* policy);
  void summarise(const Results& results);

  const std::vector<int32_t>& leaves() const { return leaves_; }
  const std::vector<int32_t>& parents() const { return parents_; }
  const float* actions() const { return actions_.data(); }  // [leaves, width]

  const Node& node(int id) const { return nodes_[id]; }
  int size(int root) const { return trees_[root].size; }
  int root_count() const { return root_count_; }
  int nodes_per_tree() const { return nodes_per_tree_; }
  int max_wave() const { return capacity_ * (settings_.halving ? settings_.candidates : 1); }
  const ActionLayout& layout() const { return layout_; }
  const Settings& settings() const { return settings_; }

 private:
  struct Edge {
    int32_t child;
    double prior;
  };
  // What halving keeps about one edge of the root.
  struct Candidate {
    double log_prior, noise, q, score;
  };
  struct Tree {
    uint64_t seed;
    const Slot* slot;
    int size;
    double low, high;  // of every q so far
    int alive;         // halving: candidates still in the race
    int waves_left;    // halving: before the next cut
  };

  // forest.cpp: growing the trees.
  void descend(int root, int edge);
  // candidates.cpp: the actions on the edges.
  void draw_edges(int root, int id);
  void draw_discrete_edges(int root, int id);
  void add_root_noise(int root, Random& random);
  void own_raw_action(int root, int id, int edge, double* raw) const;
  void encode_action(int root, int id, int edge, float* encoded);
  void root_log_probabilities(int root, double* out) const;
  // selection.cpp: the two rules.
  int select_puct(int root, int id) const;
  int select_improved(int root, int id);
  int waves_in_phase(int root) const;
  void finish_halving_wave(int root);
  // summary.cpp: from a finished tree to an action and a target.
  int weigh_by_visits(int root, double* weights);
  int weigh_by_values(int root, double* weights);
  void write_continuous(int root, int chosen, const double* weights, float* action, float* target);
  void write_discrete(int root, int chosen, const double* weights, float* action, float* target);

  double normalise(double value, double low, double high) const;
  size_t first_edge(int id) const { return static_cast<size_t>(id) * settings_.candidates; }
  int root_id(int root) const { return root * nodes_per_tree_; }
  const float* policy_of(int id) const { return &policies_[size_t{2} * id * layout_.width]; }
  const uint8_t* present_of(int root) const { return &present_[size_t{1} * root * layout_.width]; }
  int32_t* categories_of(int id, int edge) {
    return &categories_[(first_edge(id) + edge) * layout_.max_factors];
  }
  Candidate* candidates_of(int root) { return &candidates_[first_edge(root)]; }
  int32_t* ranking_of(int root) { return &ranking_[first_edge(root)]; }

  // What a node's random stream is for; edge k draws from kFirstEdge + k.
  enum Purpose : uint64_t { kEdges, kTeammates, kChoice, kFirstEdge };

  ActionLayout layout_;
  Settings settings_;
  int capacity_, nodes_per_tree_, root_count_ = 0;

  std::vector<Tree> trees_;              // [capacity]
  std::vector<uint8_t> present_, legal_; // [capacity, width]
  std::vector<Candidate> candidates_;    // [capacity, candidates]
  std::vector<int32_t> ranking_;         // [capacity, candidates] root edges, survivors first
  std::vector<Node> nodes_;              // [nodes]
  std::vector<float> policies_;          // [nodes, 2, width]
  std::vector<Edge> edges_;              // [nodes, candidates]
  std::vector<int32_t> categories_;      // [nodes, candidates, max_factors]
  std::vector<double> exploration_;      // [simulations + 2] pUCT's factor by parent visits

  std::vector<int32_t> leaves_, parents_, leaf_edges_;  // [leaves]
  std::vector<float> actions_;
  DistinctSampler sampler_;
  std::vector<double> per_entry_, per_edge_, weights_;
  std::vector<int> order_;
};

}  // namespace ctree
