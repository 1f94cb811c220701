#include "backends/cpu/threads.h"

#include <pthread.h>
#include <pthreadpool.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <vector>

#include "core/fail.h"
#include "core/parallel.h"

namespace roost::cpu {
namespace {

/// Lends thread pools, each to one caller at a time. They last as long as the process.
class Pools {
 public:
  static Pools& instance() {
    static Pools* pools = [] {
      // A forked child has none of the threads, and may have the mutex locked.
      pthread_atfork(nullptr, nullptr, [] { pools = new Pools; });
      return new Pools;
    }();
    return *pools;
  }

  pthreadpool_t borrow(int threads) {
    std::unique_lock lock(mutex_);
    Shelf& shelf = shelves_[threads];
    if (shelf.idle.empty() && shelf.made < std::max(1, usable_processors() / threads)) {
      pthreadpool_t pool = pthreadpool_create(threads);
      if (pool == nullptr) fail<DeviceError>("cpu: could not start {} threads", threads);
      ++shelf.made;
      return pool;
    }
    shelf.returned.wait(lock, [&] { return !shelf.idle.empty(); });
    pthreadpool_t pool = shelf.idle.back();
    shelf.idle.pop_back();
    return pool;
  }

  void give_back(int threads, pthreadpool_t pool) {
    const std::lock_guard lock(mutex_);
    shelves_[threads].idle.push_back(pool);
    shelves_[threads].returned.notify_one();
  }

 private:
  /// The pools of one size.
  struct Shelf {
    std::vector<pthreadpool_t> idle;
    int made = 0;
    std::condition_variable returned;
  };

  std::mutex mutex_;
  std::map<int, Shelf> shelves_;
};

}  // namespace

void run_on_threads(int threads, const std::function<void(int)>& work) {
  if (threads == 1) return work(0);
  Pools& pools = Pools::instance();
  pthreadpool_t pool = pools.borrow(threads);
  const std::function<void(int)>* job = &work;
  const auto call = [](void* context, size_t worker) {
    (**static_cast<decltype(job)*>(context))(static_cast<int>(worker));
  };
  pthreadpool_parallelize_1d(pool, call, &job, threads, PTHREADPOOL_FLAG_YIELD_WORKERS);
  pools.give_back(threads, pool);
}

}  // namespace roost::cpu
