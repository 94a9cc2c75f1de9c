// Your own ops and hooks, and the arguments of sources and ops. Include <flatbatch.hpp>.

#ifndef FLATBATCH_CALLBACKS_HPP
#define FLATBATCH_CALLBACKS_HPP

#include <algorithm>
#include <exception>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "views.hpp"

namespace flatbatch {

// Throw this from a source or an op to mark its record as bad, which "on_error": "skip" skips.
// No other exception is ever skipped.
class BadRecord : public Error {
 public:
  explicit BadRecord(const std::string& cause) : Error(FLATBATCH_ERROR_DATA, cause) {}
};

// The value that a source or an op is making. It is valid during that call.
class Sample {
 public:
  explicit Sample(flatbatch_sample* sample) : sample_(sample) {}

  // A zeroed buffer for the result, in row-major order. T and the shape must be the declared ones,
  // and a single number has no shape.
  template <class T>
  T* allocate(std::initializer_list<int64_t> shape = {}) {
    return allocate<T>(shape.begin(), shape.size());
  }

  template <class T>
  T* allocate(const int64_t* shape, size_t axes) {
    void* data = nullptr;
    detail::call(flatbatch_sample_allocate, sample_, detail::dtype_of<T>(), shape, axes, &data);
    return static_cast<T*>(data);
  }

  // Sets the result to a copy of text or bytes.
  void set(std::string_view bytes) {
    std::copy(bytes.begin(), bytes.end(), allocate<uint8_t>({static_cast<int64_t>(bytes.size())}));
  }

  // An op's next 64 random bits, which depend only on the seed, epoch, record and column.
  uint64_t random() {
    uint64_t bits = 0;
    detail::call(flatbatch_sample_random, sample_, &bits);
    return bits;
  }

 private:
  flatbatch_sample* sample_;
};

// What an op is given. It is valid during that call.
class Input {
 public:
  explicit Input(const DLTensor& tensor) : tensor_(tensor) {}

  // An array, or an image as [H, W, C].
  template <class T>
  View<const T> array() const {
    const auto axes = static_cast<size_t>(tensor_.ndim);
    return {detail::elements<T>(tensor_, nullptr), tensor_.shape, axes};
  }

  // Text or bytes.
  std::string_view string() const {
    const auto bytes = array<uint8_t>();
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

 private:
  const DLTensor& tensor_;
};

namespace detail {

// Runs a callback's body, and turns what it throws into a status.
template <class Body>
int32_t catch_to_status(flatbatch_sample* raw, Body body) noexcept {
  try {
    Sample sample(raw);
    body(sample);
    return FLATBATCH_OK;
  } catch (const Error& error) {
    return flatbatch_sample_fail(raw, error.status(), error.what());
  } catch (const std::exception& error) {
    return flatbatch_sample_fail(raw, FLATBATCH_ERROR_BUG, error.what());
  } catch (...) {
    return flatbatch_sample_fail(raw, FLATBATCH_ERROR_BUG, "it threw what is not a std::exception");
  }
}

// A struct of callbacks whose `user_data` is `state`, for the library to take over.
template <class Callbacks, class State>
Callbacks with_user_data(State state) {
  auto callbacks = sized<Callbacks>();
  callbacks.user_data = new State(std::move(state));
  callbacks.destroy = [](void* data) { delete static_cast<State*>(data); };
  return callbacks;
}

}  // namespace detail

// Your own op, which a spec names as {"op": name}. Copies share it.
class Op {
 public:
  // It is called on several of the loader's threads at once.
  using Apply = std::function<void(Input, Sample&)>;

  // `input` and `output` are types, such as "text" or "float32[3, ?]". `is_random` says that it
  // calls Sample::random.
  Op(const std::string& name, const std::string& input, const std::string& output, Apply apply,
     bool is_random = false) {
    auto callbacks = detail::with_user_data<flatbatch_op_callbacks>(std::move(apply));
    callbacks.name = name.c_str();
    callbacks.input = input.c_str();
    callbacks.output = output.c_str();
    callbacks.is_random = is_random;
    callbacks.apply = [](void* data, const DLTensor* value, flatbatch_sample* raw) {
      const auto& function = *static_cast<const Apply*>(data);
      return detail::catch_to_status(raw, [&](Sample& sample) { function(Input(*value), sample); });
    };
    handle_ = detail::make<flatbatch_op>(flatbatch_op_new, &callbacks);
  }

  const flatbatch_op* get() const { return handle_.get(); }

 private:
  std::shared_ptr<flatbatch_op> handle_;
};

// Callbacks on a loader's memory and threads. These are called from any thread, with the
// loader's locks held, so they must not call flatbatch. See flatbatch_hooks.
class Hooks {
 public:
  virtual ~Hooks() = default;
  virtual void slab_mapped(void* /*start*/, size_t /*bytes*/) noexcept {}
  virtual void slab_unmapped(void* /*start*/, size_t /*bytes*/) noexcept {}
  virtual void thread_started(size_t /*index*/) noexcept {}
  virtual void thread_stopped(size_t /*index*/) noexcept {}
};

namespace detail {

template <auto hook, class... Arguments>
void forward_to(void* hooks, Arguments... arguments) {
  (static_cast<std::shared_ptr<Hooks>*>(hooks)->get()->*hook)(arguments...);
}

inline flatbatch_hooks c_hooks(std::shared_ptr<Hooks> hooks) {
  auto callbacks = with_user_data<flatbatch_hooks>(std::move(hooks));
  callbacks.slab_mapped = forward_to<&Hooks::slab_mapped, void*, size_t>;
  callbacks.slab_unmapped = forward_to<&Hooks::slab_unmapped, void*, size_t>;
  callbacks.thread_started = forward_to<&Hooks::thread_started, size_t>;
  callbacks.thread_stopped = forward_to<&Hooks::thread_stopped, size_t>;
  return callbacks;
}

}  // namespace detail
}  // namespace flatbatch

#endif  // FLATBATCH_CALLBACKS_HPP
