// flatbatch_torch.hpp. The upload runs against a stand-in for a GPU, which reads as late as it may.

#include <flatbatch_torch.hpp>
#include <map>
#include <thread>

#include "check.h"
#include "records.hpp"

// Work that is done in order, and only when something waits for it.
struct LateStream {
  std::deque<std::function<void()>> queued;
  size_t done = 0;

  void run(size_t until = SIZE_MAX) {
    for (; done < until && !queued.empty(); ++done, queued.pop_front()) queued.front()();
  }
};

static struct {
  LateStream copies, work;
  std::mutex mutex;
  std::map<const void*, size_t> pinned;
  size_t pins = 0, sent = 0, faults = 0, uses = 0;
  // With this off, the host's wait for a copy is as good as taken out.
  bool waits = true;
} gpu;

struct LateGpu {
  struct Mark {
    LateStream* stream;
    size_t place = stream->done + stream->queued.size();
    void synchronize() const {
      if (gpu.waits || stream == &gpu.work) stream->run(place);
    }
  };
  using Event = std::shared_ptr<Mark>;

  explicit LateGpu(at::Device) {}
  at::Device device() const { return ++gpu.uses, at::kCPU; }

  bool pin(void* start, size_t bytes) const {
    const std::lock_guard<std::mutex> lock(gpu.mutex);
    CHECK(gpu.pinned.emplace(start, bytes).second);
    return ++gpu.pins;
  }
  void unpin(void* start) const {
    const std::lock_guard<std::mutex> lock(gpu.mutex);
    CHECK(gpu.pinned.erase(start));
  }

  // Like CUDA, it takes memory that is not pinned at once, and only the address of the rest.
  at::Tensor copy(const at::Tensor& host) const {
    const std::lock_guard<std::mutex> lock(gpu.mutex);
    if (!gpu.pinned.count(host.data_ptr())) return host.clone();
    ++gpu.sent;
    const at::Tensor copied = at::empty_like(host).zero_();
    gpu.copies.queued.push_back([copied, from = host.data_ptr()] {
      const std::lock_guard<std::mutex> later(gpu.mutex);
      gpu.faults += !gpu.pinned.count(from);
      if (gpu.pinned.count(from)) memcpy(copied.data_ptr(), from, copied.nbytes());
    });
    return copied;
  }

  Event mark_copies() const { return std::make_shared<Mark>(Mark{&gpu.copies}); }
  Event mark_work() const { return ++gpu.uses, std::make_shared<Mark>(Mark{&gpu.work}); }
  void order_after(const Event& copied) const {
    gpu.work.queued.push_back([copied] { gpu.copies.run(copied->place); });
  }
  void share(const at::Tensor&) const {}
};
using LateLoader = flatbatch::detail::DeviceLoader<LateGpu>;

static bool is_right(const at::Tensor& numbers, const at::Tensor& images) {
  for (int64_t at = 0; at < images.numel(); ++at) {
    const int64_t record = numbers.const_data_ptr<int64_t>()[at / kPixels];
    if (images.const_data_ptr<uint8_t>()[at] != level(record, at % kPixels)) return false;
  }
  return images.numel() == numbers.numel() * kPixels;
}

template <class Batch>
static void check_the_rest(const Batch& batch) {
  const at::Tensor numbers = flatbatch::tensor(batch, "n");
  const std::vector<at::Tensor> boxes = flatbatch::tensors(batch, "boxes");
  CHECK(boxes.size() == batch.rows());
  for (size_t row = 0; row < batch.rows(); ++row) {
    const int64_t record = numbers.const_data_ptr<int64_t>()[row];
    CHECK(boxes[row].sizes() == at::IntArrayRef({boxes_of(record), 2}));
    CHECK(boxes[row].eq(record).all().item<bool>());
    CHECK(batch.strings("name")[row] == name_of(record));
  }
}

static void tensors_share_their_column_outlive_their_loader_and_end_on_other_threads() {
  std::vector<std::pair<at::Tensor, at::Tensor>> kept;
  {
    flatbatch::Loader loader(kSpec, records(80));
    for (auto& batch : loader) {
      kept.emplace_back(flatbatch::tensor(batch, "n"), flatbatch::tensor(batch, "image"));
      CHECK(kept.back().second.data_ptr() == batch.dense<uint8_t>("image").data());
      check_the_rest(batch);
      THROWS(FLATBATCH_ERROR_SPEC, "flatbatch::tensors()", flatbatch::tensor(batch, "boxes"))
    }
    for (auto& batch : loader) CHECK(is_right(tensor(batch, "n"), tensor(batch, "image")));
  }
  std::vector<std::thread> threads;
  for (auto& pair : kept) {
    threads.emplace_back([own = std::move(pair)] { CHECK(is_right(own.first, own.second)); });
  }
  for (auto& thread : threads) thread.join();
}

static void every_dtype_becomes_torchs_own() {
  const std::pair<std::string, at::ScalarType> dtypes[] = {
      {"bool", at::kBool},         {"uint8", at::kByte},    {"uint16", at::kUInt16},
      {"uint32", at::kUInt32},     {"uint64", at::kUInt64}, {"int8", at::kChar},
      {"int16", at::kShort},       {"int32", at::kInt},     {"int64", at::kLong},
      {"float16", at::kHalf},      {"float32", at::kFloat}, {"float64", at::kDouble},
      {"bfloat16", at::kBFloat16}};
  const auto any = [](auto... zeros) {
    return [=](uint64_t, size_t, flatbatch::Sample& sample) {
      const auto fits = [&](auto zero) {
        try {
          return sample.allocate<decltype(zero)>() != nullptr;
        } catch (const flatbatch::Error&) {
          return false;
        }
      };
      CHECK((fits(zeros) || ...));
    };
  };
  const auto read = any(bool{}, uint8_t{}, uint16_t{}, uint32_t{}, uint64_t{}, int8_t{}, int16_t{},
                        int32_t{}, int64_t{}, flatbatch::Float16{}, float{}, double{},
                        flatbatch::BFloat16{});
  for (const auto& [name, dtype] : dtypes) {
    flatbatch::Options options;
    options.dataset = flatbatch::Dataset::from_source(1, "{\"x\": \"" + name + "\"}", read);
    flatbatch::Loader loader(R"({"columns": ["x"], "threads": 1})", options);
    CHECK(flatbatch::tensor(*loader.begin(), "0").scalar_type() == dtype);
  }
}

static void normalizing_on_the_device_gives_what_the_op_gives() {
  for (const std::string last : {"false", "true"}) {
    const std::string spec = R"({"batch_size": 2, "channels_last": )" + last + R"(,
      "values": {"v": {"field": "image", "ops": [{"op": "center_crop", "size": [20, 30]}]}},
      "columns": {"levels": {"value": "v"}, "n": "_index", "floats": {"value": "v",
        "ops": [{"op": "normalize", "mean": [0.1, 0.5, 0.7], "std": 0.25}]}}})";
    flatbatch::DeviceLoader loader(spec, at::kCPU, records(4));
    loader.normalize("levels", {0.1, 0.5, 0.7}, {0.25});
    for (auto& batch : loader) {
      const at::Tensor late = tensor(batch, "levels"), early = tensor(batch, "floats");
      CHECK(late.strides() == early.strides() && late.allclose(early, 0, 1e-6));
      CHECK(late.stride(1) == (last == "true" ? 1 : 600));
      THROWS(FLATBATCH_ERROR_SPEC, "The choices are: levels, n", tensor(batch, "m"))
    }
    THROWS(FLATBATCH_ERROR_SPEC, "std cannot be 0", loader.normalize("levels", {0}, {0}))
    loader.normalize("floats", {0}, {1});
    THROWS(FLATBATCH_ERROR_SPEC, "uint8 images", loader.begin())
  }
}

// The number of batches that reach the model with wrong bytes. An `eager` model works at once.
static size_t spoilt_batches(bool eager) {
  size_t spoilt = 0, checked = 0;
  {
    LateLoader loader(kSpec, at::kCUDA, records(120));
    for (const uint64_t epoch : {0, 1, 7}) {
      loader.set_epoch(epoch);
      for (auto& batch : loader) {
        gpu.work.queued.push_back([&, numbers = tensor(batch, "n"), x = tensor(batch, "image")] {
          spoilt += !is_right(numbers, x), ++checked;
        });
        check_the_rest(batch);
        CHECK(gpu.work.queued.size() <= 6);
        if (eager) gpu.work.run();
        if (checked > 75) break;
      }
    }
  }
  gpu.work.run();
  gpu.copies.run();
  CHECK(checked > 75 && gpu.sent >= checked && gpu.pinned.empty());
  return spoilt + gpu.faults;
}

static void a_late_copy_reads_the_right_bytes_from_slabs_that_are_pinned_once() {
  CHECK(spoilt_batches(false) == 0 && gpu.pins <= 8);
}

static void the_model_waits_for_the_copy() { CHECK(spoilt_batches(true) == 0); }

static void without_the_wait_for_the_event_the_bytes_are_wrong() {
  gpu.waits = false;
  CHECK(spoilt_batches(false) > 10);
}

static void the_next_batch_is_copied_ahead_once_and_counts_in_no_state() {
  LateLoader loader(kSpec, at::kCUDA, records(4000));
  flatbatch::Loader plain(kSpec, records(4000));
  loader.start_epoch(), plain.start_epoch();
  size_t taken = 0;
  // The copy starts early only if the batch is ready, and the workers get ever more time for it.
  for (size_t ahead = 0; ahead < 3; ahead += gpu.sent > taken) {
    std::this_thread::sleep_for(std::chrono::milliseconds(taken));
    CHECK(tensor(*loader.next(), "n").equal(tensor(*plain.next(), "n")) && ++taken < 400);
    CHECK(loader.state() == plain.state() && gpu.sent <= taken + 1);
  }
}

static void the_gpu_is_not_used_and_so_not_chosen_before_the_first_batch() {
  LateLoader loader(kSpec, at::kCUDA, records(8));
  loader.normalize("image", {0.5}, {0.25});
  loader.start_epoch();
  CHECK(gpu.uses == 0 && gpu.pins == 0);
  CHECK(tensor(*loader.next(), "image").scalar_type() == at::kFloat && gpu.uses > 0);
  gpu.work.run();
}

static void cuda_is_found_in_the_program_and_its_absence_is_explained() {
  const flatbatch::detail::CudaRuntime runtime;
  CHECK((runtime.pin && runtime.unpin && runtime.take_error) == at::Context::hasCUDART());
  THROWS(FLATBATCH_ERROR_SPEC, "only to CUDA", flatbatch::DeviceLoader(kSpec, at::kMeta))
  const char* words = at::hasCUDA() ? "there are only" : "finds no CUDA device";
  THROWS(FLATBATCH_ERROR_SPEC, words, flatbatch::DeviceLoader(kSpec, at::Device(at::kCUDA, 99)))
}

int main(int argc, char** argv) {
  RUN(tensors_share_their_column_outlive_their_loader_and_end_on_other_threads)
  RUN(every_dtype_becomes_torchs_own)
  RUN(normalizing_on_the_device_gives_what_the_op_gives)
  RUN(a_late_copy_reads_the_right_bytes_from_slabs_that_are_pinned_once)
  RUN(the_model_waits_for_the_copy)
  RUN(without_the_wait_for_the_event_the_bytes_are_wrong)
  RUN(the_next_batch_is_copied_ahead_once_and_counts_in_no_state)
  RUN(the_gpu_is_not_used_and_so_not_chosen_before_the_first_batch)
  RUN(cuda_is_found_in_the_program_and_its_absence_is_explained)
}
