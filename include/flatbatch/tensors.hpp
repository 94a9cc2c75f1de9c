// A batch's columns as LibTorch tensors on the host. Include <flatbatch_torch.hpp>.

#ifndef FLATBATCH_TENSORS_HPP
#define FLATBATCH_TENSORS_HPP

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include <vector>

#include "../flatbatch.hpp"

namespace flatbatch {
namespace detail {

inline at::ScalarType scalar_type(DLDataType dtype) {
  const auto by_bits = [&](at::ScalarType b8, at::ScalarType b16, at::ScalarType b32,
                           at::ScalarType b64) {
    return dtype.bits == 8 ? b8 : dtype.bits == 16 ? b16 : dtype.bits == 32 ? b32 : b64;
  };
  switch (dtype.code) {
    case kDLInt:
      return by_bits(at::kChar, at::kShort, at::kInt, at::kLong);
    case kDLUInt:
      return by_bits(at::kByte, at::kUInt16, at::kUInt32, at::kUInt64);
    case kDLFloat:
      return by_bits(at::ScalarType::Undefined, at::kHalf, at::kFloat, at::kDouble);
    case kDLBfloat:
      return at::kBFloat16;
    default:
      return at::kBool;
  }
}

// One buffer of a column as a tensor, which keeps that buffer alive and no other.
inline at::Tensor retained(const Batch& batch, size_t index, int32_t part) {
  Retained owner = batch.retain(index, part);
  const DLTensor& buffer = owner->dl_tensor;
  const auto axes = static_cast<size_t>(buffer.ndim);
  const auto drop = [](void* tensor) { Release()(static_cast<DLManagedTensorVersioned*>(tensor)); };
  return at::for_blob(buffer.data, at::IntArrayRef(buffer.shape, axes))
      .strides(at::IntArrayRef(buffer.strides, axes))
      .options(at::TensorOptions().dtype(scalar_type(buffer.dtype)))
      .context(owner.release(), drop)
      .make_tensor();
}

// A view of each row of a ragged column. `offsets` and `shapes` are on the host.
inline std::vector<at::Tensor> row_views(const at::Tensor& values, const at::Tensor& offsets,
                                         const at::Tensor& shapes, bool channels_last) {
  const int64_t* starts = offsets.const_data_ptr<int64_t>();
  const int64_t rows = shapes.size(0), axes = shapes.size(1);
  std::vector<at::Tensor> views;
  views.reserve(static_cast<size_t>(rows));
  for (int64_t row = 0; row < rows; ++row) {
    const at::IntArrayRef shape(shapes.const_data_ptr<int64_t>() + row * axes,
                                static_cast<size_t>(axes));
    const at::Tensor flat = values.slice(0, starts[row], starts[row + 1]);
    views.push_back(channels_last ? flat.view({shape[1], shape[2], shape[0]}).permute({2, 0, 1})
                                  : flat.view(shape));
  }
  return views;
}

}  // namespace detail

// A dense column as a tensor of [rows, ...]. It is valid for as long as it is kept, even after its
// batch and its loader are gone, and may be dropped on any thread. Only a column under 64 KiB is
// copied.
inline at::Tensor tensor(const Batch& batch, const std::string& name) {
  const size_t index = batch.find(name);
  detail::check_layout(name, batch.column(index).layout, FLATBATCH_DENSE);
  return detail::retained(batch, index, FLATBATCH_VALUES);
}

// A ragged column as a tensor for each row. They are views of one buffer, which any of them keeps.
inline std::vector<at::Tensor> tensors(const Batch& batch, const std::string& name) {
  const size_t index = batch.find(name);
  const flatbatch_column column = batch.column(index);
  detail::check_layout(name, column.layout, FLATBATCH_RAGGED);
  const auto part = [&](int32_t which) { return detail::retained(batch, index, which); };
  return detail::row_views(part(FLATBATCH_VALUES), part(FLATBATCH_OFFSETS),
                           part(FLATBATCH_SHAPES), column.channels_last != 0);
}

}  // namespace flatbatch

#endif  // FLATBATCH_TENSORS_HPP
