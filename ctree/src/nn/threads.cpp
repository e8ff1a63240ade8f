#include "threads.hpp"

#include <algorithm>
#include <cfenv>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace ctree {
namespace {

constexpr double kFlopsPerThread = 8e6;  // about 0.1 ms
thread_local int allowed = 1;

// The caller takes tasks too, and waits only for those that a helper has begun.
struct Pool {
  std::mutex in_use, mutex;
  std::condition_variable wake;
  const std::function<void(int)>* task = nullptr;
  int helpers = 0, wanted = 0, next = 0, count = 0, busy = 0;
  std::fenv_t rounding;  // helpers must flush subnormals as the caller does

  void work(std::unique_lock<std::mutex>& lock) {
    while (next < count) {
      const int own = next++;
      ++busy;
      lock.unlock();
      (*task)(own);
      lock.lock();
      --busy;
    }
  }

  void help(int number) {
    std::unique_lock lock(mutex);
    for (;;) {
      wake.wait(lock, [&] { return number < wanted && next < count; });
      std::fesetenv(&rounding);
      work(lock);
    }
  }
};

}  // namespace

void set_threads(int count) { allowed = count; }
int allowed_threads() { return allowed; }

void share_out(int count, double flops, const std::function<void(int)>& task) {
  static Pool& pool = *new Pool;  // never destroyed, as its threads wait on it to the end
  const int threads = std::min<double>(std::min(allowed, count), flops / kFlopsPerThread);
  std::unique_lock in_use(pool.in_use, std::defer_lock);
  if (threads < 2 || !in_use.try_lock()) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
  std::unique_lock lock(pool.mutex);
  while (pool.helpers < threads - 1) std::thread(&Pool::help, &pool, pool.helpers++).detach();
  std::fegetenv(&pool.rounding);
  pool.task = &task, pool.wanted = threads - 1, pool.next = 0, pool.count = count;
  pool.wake.notify_all();
  pool.work(lock);
  while (pool.busy) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
}

}  // namespace ctree
