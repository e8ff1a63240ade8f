#include "kernels.hpp"

#if defined(__x86_64__)

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx2,fma")
#endif

namespace ctree {
namespace avx512 {

constexpr const char* kName = "avx512";
constexpr int kLanes = 16, kTileRows = 6, kTilePanels = 4;  // 24 of the 32 registers

#include "kernels_body.hpp"

}  // namespace avx512
}  // namespace ctree

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const ctree::Kernels& ctree::avx512_kernels() { return avx512::kTable; }

#endif
