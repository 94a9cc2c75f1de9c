// Records whose every byte follows from their number, so that a test knows what to expect.

#ifndef RECORDS_HPP
#define RECORDS_HPP

#include <flatbatch.hpp>

constexpr int64_t kSide = 96, kPixels = kSide * kSide * 3;

// `image` is [H, W, C]. Four of them are too large to be copied when they are kept.
inline uint8_t level(int64_t record, int64_t at) { return static_cast<uint8_t>(record * 7 + at); }
inline std::string name_of(int64_t record) { return "record " + std::to_string(record); }
// `boxes` is [record % 4, 2], all of them the record's number.
inline int64_t boxes_of(int64_t record) { return record % 4; }

inline flatbatch::Options records(uint64_t count) {
  const auto read = [](uint64_t number, size_t field, flatbatch::Sample& sample) {
    const auto record = static_cast<int64_t>(number);
    if (field == 0) {
      uint8_t* image = sample.allocate<uint8_t>({kSide, kSide, 3});
      for (int64_t at = 0; at < kPixels; ++at) image[at] = level(record, at);
    } else if (field == 1) {
      float* boxes = sample.allocate<float>({boxes_of(record), 2});
      std::fill_n(boxes, 2 * boxes_of(record), static_cast<float>(record));
    } else {
      sample.set(name_of(record));
    }
  };
  flatbatch::Options options;
  options.dataset = flatbatch::Dataset::from_source(
      count, R"({"image": "uint8[96, 96, 3]", "boxes": "float32[?, 2]", "name": "text"})", read);
  return options;
}

inline const std::string kSpec = R"({
  "columns": {"n": "_index", "image": "image", "boxes": "boxes", "name": "name"},
  "batch_size": 4, "shuffle": true, "threads": 2})";

#endif  // RECORDS_HPP
