// flatbatch for LibTorch: columns as tensors, on the host or on a GPU.
//
//   flatbatch::DeviceLoader loader(spec_json, torch::kCUDA);
//   for (auto& batch : loader) {
//     torch::Tensor x = flatbatch::tensor(batch, "image");
//     std::string_view path = batch.strings("path")[0];
//   }
//
// flatbatch::tensor and flatbatch::tensors take the batches of a plain flatbatch::Loader too.

#ifndef FLATBATCH_TORCH_HPP
#define FLATBATCH_TORCH_HPP

#include <ATen/ops/addcmul.h>
#include <ATen/ops/empty_like.h>

#include <cmath>

#include "flatbatch/cuda.hpp"
#include "flatbatch/upload.hpp"

namespace flatbatch {

namespace detail {
template <class Gpu>
class DeviceLoader;
}

// A batch whose numbers are on the loader's device, and whose strings are on the host. It holds
// none of the pinned memory that the numbers came from.
class DeviceBatch {
 public:
  // The number of samples.
  size_t rows() const { return rows_; }

  // A column of text or of bytes, which is valid for as long as the batch.
  Strings strings(const std::string& name) const& {
    const Column& found = checked(name, FLATBATCH_TEXT);
    return {found.values.const_data_ptr(), found.offsets.const_data_ptr<int64_t>(), rows_};
  }
  void strings(const std::string&) const&& = delete;

  // Which records were skipped in this batch, and why.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  template <class Gpu>
  friend class detail::DeviceLoader;
  friend at::Tensor tensor(const DeviceBatch&, const std::string&);
  friend std::vector<at::Tensor> tensors(const DeviceBatch&, const std::string&);

  struct Column {
    std::string name;
    int32_t layout;
    bool channels_last;
    at::Tensor values, offsets, shapes;
  };

  // `values` has those of each column that has been uploaded. The rest are taken from `host`.
  DeviceBatch(const Batch& host, std::vector<at::Tensor> values)
      : rows_(host.rows()), warnings_(host.warnings()) {
    values.resize(host.columns());
    for (size_t index = 0; index < values.size(); ++index) {
      const flatbatch_column source = host.column(index);
      const auto part = [&](int32_t which, bool wanted) {
        return wanted ? detail::retained(host, index, which) : at::Tensor();
      };
      columns_.push_back({source.name, source.layout, source.channels_last != 0,
                          values[index].defined() ? values[index] : part(FLATBATCH_VALUES, true),
                          part(FLATBATCH_OFFSETS, source.layout != FLATBATCH_DENSE),
                          part(FLATBATCH_SHAPES, source.layout == FLATBATCH_RAGGED)});
    }
  }

  const Column& checked(const std::string& name, int32_t layout) const {
    std::string choices;
    for (const Column& column : columns_) {
      if (column.name != name) continue;
      detail::check_layout(name, column.layout, layout);
      return column;
    }
    for (const Column& column : columns_) choices += (choices.empty() ? "" : ", ") + column.name;
    throw Error(FLATBATCH_ERROR_SPEC,
                "there is no column \"" + name + "\".\nThe choices are: " + choices + ".");
  }

  size_t rows_;
  std::vector<std::string> warnings_;
  std::vector<Column> columns_;
};

// A dense column on the device. It is ready for the stream that was current when the batch came.
inline at::Tensor tensor(const DeviceBatch& batch, const std::string& name) {
  return batch.checked(name, FLATBATCH_DENSE).values;
}

// A ragged column on the device, as a view for each row.
inline std::vector<at::Tensor> tensors(const DeviceBatch& batch, const std::string& name) {
  const auto& found = batch.checked(name, FLATBATCH_RAGGED);
  return detail::row_views(found.values, found.offsets, found.shapes, found.channels_last);
}

namespace detail {

// A loader whose batches come on a device. The next batch is copied on a side stream while the
// model works on this one. On the CPU nothing is copied. One thread at a time may take batches.
template <class Gpu>
class DeviceLoader : private Loader {
 public:
  DeviceLoader(const std::string& spec, at::Device device, const Options& options = {})
      : DeviceLoader(device.is_cpu() ? nullptr
                                     : std::make_unique<Upload<Gpu>>(Gpu(device), options.hooks),
                     spec, options) {}

  // A device without an index is the current one at the first batch, or at the first call of this.
  at::Device device() const { return upload_ ? upload_->gpu().device() : at::Device(at::kCPU); }

  // Gives a dense column of uint8 images as (x / 255 - mean) / std, worked out on the device. That
  // moves a quarter of the bytes of a "normalize" op. Each has one number, or one for each channel.
  void normalize(const std::string& column, std::vector<double> mean, std::vector<double> deviation,
                 at::ScalarType dtype = at::kFloat) {
    const auto finite = [](double number) { return std::isfinite(number); };
    const auto usable = [&](double number) { return finite(number) && number != 0; };
    if (mean.empty() || deviation.empty() || !std::all_of(mean.begin(), mean.end(), finite) ||
        !std::all_of(deviation.begin(), deviation.end(), usable) || !at::isFloatingType(dtype)) {
      throw Error(FLATBATCH_ERROR_SPEC, "normalize(\"" + column +
                                            "\"): mean and std must be finite, std cannot be 0, "
                                            "and the dtype must be a float.");
    }
    const auto as_tensor = [&](std::vector<double>& numbers) {
      const auto count = static_cast<int64_t>(numbers.size());
      return at::from_blob(numbers.data(), {count, 1, 1}, at::kDouble);
    };
    if (mean.size() != deviation.size() && mean.size() != 1 && deviation.size() != 1) {
      throw Error(FLATBATCH_ERROR_SPEC, "normalize(\"" + column +
                                            "\"): mean and std differ in length.\nGive one "
                                            "number, or one for each channel.");
    }
    const at::Tensor gain = as_tensor(deviation).reciprocal();
    const at::Tensor offset = as_tensor(mean).mul(gain).neg().to(at::kFloat);
    normalizers_[column] = {gain.div(255).to(at::kFloat), offset, dtype};
  }

  Pass<DeviceLoader, DeviceBatch> begin() { return Pass<DeviceLoader, DeviceBatch>(*this); }
  Pass<DeviceLoader, DeviceBatch> end() { return {}; }

  // Waits for the pass's next batch. There is none at its end.
  std::optional<DeviceBatch> next() {
    if (upload_) {
      upload_->wait_for_copies();
      upload_->throttle();
    }
    const std::optional<Batch> host = Loader::next();
    if (!host) return std::nullopt;
    DeviceBatch batch(*host, upload_ ? upload_->receive(*host) : std::vector<at::Tensor>());
    for (auto& [name, normalizer] : normalizers_) {
      at::Tensor& values = batch.columns_[host->find(name)].values;
      values = normalized(name, tensor(batch, name), normalizer);
    }
    if (const auto upcoming = upload_ ? peek() : std::nullopt) upload_->send(*upcoming);
    return batch;
  }

  // Waits for the copies and the threads. Batches stay valid.
  void close() {
    if (upload_) upload_->wait_for_copies();
    Loader::close();
  }

  // A batch that has only been copied ahead counts in none of these.
  using Loader::describe;
  using Loader::errors;
  using Loader::load_state;
  using Loader::set_epoch;
  using Loader::epoch;
  using Loader::next_steps;
  using Loader::start_epoch;
  using Loader::state;
  using Loader::stats;
  using Loader::steps;
  using Loader::stop;

 private:
  struct Normalizer {
    at::Tensor gain, offset;
    at::ScalarType dtype;
  };

  DeviceLoader(std::unique_ptr<Upload<Gpu>> upload, const std::string& spec, Options options)
      : Loader(spec, with_hooks(std::move(options), upload.get())), upload_(std::move(upload)) {}

  static Options with_hooks(Options options, const Upload<Gpu>* upload) {
    if (upload) options.hooks = upload->hooks();
    return options;
  }

  at::Tensor normalized(const std::string& name, const at::Tensor& pixels, Normalizer& normalizer) {
    const int64_t channels = normalizer.offset.size(0);
    if (pixels.scalar_type() != at::kByte || pixels.dim() < 4 ||
        (channels != 1 && channels != pixels.size(-3))) {
      throw Error(FLATBATCH_ERROR_SPEC,
                  c10::str("normalize(\"", name, "\") has numbers for uint8 images of ", channels,
                           " channels, but the column is ", pixels.scalar_type(), pixels.sizes(),
                           ".\nLeave \"normalize\" and \"to_float\" out of the spec, and give one "
                           "number, or one for each channel."));
    }
    if (upload_) {
      // These are copied with the first batch. The copy blocks, so any stream may use them after.
      normalizer.gain = normalizer.gain.to(pixels.device());
      normalizer.offset = normalizer.offset.to(pixels.device());
      upload_->gpu().share(normalizer.gain);
      upload_->gpu().share(normalizer.offset);
    }
    at::Tensor result = at::empty_like(pixels, pixels.options().dtype(normalizer.dtype));
    return at::addcmul_out(result, normalizer.offset, pixels, normalizer.gain);
  }

  std::unique_ptr<Upload<Gpu>> upload_;
  std::unordered_map<std::string, Normalizer> normalizers_;
};

}  // namespace detail

using DeviceLoader = detail::DeviceLoader<detail::Cuda>;

}  // namespace flatbatch

#endif  // FLATBATCH_TORCH_HPP
