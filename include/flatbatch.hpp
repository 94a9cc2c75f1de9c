// flatbatch for C++17: RAII types over the C ABI, which throw flatbatch::Error.
//
//   flatbatch::Loader loader(spec_json);
//   for (auto& batch : loader) {
//     auto labels = batch.dense<int64_t>("label");
//     std::string_view path = batch.strings("path")[0];
//   }
//
// flatbatch.h has the rules of each call. flatbatch_torch.hpp adds tensors and GPU upload.

#ifndef FLATBATCH_HPP
#define FLATBATCH_HPP

#include <chrono>
#include <optional>
#include <vector>

#include "flatbatch/batch.hpp"
#include "flatbatch/callbacks.hpp"

namespace flatbatch {

// Records to load. It never changes, and copies share it.
class Dataset {
 public:
  // Reads one field, by its number, of one record. It is called on several threads at once.
  using Read = std::function<void(uint64_t record, size_t field, Sample&)>;

  // Takes over a dataset from the C ABI.
  explicit Dataset(flatbatch_dataset* dataset) : handle_(dataset, detail::Release()) {}

  // Opens what the "source" of a spec describes, such as {"path": "imagenet/train"}.
  static Dataset open(const std::string& source) {
    return make(flatbatch_dataset_open, source.c_str());
  }

  // Your own records. `fields` is a JSON object of types: {"x": "float32[3]", "name": "text"}.
  // A saved state is refused by a dataset with another `fingerprint`.
  static Dataset from_source(uint64_t records, const std::string& fields, Read read,
                             uint64_t fingerprint = 0) {
    auto source = detail::with_user_data<flatbatch_source_callbacks>(std::move(read));
    source.records = records;
    source.fields = fields.c_str();
    source.fingerprint = fingerprint;
    source.read = [](void* data, uint64_t record, size_t field, flatbatch_sample* raw) {
      const auto& function = *static_cast<const Read*>(data);
      return detail::catch_to_status(raw, [&](Sample& sample) { function(record, field, sample); });
    };
    return make(flatbatch_dataset_from_source, &source);
  }

  // The records at these indices, in this order.
  Dataset select(const std::vector<uint64_t>& indices) const {
    return make(flatbatch_dataset_select, get(), indices.data(), indices.size());
  }

  // Every `step`th record from `start` up to but not including `stop`.
  Dataset select_range(int64_t start, int64_t stop, int64_t step = 1) const {
    return make(flatbatch_dataset_select_range, get(), start, stop, step);
  }

  // JSON with "records", "fields", "classes" and "warnings".
  std::string describe() const { return detail::json_of(flatbatch_dataset_describe, get()); }

  const flatbatch_dataset* get() const { return handle_.get(); }

 private:
  template <class Function, class... Arguments>
  static Dataset make(Function function, Arguments... arguments) {
    return Dataset(detail::make<flatbatch_dataset>(function, arguments...).release());
  }

  std::shared_ptr<flatbatch_dataset> handle_;
};

// What a loader needs that JSON cannot hold.
struct Options {
  // Replaces the spec's "source".
  std::optional<Dataset> dataset;
  // Your own ops, which the spec can then name.
  std::vector<Op> ops;
  // Kept until the loader, its batches and their tensors are all gone.
  std::shared_ptr<Hooks> hooks;
  // Do not print skipped records to standard error. See Batch::warnings.
  bool quiet = false;
  // Further datasets, which the spec refers to by number, as in {"dataset": 0}.
  std::vector<Dataset> datasets = {};
};

namespace detail {

// One pass over a loader. It owns the current batch, which may be moved out of it.
template <class Source, class Item>
class Pass {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = Item;
  using difference_type = std::ptrdiff_t;
  using pointer = Item*;
  using reference = Item&;

  // The end.
  Pass() = default;
  explicit Pass(Source& source) : source_(&source) {
    source.start_epoch();
    ++*this;
  }

  Item& operator*() const { return *item_; }
  Item* operator->() const { return &*item_; }
  Pass& operator++() {
    item_.reset();  // First, so that its memory can serve the batch that is launched next.
    item_ = source_->next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(const Pass& other) const { return !item_ == !other.item_; }
  bool operator!=(const Pass& other) const { return !(*this == other); }

 private:
  Source* source_ = nullptr;
  mutable std::optional<Item> item_;
};

}  // namespace detail

// Makes batches on its own threads, ahead of their use. Each range-for over it is the next epoch.
// An error ends the pass, and the loader stays usable.
class Loader {
 public:
  // Checks a JSON spec, opens its source and starts the threads.
  explicit Loader(const std::string& spec, const Options& options = {}) {
    if (flatbatch_abi_version() < FLATBATCH_ABI_VERSION) {
      throw Error(FLATBATCH_ERROR_USAGE, "libflatbatch is older than its headers.\nUpgrade it.");
    }
    std::vector<const flatbatch_op*> ops;
    for (const Op& op : options.ops) ops.push_back(op.get());
    auto c_options = detail::sized<flatbatch_loader_options>();
    c_options.dataset = options.dataset ? options.dataset->get() : nullptr;
    c_options.quiet = options.quiet;
    c_options.ops = ops.data();
    c_options.op_count = ops.size();
    std::vector<const flatbatch_dataset*> datasets;
    for (const Dataset& dataset : options.datasets) datasets.push_back(dataset.get());
    c_options.datasets = datasets.data();
    c_options.dataset_count = datasets.size();
    const auto hooks = options.hooks ? detail::c_hooks(options.hooks) : flatbatch_hooks{};
    c_options.hooks = options.hooks ? &hooks : nullptr;
    handle_ = detail::make<flatbatch_loader>(flatbatch_loader_new_with, spec.c_str(), &c_options);
  }

  detail::Pass<Loader, Batch> begin() { return detail::Pass<Loader, Batch>(*this); }
  detail::Pass<Loader, Batch> end() { return {}; }

  // The batches in an epoch, which is the same on every rank. With a batcher, in the first epoch.
  uint64_t steps() const {
    uint64_t count = 0;
    detail::call(flatbatch_loader_steps, get(), &count);
    return count;
  }

  // The batches that the next pass will have, which are fewer if it resumes an epoch.
  uint64_t next_steps() const {
    uint64_t count = 0;
    detail::call(flatbatch_loader_next_steps, get(), &count);
    return count;
  }

  // The epoch of the pass that is under way, or else of the next one.
  uint64_t epoch() const {
    uint64_t number = 0;
    detail::call(flatbatch_loader_epoch, get(), &number);
    return number;
  }

  // Makes the next pass begin at `step` of `epoch`.
  void set_epoch(uint64_t epoch, uint64_t step = 0) {
    detail::call(flatbatch_loader_set_epoch, get(), epoch, step);
  }

  // Begins the next pass, for next(). A range-for does this by itself.
  void start_epoch() { detail::call(flatbatch_loader_start_epoch, get()); }

  // Waits for the pass's next batch. There is none at its end.
  std::optional<Batch> next() { return batch_from(flatbatch_loader_next, int64_t{-1}); }

  // Waits up to `timeout`. Gives FLATBATCH_OK and a batch, FLATBATCH_END_OF_EPOCH or
  // FLATBATCH_TIMEOUT.
  int32_t next(std::optional<Batch>& batch, std::chrono::milliseconds timeout) {
    batch.reset();
    flatbatch_batch* raw = nullptr;
    const int64_t wait = std::max<int64_t>(timeout.count(), 0);
    const int32_t status = detail::call(flatbatch_loader_next, get(), wait, &raw);
    if (raw) batch.emplace(raw);
    return status;
  }

  // The batch that is likely to come next, if it is ready, without handing it out. If it does
  // come, it has the same serial().
  std::optional<Batch> peek() const { return batch_from(flatbatch_loader_peek); }

  // The position after the last batch that was handed out, as JSON.
  std::string state() const { return detail::json_of(flatbatch_loader_state, get()); }

  // Makes the next pass go on from a saved state, at any world size, batch size or thread count.
  void load_state(const std::string& saved) {
    detail::call(flatbatch_loader_load_state, get(), saved.c_str());
  }

  // As JSON: the columns; counts, times and memory so far; the latest skipped records.
  std::string describe() const { return detail::json_of(flatbatch_loader_describe, get()); }
  std::string stats() const { return detail::json_of(flatbatch_loader_stats, get()); }
  std::string errors() const { return detail::json_of(flatbatch_loader_errors, get()); }

  // Tells the threads to stop, without waiting for them.
  void stop() { detail::call(flatbatch_loader_stop, get()); }

  // Stops the threads and waits for them, as the destructor does. Batches stay valid.
  void close() { detail::call(flatbatch_loader_close, get()); }

  const flatbatch_loader* get() const { return handle_.get(); }

 private:
  template <class Function, class... Arguments>
  std::optional<Batch> batch_from(Function function, Arguments... arguments) const {
    auto batch = detail::make<flatbatch_batch>(function, get(), arguments...);
    return batch ? std::optional<Batch>(std::in_place, batch.release()) : std::nullopt;
  }

  detail::Owned<flatbatch_loader> handle_;
};

}  // namespace flatbatch

#endif  // FLATBATCH_HPP
