// Counter-based random numbers. A stream is named by (seed, node, purpose), so a draw depends
// neither on the batch nor on the order in which nodes are visited.
#pragma once

#include <cmath>
#include <cstdint>

namespace ctree {

class Random {
 public:
  Random(uint64_t seed, uint64_t node, uint64_t purpose)
      : state_(mix(mix(seed) + (node << 32) + purpose)) {}

  // In (0, 1), ends excluded.
  double uniform() {
    state_ += 0x9e3779b97f4a7c15ULL;
    return (static_cast<double>(mix(state_) >> 12) + 0.5) * 0x1p-52;
  }

  // Marsaglia's polar method, which yields two values at a time.
  double normal() {
    if (has_spare_) {
      has_spare_ = false;
      return spare_;
    }
    double x, y, radius;
    do {
      x = 2 * uniform() - 1;
      y = 2 * uniform() - 1;
      radius = x * x + y * y;
    } while (radius >= 1);
    const double factor = std::sqrt(-2 * std::log(radius) / radius);
    spare_ = y * factor;
    has_spare_ = true;
    return x * factor;
  }

  double gumbel() { return -std::log(-std::log(uniform())); }

  // Logarithm of a Gamma(shape, 1) draw (Marsaglia and Tsang); small shapes would underflow.
  double log_gamma(double shape) {
    const double boost = std::log(uniform()) / shape;
    const double d = shape + 1 - 1.0 / 3, c = 1 / std::sqrt(9 * d);
    for (;;) {
      const double x = normal(), root = 1 + c * x, v = root * root * root;
      if (v > 0 && std::log(uniform()) < 0.5 * x * x + d - d * v + d * std::log(v))
        return std::log(d * v) + boost;
    }
  }

 private:
  // The SplitMix64 finaliser.
  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
  }

  uint64_t state_;
  double spare_ = 0;
  bool has_spare_ = false;
};

}  // namespace ctree
