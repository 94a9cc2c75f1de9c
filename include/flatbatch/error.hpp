// Statuses as exceptions, and handles that release themselves. Include <flatbatch.hpp>.

#ifndef FLATBATCH_ERROR_HPP
#define FLATBATCH_ERROR_HPP

#include <memory>
#include <stdexcept>
#include <string>

#include "../flatbatch.h"

namespace flatbatch {

// The exception that flatbatch throws. The message gives the location, the cause and the remedy.
class Error : public std::runtime_error {
 public:
  Error(int32_t status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  // One of FLATBATCH_ERROR_*.
  int32_t status() const noexcept { return status_; }

 private:
  int32_t status_;
};

namespace detail {

struct Release {
  void operator()(flatbatch_batch* batch) const { flatbatch_batch_release(batch); }
  void operator()(flatbatch_dataset* dataset) const { flatbatch_dataset_release(dataset); }
  void operator()(flatbatch_error* error) const { flatbatch_error_release(error); }
  void operator()(flatbatch_loader* loader) const { flatbatch_loader_release(loader); }
  void operator()(flatbatch_op* op) const { flatbatch_op_release(op); }
  void operator()(flatbatch_text* text) const { flatbatch_text_release(text); }
  void operator()(DLManagedTensorVersioned* tensor) const { flatbatch_tensor_release(tensor); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

// Calls a C function whose last argument takes an error, and throws that error.
template <class Function, class... Arguments>
int32_t call(Function function, Arguments... arguments) {
  flatbatch_error* error = nullptr;
  const int32_t status = function(arguments..., &error);
  const Owned<flatbatch_error> owned(error);
  if (status < 0) throw Error(status, flatbatch_error_message(error));
  return status;
}

// Calls a C function that gives a handle, which is null if the function has none to give.
template <class T, class Function, class... Arguments>
Owned<T> make(Function function, Arguments... arguments) {
  T* handle = nullptr;
  call(function, arguments..., &handle);
  return Owned<T>(handle);
}

// Calls a C function that returns JSON.
template <class Function, class Handle>
std::string json_of(Function function, const Handle* handle) {
  return flatbatch_text_data(make<flatbatch_text>(function, handle).get());
}

// One of the ABI's structs, with its size set and all else zero.
template <class Struct>
Struct sized() {
  Struct value{};
  value.size = sizeof value;
  return value;
}

}  // namespace detail
}  // namespace flatbatch

#endif  // FLATBATCH_ERROR_HPP
