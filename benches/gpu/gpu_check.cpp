// The C++ half of the GPU test, which gpu_check.py compiles and runs: gpu_check DEVICE.

#include <ATen/ops/ones.h>

#include <flatbatch_torch.hpp>
#include <iostream>

#include "records.hpp"

// A GPU whose side stream has some milliseconds of other work before each copy.
struct SlowCuda : flatbatch::detail::Cuda {
  explicit SlowCuda(at::Device where) : Cuda(where), ballast(at::ones({4096, 4096}, device())) {}

  at::Tensor copy(const at::Tensor& host) const {
    if (host.nbytes() < 4 * kPixels) return Cuda::copy(host);
    pinned += host.is_pinned();
    const c10::StreamGuard guard(side());
    ballast.mm(ballast).mm(ballast);
    return Cuda::copy(host);
  }

  at::Tensor ballast;
  static inline size_t pinned = 0;
};

int main(int, char** argv) try {
  const at::Device device(argv[1]);
  std::vector<std::pair<at::Tensor, at::Tensor>> got;
  {
    flatbatch::detail::DeviceLoader<SlowCuda> loader(kSpec, device, records(400));
    // A clone is work on the model's stream, and lets the batch's own memory be used again.
    for (auto& batch : loader) {
      got.emplace_back(tensor(batch, "image").clone(), tensors(batch, "boxes")[0].clone());
    }
  }
  size_t step = 0, wrong = 0;
  for (auto& batch : flatbatch::Loader(kSpec, records(400))) {
    const auto& [image, boxes] = got.at(step++);
    wrong += image.device().type() != device.type() || !image.cpu().equal(tensor(batch, "image")) ||
             !boxes.cpu().equal(tensors(batch, "boxes")[0]);
  }
  std::cout << wrong << " of " << step << " batches wrong, " << SlowCuda::pinned
            << " copies from pinned slabs\n";
  return wrong > 0 || (device.is_cuda() && SlowCuda::pinned < step);
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
