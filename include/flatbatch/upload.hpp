// Pins slabs, copies them to a GPU and releases them. This file is internal: include
// <flatbatch_torch.hpp>. `Gpu` is detail::Cuda, or a stand-in for it in tests.

#ifndef FLATBATCH_UPLOAD_HPP
#define FLATBATCH_UPLOAD_HPP

#include <unistd.h>

#include <deque>
#include <mutex>
#include <unordered_map>

#include "tensors.hpp"

namespace flatbatch::detail {

// Pins a slab when it is first copied from, and unpins it before it is unmapped. It passes every
// call on to the user's own hooks.
template <class Gpu>
class Pins final : public Hooks {
 public:
  Pins(Gpu gpu, std::shared_ptr<Hooks> user_hooks)
      : gpu_(std::move(gpu)),
        user_hooks_(user_hooks ? std::move(user_hooks) : std::make_shared<Hooks>()) {}

  // Does nothing if `start` is not a slab's, or if pinning it has been tried.
  void pin(void* start) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = slabs_.find(start);
    if (found == slabs_.end() || std::exchange(found->second.tried, true)) return;
    found->second.pinned = gpu_.pin(start, found->second.bytes);
    if (!found->second.pinned) {
      TORCH_WARN_ONCE("flatbatch cannot pin a batch's memory, so its copy to the GPU blocks.");
    }
  }

  void slab_mapped(void* start, size_t bytes) noexcept override {
    user_hooks_->slab_mapped(start, bytes);
    const std::lock_guard<std::mutex> lock(mutex_);
    slabs_[start] = {bytes, false, false};
  }

  void slab_unmapped(void* start, size_t bytes) noexcept override {
    try {
      const std::lock_guard<std::mutex> lock(mutex_);
      if (slabs_.extract(start).mapped().pinned) gpu_.unpin(start);
    } catch (const std::exception&) {
      // The device is lost or the runtime is unloading, and its pins have gone with it.
    }
    user_hooks_->slab_unmapped(start, bytes);
  }

  void thread_started(size_t index) noexcept override { user_hooks_->thread_started(index); }
  void thread_stopped(size_t index) noexcept override { user_hooks_->thread_stopped(index); }

 private:
  struct Slab {
    size_t bytes;
    bool tried, pinned;
  };

  Gpu gpu_;
  std::shared_ptr<Hooks> user_hooks_;
  std::mutex mutex_;
  std::unordered_map<void*, Slab> slabs_;
};

// Copies each batch's numbers to a device, one batch ahead of their use.
template <class Gpu>
class Upload {
 public:
  Upload(Gpu gpu, std::shared_ptr<Hooks> user_hooks)
      : gpu_(gpu),
        pins_(std::make_shared<Pins<Gpu>>(std::move(gpu), std::move(user_hooks))) {}
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;

  ~Upload() {
    try {
      if (process_ == getpid()) wait_for_copies();
    } catch (const std::exception&) {
      // The device is lost, so it reads no more.
    }
  }

  const Gpu& gpu() const { return gpu_; }
  std::shared_ptr<Hooks> hooks() const { return pins_; }

  // Waits for the copies so far, and releases the slabs that they read.
  void wait_for_copies() {
    if (copy_sources_.empty()) return;
    // There is no event if an exception cut the last send short.
    (copied_ ? copied_ : gpu_.mark_copies())->synchronize();
    copy_sources_.clear();
  }

  // Waits for the work on earlier batches, so that they cannot pile up on the device.
  void throttle() {
    work_.push_back(gpu_.mark_work());
    for (; work_.size() > kStepsAhead; work_.pop_front()) work_.front()->synchronize();
  }

  // The values of each column, ready for the calling thread's stream. Strings have none.
  std::vector<at::Tensor> receive(const Batch& batch) {
    if (!prefetched_ || prefetched_->serial != batch.serial()) send(batch);
    Transfer transfer = *std::exchange(prefetched_, std::nullopt);
    gpu_.order_after(transfer.copied);
    for (const at::Tensor& values : transfer.values) {
      if (values.defined()) gpu_.share(values);
    }
    return std::move(transfer.values);
  }

  // Starts the copies of a batch that is likely to be received next.
  void send(const Batch& batch) {
    prefetched_.reset();
    std::vector<at::Tensor> values(batch.columns());
    std::vector<size_t> order;
    for (size_t index = 0; index < values.size(); ++index) {
      const int32_t layout = batch.column(index).layout;
      if (layout != FLATBATCH_DENSE && layout != FLATBATCH_RAGGED) continue;
      values[index] = retained(batch, index, FLATBATCH_VALUES);
      order.push_back(index);
    }
    // Small buffers are not pinned, so their copies must not queue behind the large ones.
    std::sort(order.begin(), order.end(),
              [&](size_t a, size_t b) { return values[a].nbytes() < values[b].nbytes(); });
    copied_ = nullptr;
    for (const size_t index : order) {
      copy_sources_.push_back(values[index]);
      pins_->pin(values[index].data_ptr());
      values[index] = gpu_.copy(values[index]);
    }
    copied_ = gpu_.mark_copies();
    prefetched_ = Transfer{batch.serial(), std::move(values), copied_};
  }

 private:
  static constexpr size_t kStepsAhead = 2;

  struct Transfer {
    uint64_t serial;
    std::vector<at::Tensor> values;
    typename Gpu::Event copied;
  };

  Gpu gpu_;
  std::shared_ptr<Pins<Gpu>> pins_;
  // The host's tensors that a copy may be reading, and the event after the last such copy.
  std::vector<at::Tensor> copy_sources_;
  typename Gpu::Event copied_;
  std::optional<Transfer> prefetched_;
  std::deque<typename Gpu::Event> work_;
  pid_t process_ = getpid();
};

}  // namespace flatbatch::detail

#endif  // FLATBATCH_UPLOAD_HPP
