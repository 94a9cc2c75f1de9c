// Trains a small network, on a GPU if there is one.
//
//   train                  on stripes that it draws itself, through a source of its own
//   train FOLDER CLASSES   on a folder of images, with a folder in it for each class

#include <torch/torch.h>

#include <flatbatch_torch.hpp>
#include <iomanip>
#include <iostream>
#include <random>
#include <sstream>

namespace nn = torch::nn;

constexpr int kEpochs = 5, kSide = 48, kPatterns = 3;

// Noisy stripes that run across, run down, or cross each other. The label says which.
flatbatch::Dataset stripes() {
  const auto read = [](uint64_t record, size_t field, flatbatch::Sample& sample) {
    const int64_t label = record % kPatterns;
    if (field == 1) {
      *sample.allocate<int64_t>() = label;
      return;
    }
    std::minstd_rand noise(record + 1);
    uint8_t* level = sample.allocate<uint8_t>({kSide, kSide, 3});
    for (int at = 0; at < kSide * kSide * 3; ++at) {
      const int across = at / 3 / kSide / 4 % 2, down = at / 3 % kSide / 4 % 2;
      level[at] = 128 * (label == 0 ? across : label == 1 ? down : across ^ down) + noise() % 128;
    }
  };
  return flatbatch::Dataset::from_source(384, R"({"image": "uint8[48, 48, 3]", "label": "int64"})",
                                         read);
}

void train(const flatbatch::Dataset& data, bool encoded, int64_t classes) {
  const std::string spec = R"({
    "batch_size": 32, "shuffle": true,
    "columns": {
      "label": "label",
      "image": {"field": "image", "ops": [)" +
                           std::string(encoded ? R"({"op": "decode_image"},)" : "") + R"(
        {"op": "random_resized_crop", "size": 32, "scale": [0.5, 1.0]},
        {"op": "random_horizontal_flip"}]}}})";
  flatbatch::Options options;
  options.dataset = data;
  flatbatch::DeviceLoader loader(spec, torch::cuda::is_available() ? torch::kCUDA : torch::kCPU,
                                 options);
  // The images travel as uint8, and become floats on the device.
  loader.normalize("image", {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});

  torch::manual_seed(0);
  nn::Sequential model(nn::Conv2d(nn::Conv2dOptions(3, 16, 5).stride(2)), nn::ReLU(),
                       nn::Conv2d(nn::Conv2dOptions(16, 32, 3).stride(2)), nn::ReLU(),
                       nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(32, classes));
  model->to(loader.device());
  torch::optim::Adam optimizer(model->parameters(), 3e-3);

  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    torch::Tensor total = torch::zeros({}, loader.device());
    for (auto& batch : loader) {
      const torch::Tensor images = flatbatch::tensor(batch, "image");
      const torch::Tensor labels = flatbatch::tensor(batch, "label");
      const torch::Tensor loss = torch::cross_entropy_loss(model->forward(images), labels);
      optimizer.zero_grad();
      loss.backward();
      optimizer.step();
      total += loss.detach();
    }
    std::cout << "epoch " << epoch << " on " << loader.device() << ": loss "
              << total.item<double>() / loader.steps() << std::endl;
  }
}

int main(int argc, char** argv) try {
  if (argc == 1) {
    train(stripes(), false, kPatterns);
  } else if (argc == 3) {
    std::ostringstream source;
    source << R"({"path": )" << std::quoted(argv[1]) << "}";
    train(flatbatch::Dataset::open(source.str()), true, std::stol(argv[2]));
  } else {
    std::cerr << "usage: train [FOLDER CLASSES]\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
