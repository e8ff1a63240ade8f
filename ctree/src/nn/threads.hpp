// Helper threads for an update's large products.
#pragma once

#include <functional>

namespace ctree {

// How many threads the calling thread's later work may use, itself included.
void set_threads(int count);
int allowed_threads();

// Calls `task` for each of 0 to count - 1, on several threads if `flops` repays waking them.
// Tasks must not throw, and their results must not depend on which thread runs them.
void share_out(int count, double flops, const std::function<void(int)>& task);

}  // namespace ctree
