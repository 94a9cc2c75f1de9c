// flatbatch.hpp, and through it the C ABI's callbacks and hooks.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "check.h"
#include "records.hpp"

using flatbatch::Batch;
using flatbatch::Loader;
using flatbatch::Sample;
using Numbers = std::vector<int64_t>;

static void check_batch(const Batch& batch) {
  const auto numbers = batch.dense<int64_t>("n");
  const auto images = batch.dense<uint8_t>("image");
  CHECK(images.axes() == 4 && images.shape()[3] == 3 && numbers.size() == batch.rows());
  size_t row = 0;
  for (const auto boxes : batch.ragged<float>("boxes")) {
    const int64_t record = numbers[row];
    int64_t at = 0;
    for (const uint8_t found : images.row(row)) CHECK(found == level(record, at++));
    CHECK(at == kPixels && boxes.shape()[0] == boxes_of(record) && boxes.shape()[1] == 2);
    for (const float found : boxes) CHECK(found == static_cast<float>(record));
    CHECK(batch.strings("name")[row++] == name_of(record));
  }
  CHECK(row == batch.rows());
}

static Numbers epoch(Loader& loader, const char* column = "n") {
  Numbers seen;
  for (auto& batch : loader) {
    for (const int64_t number : batch.dense<int64_t>(column)) seen.push_back(number);
  }
  return seen;
}

static void each_range_for_is_the_next_epoch_of_every_record() {
  Loader loader(kSpec, records(10));
  const Numbers first = epoch(loader), second = epoch(loader);
  CHECK(loader.steps() == 3 && first != second);
  CHECK(first.size() == 10 && std::set<int64_t>(first.begin(), first.end()).size() == 10);
  for (auto& batch : loader) check_batch(batch);

  CHECK(loader.epoch() == 3 && loader.next_steps() == 3);

  loader.set_epoch(1);
  CHECK(loader.begin()->rows() == 4 && loader.epoch() == 1);
  Loader resumed(kSpec, records(10));
  resumed.load_state(loader.state());
  CHECK(resumed.epoch() == 1 && resumed.steps() == 3 && resumed.next_steps() == 2);
  CHECK(epoch(resumed) == Numbers(second.begin() + 4, second.end()) && resumed.epoch() == 2);

  flatbatch::Options beside;
  beside.datasets.push_back(*records(2).dataset);
  Loader weighted(R"({"source": {"range": 2}, "columns": {"n": "_index"}, "epoch_size": 9,
      "sampler": {"kind": "weighted", "weights": {"dataset": 0, "field": "_index"}}})", beside);
  CHECK(epoch(weighted) == Numbers(9, 1));

  auto options = records(10);
  options.dataset = options.dataset->select_range(9, 0, -2).select({4, 0, 0});
  Loader selected(R"({"columns": {"n": "_index"}})", options);
  CHECK(epoch(selected) == (Numbers{1, 9, 9}));
}

static void a_view_of_the_wrong_type_says_what_the_column_holds() {
  Loader loader(kSpec, records(4));
  const Batch batch = std::move(*loader.begin());
  THROWS(FLATBATCH_ERROR_SPEC, "holds int64, but is read as float32", batch.dense<float>("n"))
  THROWS(FLATBATCH_ERROR_SPEC, "is ragged, but is read as dense", batch.dense<float>("boxes"))
  THROWS(FLATBATCH_ERROR_SPEC, "Use strings()", batch.ragged<uint8_t>("name"))
  THROWS(FLATBATCH_ERROR_SPEC, "Did you mean \"name\"", batch.strings("nam"))
  THROWS(FLATBATCH_ERROR_SPEC, "no row 4", batch.strings("name")[4])
  THROWS(FLATBATCH_ERROR_SPEC, "not valid JSON", Loader("{"))
}

static void batches_and_buffers_outlive_their_loader_and_end_on_other_threads() {
  std::vector<Batch> batches;
  std::vector<std::pair<int64_t, flatbatch::Retained>> images;
  {
    Loader loader(kSpec, records(80));
    for (auto& batch : loader) batches.push_back(std::move(batch));
    for (auto& batch : loader) images.emplace_back(batch.dense<int64_t>("n")[0], batch.retain(1));
    epoch(loader);
  }
  std::vector<std::thread> threads;
  for (size_t at = 0; at < batches.size(); ++at) {
    threads.emplace_back([batch = std::move(batches[at]), image = std::move(images[at])] {
      check_batch(batch);
      CHECK(static_cast<uint8_t*>(image.second->dl_tensor.data)[5] == level(image.first, 5));
    });
  }
  for (auto& thread : threads) thread.join();
}

static void an_own_op_takes_images_and_native_ops_follow_it() {
  auto options = records(3);
  const auto invert = [](flatbatch::Input input, Sample& sample) {
    const auto image = input.array<uint8_t>();
    uint8_t* inverted = sample.allocate<uint8_t>(image.shape(), image.axes());
    for (const uint8_t found : image) *inverted++ = 255 - found;
  };
  const auto length = [](flatbatch::Input input, Sample& sample) {
    *sample.allocate<int32_t>() = static_cast<int32_t>(input.string().size());
  };
  options.ops = {{"invert", "uint8[?, ?, 3]", "uint8[?, ?, 3]", invert},
                 {"length", "bytes", "int32", length}};
  Loader loader(R"({"batch_size": 3, "columns": {
    "x": {"field": "image", "ops": [{"op": "crop", "top": 2, "left": 3, "height": 5, "width": 7},
      {"op": "invert"}, {"op": "crop", "top": 1, "left": 1, "height": 1, "width": 1}]},
    "length": {"field": "name", "ops": [{"op": "length"}]}}})", options);
  options = {};
  const Batch batch = std::move(*loader.begin());
  for (int at = 0; at < 9; ++at) {
    CHECK(batch.dense<uint8_t>("x")[at] == 255 - level(at / 3, (3 * kSide + 4) * 3 + at % 3));
  }
  CHECK(batch.dense<int32_t>("length")[2] == 8);
}

static void an_own_ops_draws_depend_on_the_epoch_and_not_on_threads_or_batches() {
  flatbatch::Options options;
  const auto draw = [](flatbatch::Input, Sample& sample) {
    const uint64_t first = sample.random();
    CHECK(first != sample.random());
    *sample.allocate<int64_t>() = static_cast<int64_t>(first);
  };
  options.ops = {{"draw", "int64", "int64", draw, true}};
  const std::string spec = R"({"source": {"range": 99},
    "columns": {"n": {"field": "_index", "ops": [{"op": "draw"}]}}, )";
  Loader one(spec + R"("threads": 1})", options);
  Loader many(spec + R"("threads": 3, "batch_size": 7})", options);
  const Numbers draws = epoch(one);
  CHECK(std::set<int64_t>(draws.begin(), draws.end()).size() == 99);
  CHECK(epoch(many) == draws && epoch(many) != draws);
}

// A loader of the numbers 0 to 4 that skips bad records, and calls `mishap` for record 2.
static Loader with_mishap(const std::string& type, std::function<void(Sample&)> mishap) {
  flatbatch::Options options;
  options.quiet = true;
  const auto read = [=](uint64_t record, size_t, Sample& sample) {
    record == 2 ? mishap(sample) : sample.set("fine");
  };
  options.dataset = flatbatch::Dataset::from_source(5, "{\"x\": \"" + type + "\"}", read);
  return Loader(R"({"columns": {"n": "_index", "x": "x"}, "batch_size": 5, "on_error": "skip",
                    "memory_limit": "8MiB"})", options);
}

static void only_a_bad_record_is_skipped() {
  Loader bad = with_mishap("text", [](Sample&) { throw flatbatch::BadRecord("it is torn"); });
  CHECK(epoch(bad) == (Numbers{0, 1, 3, 3, 4}));
  CHECK(bad.begin()->warnings().at(0).find("record 2: it is torn") != std::string::npos);
  Loader garbled = with_mishap("text", [](Sample& sample) { sample.set("\xff"); });
  CHECK(epoch(garbled)[2] == 3 && garbled.errors().find("UTF-8") != std::string::npos);

  const auto fails = [](int32_t status, const char* words, std::function<void(Sample&)> mishap) {
    Loader loader = with_mishap("bytes", mishap);
    THROWS(status, words, epoch(loader))
    THROWS(status, words, epoch(loader))
  };
  fails(FLATBATCH_ERROR_BUG, "record 2: oops", [](Sample&) { throw std::logic_error("oops"); });
  fails(FLATBATCH_ERROR_BUG, "not a std::exception", [](Sample&) { throw 7; });
  fails(FLATBATCH_ERROR_BUG, "without a result", [](Sample&) {});
  fails(FLATBATCH_ERROR_BUG, "dtype", [](Sample& sample) { sample.allocate<double>({1}); });
  fails(FLATBATCH_ERROR_BUG, "[-1]", [](Sample& sample) { sample.allocate<uint8_t>({-1}); });
  fails(FLATBATCH_ERROR_IO, "gone",
        [](Sample&) { throw flatbatch::Error(FLATBATCH_ERROR_IO, "the disk is gone"); });
  fails(FLATBATCH_ERROR_MEMORY_LIMIT, "memory_limit", [](Sample& sample) {
    try {
      sample.allocate<uint8_t>({int64_t{1} << 30});
    } catch (const flatbatch::Error&) {
      throw flatbatch::BadRecord("it is too large");
    }
  });
}

static void a_wait_can_time_out_and_stop_does_not_wait_for_a_callback() {
  std::promise<void> entered, freed;
  std::once_flag once;
  Loader loader = with_mishap("text", [&](Sample& sample) {
    std::call_once(once, [&] {
      entered.set_value();
      freed.get_future().wait();
    });
    sample.set("late");
  });
  loader.start_epoch();
  std::optional<Batch> batch;
  CHECK(loader.next(batch, std::chrono::milliseconds(1)) == FLATBATCH_TIMEOUT && !batch);
  entered.get_future().wait();
  CHECK(!loader.peek());
  std::thread waiter([&] { THROWS(FLATBATCH_ERROR_USAGE, "closed", loader.next()) });
  loader.stop();
  waiter.join();
  freed.set_value();
}

static Batch peeked(const Loader& loader) {
  for (;; std::this_thread::yield()) {
    if (auto batch = loader.peek()) return std::move(*batch);
  }
}

static void peeking_moves_nothing_and_the_serial_tells_whether_the_batch_came() {
  Loader loader(kSpec, records(12));
  loader.begin();
  const std::string state = loader.state();
  const Batch second = peeked(loader);
  CHECK(loader.state() == state && loader.next()->serial() == second.serial());
  const Batch third = peeked(loader);
  loader.set_epoch(5);
  for (auto& batch : loader) CHECK(batch.serial() != third.serial());
  check_batch(second);
  check_batch(third);
}

struct Ledger : flatbatch::Hooks {
  void slab_mapped(void* start, size_t bytes) noexcept override {
    const std::lock_guard<std::mutex> lock(mutex);
    CHECK(reinterpret_cast<uintptr_t>(start) % 4096 == 0 && slabs.emplace(start, bytes).second);
  }
  void slab_unmapped(void* start, size_t bytes) noexcept override {
    const std::lock_guard<std::mutex> lock(mutex);
    CHECK(getpid() == process && slabs.at(start) == bytes && slabs.erase(start));
    static_cast<volatile char*>(start)[bytes - 1] = 0;
  }
  void thread_started(size_t index) noexcept override { running += 1 << index; }
  void thread_stopped(size_t index) noexcept override { stopped += 1 << index; }

  std::mutex mutex;
  std::map<void*, size_t> slabs;
  std::atomic<int> running{0}, stopped{0};
  pid_t process = getpid();
};

static void hooks_hear_of_every_slab_and_thread_and_end_with_the_last_tensor() {
  const auto ledger = std::make_shared<Ledger>();
  flatbatch::Retained kept;
  {
    auto options = records(400);
    options.hooks = ledger;
    Loader loader(kSpec, options);
    for (auto& batch : loader) {
      kept = batch.retain(1);
      const flatbatch_column boxes = batch.column(2);
      const std::lock_guard<std::mutex> lock(ledger->mutex);
      CHECK(ledger->slabs.at(kept->dl_tensor.data) >= 4 * kPixels);
      CHECK(ledger->slabs.count(boxes.values.data) && ledger->slabs.count(boxes.shapes.data));
    }
    CHECK(ledger->stopped == 0);
  }
  CHECK(ledger->running == 3 && ledger->stopped == 3 && ledger->slabs.size() == 1);
  if (const pid_t child = fork()) {
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  } else {
    kept.reset();
    _Exit(0);
  }
  CHECK(ledger.use_count() > 1);
  std::thread([&] { kept.reset(); }).join();
  CHECK(ledger->slabs.empty() && ledger.use_count() == 1);
}

int main(int argc, char** argv) {
  RUN(each_range_for_is_the_next_epoch_of_every_record)
  RUN(a_view_of_the_wrong_type_says_what_the_column_holds)
  RUN(batches_and_buffers_outlive_their_loader_and_end_on_other_threads)
  RUN(an_own_op_takes_images_and_native_ops_follow_it)
  RUN(an_own_ops_draws_depend_on_the_epoch_and_not_on_threads_or_batches)
  RUN(only_a_bad_record_is_skipped)
  RUN(a_wait_can_time_out_and_stop_does_not_wait_for_a_callback)
  RUN(peeking_moves_nothing_and_the_serial_tells_whether_the_batch_came)
  RUN(hooks_hear_of_every_slab_and_thread_and_end_with_the_last_tensor)
  if (argc > 1 && strcmp(argv[1], "leak") == 0) {
    Loader loader(kSpec, records(40));
    for (auto& batch : loader) batch.retain(0).release();
  }
}
