// Typed views of buffers that something else owns. Include <flatbatch.hpp>.

#ifndef FLATBATCH_VIEWS_HPP
#define FLATBATCH_VIEWS_HPP

#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>
#include <type_traits>

#include "error.hpp"

namespace flatbatch {

// The bits of a float16 and of a bfloat16, for which C++17 has no type.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

namespace detail {

template <class T>
constexpr DLDataType dtype_of() {
  using U = std::remove_cv_t<T>;
  constexpr bool is_half = std::is_same_v<U, Float16>, is_bfloat = std::is_same_v<U, BFloat16>;
  static_assert(std::is_arithmetic_v<U> || is_half || is_bfloat, "a column cannot hold this type");
  constexpr uint8_t code = std::is_same_v<U, bool>                  ? kDLBool
                           : is_bfloat                              ? kDLBfloat
                           : is_half || std::is_floating_point_v<U> ? kDLFloat
                           : std::is_signed_v<U>                    ? kDLInt
                                                                    : kDLUInt;
  return {code, 8 * sizeof(U), 1};
}

inline std::string dtype_name(DLDataType dtype) {
  if (dtype.code == kDLBool) return "bool";
  const char* family[] = {"int", "uint", "float", "", "bfloat"};
  return family[dtype.code] + std::to_string(dtype.bits);
}

// The elements of `tensor`, if they are of type T. `name` is its column's, if it has one.
template <class T>
const T* elements(const DLTensor& tensor, const char* name) {
  constexpr DLDataType wanted = dtype_of<T>();
  if (tensor.dtype.code != wanted.code || tensor.dtype.bits != wanted.bits) {
    const auto subject = name ? "column \"" + std::string(name) + '"' : std::string("the input");
    throw Error(FLATBATCH_ERROR_SPEC, subject + " holds " + dtype_name(tensor.dtype) +
                                          ", but is read as " + dtype_name(wanted) + ".");
  }
  return static_cast<const T*>(tensor.data);
}

inline void check_row(size_t row, size_t rows) {
  if (row >= rows) {
    throw Error(FLATBATCH_ERROR_SPEC, "there is no row " + std::to_string(row) + " in " +
                                          std::to_string(rows) + " rows.");
  }
}

// Iterates over a column whose `[row]` returns a view by value.
template <class Column, class Row>
class RowIterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = Row;
  using difference_type = std::ptrdiff_t;
  using pointer = void;
  using reference = Row;

  RowIterator() = default;
  RowIterator(const Column* column, size_t row) : column_(column), row_(row) {}
  Row operator*() const { return (*column_)[row_]; }
  RowIterator& operator++() { return *this = {column_, row_ + 1}; }
  RowIterator operator++(int) { return {column_, row_++}; }
  bool operator==(const RowIterator& other) const { return row_ == other.row_; }
  bool operator!=(const RowIterator& other) const { return row_ != other.row_; }

 private:
  const Column* column_ = nullptr;
  size_t row_ = 0;
};

}  // namespace detail

// Elements that lie back to back, and their shape. `[i]` and iteration go through the elements in
// the order of memory, which for an image with "channels_last" is [H, W, C].
template <class T>
class View {
 public:
  View(T* data, const int64_t* shape, size_t axes) : data_(data), shape_(shape), axes_(axes) {
    for (size_t axis = 0; axis < axes; ++axis) size_ *= static_cast<size_t>(shape[axis]);
  }

  T* data() const { return data_; }
  // The number of elements.
  size_t size() const { return size_; }
  size_t axes() const { return axes_; }
  // The extent of each of the axes.
  const int64_t* shape() const { return shape_; }

  T& operator[](size_t index) const { return data_[index]; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }

  // One row of a dense column: all that lies under `index` on the first axis.
  View row(size_t index) const {
    const size_t rows = axes_ ? static_cast<size_t>(shape_[0]) : 0;
    detail::check_row(index, rows);
    return {data_ + index * (size_ / rows), shape_ + 1, axes_ - 1};
  }

 private:
  T* data_;
  const int64_t* shape_;
  size_t axes_;
  size_t size_ = 1;
};

// A column whose rows differ in shape.
template <class T>
class Ragged {
 public:
  Ragged(const T* values, const int64_t* offsets, const int64_t* shapes, size_t rows, size_t axes)
      : values_(values), offsets_(offsets), shapes_(shapes), rows_(rows), axes_(axes) {}

  // The number of rows.
  size_t size() const { return rows_; }
  View<const T> operator[](size_t row) const {
    detail::check_row(row, rows_);
    return {values_ + offsets_[row], shapes_ + row * axes_, axes_};
  }
  detail::RowIterator<Ragged, View<const T>> begin() const { return {this, 0}; }
  detail::RowIterator<Ragged, View<const T>> end() const { return {this, rows_}; }

 private:
  const T* values_;
  const int64_t *offsets_, *shapes_;
  size_t rows_, axes_;
};

// A column of text or of raw bytes. Its rows do not end in a NUL.
class Strings {
 public:
  Strings(const void* data, const int64_t* offsets, size_t rows)
      : data_(static_cast<const char*>(data)), offsets_(offsets), rows_(rows) {}

  // The number of rows.
  size_t size() const { return rows_; }
  std::string_view operator[](size_t row) const {
    detail::check_row(row, rows_);
    return {data_ + offsets_[row], static_cast<size_t>(offsets_[row + 1] - offsets_[row])};
  }
  detail::RowIterator<Strings, std::string_view> begin() const { return {this, 0}; }
  detail::RowIterator<Strings, std::string_view> end() const { return {this, rows_}; }

 private:
  const char* data_;
  const int64_t* offsets_;
  size_t rows_;
};

}  // namespace flatbatch

#endif  // FLATBATCH_VIEWS_HPP
