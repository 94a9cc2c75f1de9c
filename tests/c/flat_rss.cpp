// Reads 5 million records, and prints the resident memory in KiB after each 250,000. With an
// argument, it leaks each batch's labels, which is 8 bytes for each record.

#include <flatbatch.hpp>
#include <fstream>

#include "check.h"

static long resident_kib() {
  std::ifstream status("/proc/self/smaps_rollup");
  for (std::string word; status >> word && word != "Rss:";) continue;
  long kib = 0;
  CHECK(status >> kib);
  return kib;
}

int main(int argc, char**) {
  const auto read = [](uint64_t record, size_t field, flatbatch::Sample& sample) {
    if (field == 0) return sample.set("images/train/" + std::to_string(record) + ".jpg");
    const int64_t length = field == 1 ? 16 : record % 9;
    std::fill_n(sample.allocate<float>({length}), length, static_cast<float>(record));
  };
  const auto label = [](flatbatch::Input input, flatbatch::Sample& sample) {
    *sample.allocate<int64_t>() = input.array<int64_t>()[0] % 1000;
  };
  flatbatch::Options options;
  options.dataset = flatbatch::Dataset::from_source(
      1000000, R"({"path": "text", "x": "float32[16]", "tokens": "float32[?]"})", read);
  options.ops = {{"label", "int64", "int64", label}};
  flatbatch::Loader loader(R"({"batch_size": 250, "shuffle": true, "threads": 2, "columns": {
    "label": {"field": "_index", "ops": [{"op": "label"}]},
    "path": "path", "x": "x", "tokens": "tokens"}})", options);

  int64_t records = 0, sum = 0;
  for (int epoch = 0; epoch < 5; ++epoch) {
    for (auto& batch : loader) {
      for (const int64_t found : batch.dense<int64_t>("label")) sum += found;
      CHECK(batch.strings("path")[0].size() > 16 && batch.ragged<float>("tokens").size() == 250);
      flatbatch::Retained labels = batch.retain(0);
      if (argc > 1) labels.release();
      if ((records += 250) % 250000 == 0) printf("%ld\n", resident_kib());
    }
  }
  CHECK(records == 5000000 && sum == records * 999 / 2);
}
