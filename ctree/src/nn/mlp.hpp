// A multi-layer perceptron: every layer but the last is linear, layer norm, SiLU.
// Its parameters are one flat array: for each layer, weights [inputs, outputs], then biases.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

#include "kernels.hpp"

namespace ctree {

// Starts arrays on a cache line, so that no vector load straddles two.
template <typename T>
struct CacheAligned {
  using value_type = T;
  CacheAligned() = default;
  template <typename U>
  CacheAligned(const CacheAligned<U>&) {}
  T* allocate(size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{64}));
  }
  void deallocate(T* pointer, size_t) { ::operator delete(pointer, std::align_val_t{64}); }
  bool operator==(const CacheAligned&) const { return true; }
  bool operator!=(const CacheAligned&) const { return false; }
};
using Floats = std::vector<float, CacheAligned<float>>;

// Rows taken through all layers together, few enough to stay in the cache.
constexpr int kBlockRows = 48;

class Mlp {
 public:
  // Working memory of one thread.
  struct Scratch {
    Floats even, odd, inverse_std;
  };

  explicit Mlp(const std::vector<int>& sizes);

  int inputs() const { return layers_.front().inputs; }
  int outputs() const { return layers_.back().outputs; }
  size_t parameter_count() const { return parameter_count_; }
  // Floats per row that `forward` records for `backward`.
  size_t tape_width() const { return tape_width_; }

  // Copies the parameters into the order in which the kernels read them.
  void load(const float* parameters);
  // At most kBlockRows rows, `step` apart. Returns [rows, padded(outputs)] inside the scratch.
  float* forward_block(const float* x, ptrdiff_t step, int rows, Scratch& scratch,
                       float* tape = nullptr) const;
  // x: [rows, inputs]; y: [rows, outputs]; tape: [rows * tape_width] or null.
  void forward(const float* x, int rows, float* y, float* tape) const;
  // Overwrites parameter_gradient, and x_gradient unless it is null.
  void backward(const float* parameters, const float* x, const float* tape, const float* y_gradient,
                int rows, float* parameter_gradient, float* x_gradient);

 private:
  struct Layer {
    int inputs, outputs;
    size_t offset;       // in the flat parameters
    size_t tape_offset;  // per row; a block's tape is: normalised, activated, inverse stds
    size_t delta_offset;
    Floats weights;      // [panels, inputs, kPanel]
    Floats bias;         // [padded(outputs)]
    Floats transposed;   // [panels, outputs, kPanel]
  };

  void reserve(Scratch& scratch) const;
  void propagate(const float* tape, const float* y_gradient, int rows, float* deltas,
                 float* x_gradient) const;
  void accumulate(size_t index, int first, const float* x, const float* tape, int rows,
                  float* parameter_gradient) const;

  std::vector<Layer> layers_;
  size_t parameter_count_ = 0, tape_width_ = 0, delta_width_ = 0;
  int widest_ = 0;
  Floats deltas_;
  Floats constants_;  // a one, then a row of zeros
};

}  // namespace ctree
