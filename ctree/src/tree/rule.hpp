// A search rule owns its candidates, its waves, its choice of edge and its policy target.
// To add one, write a file beside halving.cpp and name its entry in rules.cpp. Its settings become
// options of the planner.
#pragma once

#include <memory>

#include "forest.hpp"

namespace ctree {

class Rule {
 public:
  struct Outcome {
    int edge;      // the root's chosen one
    double value;  // of the root, under the improved policy
    double gain;   // of the chosen edge over the policy's own choice
  };

  explicit Rule(Forest& forest) : forest(forest) {}
  virtual ~Rule() = default;

  // Leaves that one tree may ask for at once.
  virtual int widest_wave() const { return 1; }
  virtual bool reads_root_value() const { return true; }
  // Gives the node its edges, in the order in which they are to be opened.
  virtual void draw_edges(int root, int id) = 0;
  // Multiplies the policy's std for this edge's continuous action.
  virtual double spread(int /*edge*/) const { return 1; }
  // Calls `forest.descend` for each of the tree's next leaves, at most `budget` times.
  virtual void start_wave(int root, int /*budget*/) {
    forest.descend(root, select(root, forest.root_id(root)));
  }
  // The edge to follow from a node: an open one, or the next to open.
  virtual int select(int root, int id) = 0;
  virtual void finish_wave(int /*root*/) {}
  // Writes the action and the policy target, both zeroed beforehand.
  virtual Outcome conclude(int root, float* action, float* target) = 0;
  // The value by which it compares an open edge of the root with the others.
  virtual double root_q(int root, int edge) const { return forest.child(forest.root_id(root), edge).q; }

 protected:
  Forest& forest;
};

struct RuleEntry {
  std::string name;
  std::vector<Setting> settings;
  std::unique_ptr<Rule> (*make)(Forest&);
};

template <typename R>
std::unique_ptr<Rule> make_rule(Forest& forest) {
  return std::make_unique<R>(forest);
}

const std::vector<RuleEntry>& rules();
const RuleEntry& find_rule(const std::string& name);

}  // namespace ctree
