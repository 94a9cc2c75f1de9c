// Trains a small network, on a GPU if there is one.
//
//   train                  on stripes that it draws itself, through a source of its own
//   train FOLDER CLASSES   on a folder of images, with a folder in it for each class
//
//   --checkpoint FILE      resumes from this file if it exists, and saves to it
//   --steps N              stops after N more steps, as a job that runs out of time does

#include <torch/torch.h>

#include <filesystem>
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

struct Arguments {
  std::vector<std::string> positional;
  std::string checkpoint;
  int64_t steps = INT64_MAX;
};

// All that a run needs to go on exactly where it stopped. The loader's part is four numbers.
struct Run {
  nn::Sequential& model;
  torch::optim::Optimizer& optimizer;
  flatbatch::DeviceLoader& loader;
  torch::Tensor epoch_loss = torch::zeros({}, loader.device());

  void save(const std::string& path) const {
    torch::serialize::OutputArchive archive, weights, moments;
    model->save(weights);
    optimizer.save(moments);
    archive.write("model", weights);
    archive.write("optimizer", moments);
    archive.write("loader", loader.state());
    archive.write("epoch_loss", epoch_loss);
    // A job that is killed while it saves keeps its last checkpoint.
    archive.save_to(path + ".part");
    std::filesystem::rename(path + ".part", path);
  }

  void load(const std::string& path) {
    torch::serialize::InputArchive archive, weights, moments;
    c10::IValue state;
    archive.load_from(path, loader.device());
    archive.read("model", weights);
    archive.read("optimizer", moments);
    archive.read("loader", state);
    archive.read("epoch_loss", epoch_loss);
    model->load(weights);
    optimizer.load(moments);
    loader.load_state(state.toStringRef());
  }
};

void train(const flatbatch::Dataset& data, bool encoded, int64_t classes, Arguments arguments) {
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

  Run run{model, optimizer, loader};
  if (std::filesystem::exists(arguments.checkpoint)) {
    run.load(arguments.checkpoint);
    std::cout << "resuming epoch " << loader.epoch() << " with " << loader.next_steps()
              << " steps left" << std::endl;
  }

  while (loader.epoch() < kEpochs && arguments.steps > 0) {
    const uint64_t epoch = loader.epoch();
    uint64_t steps_left = loader.next_steps();
    for (auto& batch : loader) {
      const torch::Tensor images = flatbatch::tensor(batch, "image");
      const torch::Tensor labels = flatbatch::tensor(batch, "label");
      const torch::Tensor loss = torch::cross_entropy_loss(model->forward(images), labels);
      optimizer.zero_grad();
      loss.backward();
      optimizer.step();
      run.epoch_loss += loss.detach();

      const bool ends_epoch = --steps_left == 0, ends_run = --arguments.steps == 0;
      if (ends_epoch) {
        std::cout << "epoch " << epoch << " on " << loader.device() << ": loss "
                  << run.epoch_loss.item<double>() / loader.steps() << std::endl;
        run.epoch_loss.zero_();
      }
      if ((ends_epoch || ends_run) && !arguments.checkpoint.empty()) run.save(arguments.checkpoint);
      if (ends_run) break;
    }
  }
}

int main(int argc, char** argv) try {
  Arguments arguments;
  for (int at = 1; at < argc; ++at) {
    const std::string word = argv[at];
    if (word == "--checkpoint" && at + 1 < argc) {
      arguments.checkpoint = argv[++at];
    } else if (word == "--steps" && at + 1 < argc) {
      arguments.steps = std::stoll(argv[++at]);
    } else {
      arguments.positional.push_back(word);
    }
  }
  const auto& words = arguments.positional;
  if (words.empty()) {
    train(stripes(), false, kPatterns, arguments);
  } else if (words.size() == 2 && !words[0].starts_with("--")) {
    std::ostringstream source;
    source << R"({"path": )" << std::quoted(words[0]) << "}";
    train(flatbatch::Dataset::open(source.str()), true, std::stol(words[1]), arguments);
  } else {
    std::cerr << "usage: train [FOLDER CLASSES] [--checkpoint FILE] [--steps N]\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
