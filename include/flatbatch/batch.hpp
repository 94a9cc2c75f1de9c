// A batch and its columns. Include <flatbatch.hpp>.

#ifndef FLATBATCH_BATCH_HPP
#define FLATBATCH_BATCH_HPP

#include <string>
#include <utility>
#include <vector>

#include "views.hpp"

namespace flatbatch {

// One buffer of a column, which stays valid without its batch and its loader. It may be dropped
// on any thread. `release()` hands it to a DLPack consumer.
using Retained = detail::Owned<DLManagedTensorVersioned>;

namespace detail {

// Throws unless a column of this `layout` can be read as `wanted`. Bytes count as text.
inline void check_layout(const std::string& name, int32_t layout, int32_t wanted) {
  const auto kind = [](int32_t code) { return code == FLATBATCH_BYTES ? FLATBATCH_TEXT : code; };
  if (kind(layout) == wanted) return;
  const char* names[] = {"dense", "ragged", "strings"};
  const char* remedies[] = {"Use dense<T>(), or flatbatch::tensor().",
                            "Use ragged<T>() or flatbatch::tensors(), or fix its shape with an op.",
                            "Use strings()."};
  throw Error(FLATBATCH_ERROR_SPEC, "column \"" + name + "\" is " + names[kind(layout)] +
                                        ", but is read as " + names[wanted] + ".\n" +
                                        remedies[kind(layout)]);
}

}  // namespace detail

// Typed columns in flat buffers, which go back to the loader when the batch is destroyed. It stays
// valid after its loader is gone, and its views are valid for as long as it is.
class Batch {
 public:
  // Takes over a batch from the C ABI.
  explicit Batch(flatbatch_batch* batch) : handle_(batch) {
    detail::call(flatbatch_batch_describe, get(), &info_);
  }

  // The number of samples.
  size_t rows() const { return info_.rows; }
  // The number of columns.
  size_t columns() const { return info_.columns; }
  // A number that no other batch has. See Loader::peek.
  uint64_t serial() const { return info_.serial; }

  // The number of the column called `name`, which is the same in every batch of a loader.
  size_t find(const std::string& name) const {
    size_t index = 0;
    detail::call(flatbatch_batch_find, get(), name.c_str(), &index);
    return index;
  }

  // A column's name, layout and buffers, untyped.
  flatbatch_column column(size_t index) const {
    auto column = detail::sized<flatbatch_column>();
    detail::call(flatbatch_batch_column, get(), index, &column);
    return column;
  }

  // A dense column, of shape [rows, ...].
  template <class T>
  View<const T> dense(const std::string& name) const& {
    const DLTensor values = checked(name, FLATBATCH_DENSE).values;
    const auto axes = static_cast<size_t>(values.ndim);
    return {detail::elements<T>(values, name.c_str()), values.shape, axes};
  }

  template <class T>
  Ragged<T> ragged(const std::string& name) const& {
    const auto found = checked(name, FLATBATCH_RAGGED);
    return {detail::elements<T>(found.values, name.c_str()),
            static_cast<const int64_t*>(found.offsets.data),
            static_cast<const int64_t*>(found.shapes.data), rows(),
            static_cast<size_t>(found.shapes.shape[1])};
  }

  // A column of text or of bytes.
  Strings strings(const std::string& name) const& {
    const auto found = checked(name, FLATBATCH_TEXT);
    return {found.values.data, static_cast<const int64_t*>(found.offsets.data), rows()};
  }

  // A view of a temporary batch would dangle.
  template <class T>
  void dense(const std::string&) const&& = delete;
  template <class T>
  void ragged(const std::string&) const&& = delete;
  void strings(const std::string&) const&& = delete;

  // Keeps one buffer on its own: FLATBATCH_VALUES, FLATBATCH_OFFSETS or FLATBATCH_SHAPES. One
  // under 64 KiB is copied, and a larger one is shared.
  Retained retain(size_t index, int32_t part = FLATBATCH_VALUES) const {
    return detail::make<DLManagedTensorVersioned>(flatbatch_batch_retain, get(), index, part);
  }

  // Which records were skipped in this batch, and why.
  std::vector<std::string> warnings() const {
    std::vector<std::string> messages;
    for (size_t index = 0; index < info_.skipped; ++index) {
      const char* message = nullptr;
      detail::call(flatbatch_batch_warning, get(), index, &message);
      messages.emplace_back(message);
    }
    return messages;
  }

  const flatbatch_batch* get() const { return handle_.get(); }

 private:
  flatbatch_column checked(const std::string& name, int32_t layout) const {
    const auto found = column(find(name));
    detail::check_layout(name, found.layout, layout);
    return found;
  }

  detail::Owned<flatbatch_batch> handle_;
  flatbatch_batch_info info_ = detail::sized<flatbatch_batch_info>();
};

}  // namespace flatbatch

#endif  // FLATBATCH_BATCH_HPP
