// As dump.c, through the typed views.

#include <cstdio>
#include <flatbatch.hpp>

template <class Values>
static void write(const Values& values) {
  fwrite(values.data(), sizeof *values.data(), values.size(), stdout);
}

int main(int, char** argv) {
  flatbatch::Loader loader(argv[1]);
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (auto& batch : loader) {
      write(batch.dense<float>("image"));
      for (const auto row : batch.ragged<uint8_t>("small")) write(row);
      write(batch.dense<int64_t>("label"));
      for (const std::string_view row : batch.strings("path")) write(row);
    }
  }
}
