// The CUDA calls that the upload needs. This file is internal: include <flatbatch_torch.hpp>.
//
// It goes through LibTorch's device-neutral streams and events, and finds CUDA's own functions in
// the running program. So it needs no CUDA toolkit, and compiles against a CPU-only LibTorch too.

#ifndef FLATBATCH_CUDA_HPP
#define FLATBATCH_CUDA_HPP

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <memory>
#include <mutex>
#include <optional>

#include "error.hpp"

namespace flatbatch::detail {

// The CUDA runtime that LibTorch has loaded. A function that it does not export is null.
struct CudaRuntime {
  template <class Function>
  static Function* find(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  }

  int (*pin)(void*, size_t, unsigned) = find<int(void*, size_t, unsigned)>("cudaHostRegister");
  int (*unpin)(void*) = find<int(void*)>("cudaHostUnregister");
  int (*take_error)() = find<int()>("cudaGetLastError");
};

// A side stream that copies to one GPU. A device without an index is the one that is current at
// first use, since a program may pick its rank's GPU after it has made its loader.
class Cuda {
 public:
  using Event = std::shared_ptr<c10::Event>;

  explicit Cuda(at::Device device)
      : requested_(checked(device)), streams_(at::kCUDA), first_(streams_.getDevice()) {}

  at::Device device() const { return side().device(); }

  c10::Stream side() const {
    const std::lock_guard<std::mutex> lock(side_->mutex);
    if (!side_->stream) side_->stream = streams_.getStreamFromGlobalPool(current());
    return *side_->stream;
  }

  bool pin(void* start, size_t bytes) const {
    constexpr unsigned portable = 1;  // cudaHostRegisterPortable
    if (!runtime_.pin || !runtime_.unpin || !runtime_.take_error) return false;
    const c10::DeviceGuard guard(device());
    return succeeded(runtime_.pin(start, bytes, portable));
  }

  // Any thread may call this. Without the guard, it would open a context on device 0.
  void unpin(void* start) const {
    const c10::DeviceGuard guard(device());
    succeeded(runtime_.unpin(start));
  }

  // Starts a copy on the side stream, into one allocation with the same strides.
  at::Tensor copy(const at::Tensor& host) const {
    const c10::StreamGuard guard(side());
    return host.to(host.options().device(device()), /*non_blocking=*/true);
  }

  // An event after all the copies so far.
  Event mark_copies() const { return mark(side()); }

  // An event after all the work that the calling thread has queued so far.
  Event mark_work() const { return mark(streams_.getStream(device())); }

  // Makes the calling thread's later work wait for `copied`.
  void order_after(const Event& copied) const { copied->block(streams_.getStream(device())); }

  // Keeps the allocator from reusing `tensor` before the calling thread's work on it is done.
  void share(const at::Tensor& tensor) const {
    streams_.recordDataPtrOnStream(tensor.storage().data_ptr(), streams_.getStream(device()));
  }

 private:
  // All the copies of one Cuda share it.
  struct Side {
    std::mutex mutex;
    std::optional<c10::Stream> stream;
  };

  at::Device current() const {
    if (requested_.has_index()) return requested_;
    // A thread that never picked a GPU also reports 0, so 0 does not override the first choice.
    const at::Device now = streams_.getDevice();
    return now.index() != 0 ? now : first_;
  }

  static at::Device checked(at::Device device) {
    const auto refuse = [&](const std::string& why) {
      return Error(FLATBATCH_ERROR_SPEC, "the device is " + device.str() + ", but " + why);
    };
    if (!device.is_cuda()) throw refuse("flatbatch uploads only to CUDA.\nPass at::kCPU.");
    if (!at::hasCUDA()) {
      throw refuse(
          "LibTorch finds no CUDA device.\nCheck nvidia-smi, and that the program is linked to "
          "torch_cuda with -Wl,--no-as-needed, or pass at::kCPU.");
    }
    at::globalContext().lazyInitDevice(at::kCUDA);
    const c10::impl::VirtualGuardImpl devices(at::kCUDA);
    if (device.index() >= devices.deviceCount()) {
      throw refuse("there are only " + std::to_string(devices.deviceCount()) +
                   " GPUs.\nPass a lower index, or check CUDA_VISIBLE_DEVICES.");
    }
    return device;
  }

  static Event mark(const c10::Stream& stream) {
    auto event = std::make_shared<c10::Event>(at::kCUDA);
    event->record(stream);
    return event;
  }

  // An error that is not cleared would be reported by LibTorch's next kernel.
  bool succeeded(int status) const {
    if (status != 0) runtime_.take_error();
    return status == 0;
  }

  at::Device requested_;
  c10::impl::VirtualGuardImpl streams_;
  // The device that was current when this was made.
  at::Device first_;
  std::shared_ptr<Side> side_ = std::make_shared<Side>();
  CudaRuntime runtime_;
};

}  // namespace flatbatch::detail

#endif  // FLATBATCH_CUDA_HPP
