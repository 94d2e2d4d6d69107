// A Llama-family language model, from Hugging Face's files to new token ids. See docs/llm.md.

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>
#include <solder/solder.h>

#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <numbers>

using namespace solder;
using nlohmann::json;

struct Settings {
  std::string folder, device, dtype = "bf16";
  std::vector<int64_t> prompt;
  int count = 20, seed = 0;
  double topP = 0;
  bool hasRandomWeights = false;
};

void require(bool holds, const std::string &message) {
  if (!holds)
    throw std::runtime_error(message);
}

/// Drops the nulls, and moves the older spelling of the rotation to `rope_parameters`.
json readConfig(const std::string &path, int64_t length) {
  std::ifstream file(path);
  require(file.is_open(), "cannot read " + path);
  json config = {{"rope_theta", 10000}, {"hidden_act", "silu"}, {"partial_rotary_factor", 1}};
  config.merge_patch(json::parse(file));
  json rope = config.value("rope_scaling", config.value("rope_parameters", json::object()));
  for (const char *key : {"rope_theta", "partial_rotary_factor"})
    rope.emplace(key, config[key]);
  rope.emplace("rope_type", rope.value("type", "default"));
  config["rope_parameters"] = rope;
  const auto allow = [](json &object, const std::string &key, const std::vector<json> &values) {
    require(std::ranges::count(values, object[key]) > 0,
            "the config's " + key + " of " + object[key].dump() + " is not supported");
  };
  allow(config, "model_type", {"llama", "mistral", "qwen2"});
  allow(config, "hidden_act", {"silu"});
  allow(config, "quantization_config", {nullptr});
  allow(rope, "rope_type", {"default", "llama3"});
  allow(rope, "partial_rotary_factor", {1});
  if (config.value("use_sliding_window", true) && config.value("sliding_window", length) < length)
    allow(config, "sliding_window", {nullptr});
  return config;
}

/// The angle by which each pair of a head's elements turns from one position to the next.
Tensor frequenciesOf(const json &rope, int headSize, Device device) {
  std::vector<float> frequencies;
  for (int pair = 0; pair < headSize / 2; ++pair) {
    double frequency = std::pow(rope.at("rope_theta").get<double>(), -2.0 * pair / headSize);
    if (rope.at("rope_type") == "llama3") {
      // Pairs that turned only a few times over the original context are slowed down.
      const double context = rope.at("original_max_position_embeddings");
      const double low = rope.at("low_freq_factor"), high = rope.at("high_freq_factor");
      const double turns = context * frequency / (2 * std::numbers::pi), factor = rope.at("factor");
      frequency *= std::lerp(1 / factor, 1.0, std::clamp((turns - low) / (high - low), 0.0, 1.0));
    }
    frequencies.push_back(float(frequency));
  }
  return Tensor::from(frequencies, {frequencies.size()}, device);
}

/// Turns element i of each head's first half together with element i of its second.
Tensor rotate(Tensor x, Tensor angle) {
  Tensor low = slice(x, -1, 0, x.size(-1) / 2), high = slice(x, -1, x.size(-1) / 2);
  return concat({low * cos(angle) - high * sin(angle), high * cos(angle) + low * sin(angle)}, -1);
}

class Llama {
public:
  /// Its caches have room for `capacity` tokens.
  Llama(const Settings &settings, const json &config, int64_t capacity, Device device)
      : device(device), dtype(settings.dtype == "f32" ? DType::f32 : DType::bf16),
        epsilon(config.value("rms_norm_eps", 1e-6)), hasRandomWeights(settings.hasRandomWeights) {
    if (!hasRandomWeights)
      checkpoint = load_safetensors(settings.folder, device);
    const int hidden = config.at("hidden_size"), inner = config.at("intermediate_size");
    const int vocabulary = config.at("vocab_size"), heads = config.at("num_attention_heads");
    const int keyHeads = config.value("num_key_value_heads", heads);
    require(heads > 0, "the config has no attention heads");
    headSize = config.value("head_dim", hidden / heads);
    frequencies = frequenciesOf(config.at("rope_parameters"), headSize, device);

    embedding = weight("model.embed_tokens", {vocabulary, hidden});
    finalNorm = weight("model.norm", {hidden});
    const bool isTied = config.value("tie_word_embeddings", false);
    head = isTied ? Linear{embedding} : linear("lm_head", vocabulary, hidden);
    for (int index = 0; index < config.at("num_hidden_layers").get<int>(); ++index) {
      const std::string name = "model.layers." + std::to_string(index) + ".";
      layers.push_back({.attentionNorm = weight(name + "input_layernorm", {hidden}),
                        .mlpNorm = weight(name + "post_attention_layernorm", {hidden}),
                        .q = linear(name + "self_attn.q_proj", heads * headSize, hidden),
                        .k = linear(name + "self_attn.k_proj", keyHeads * headSize, hidden),
                        .v = linear(name + "self_attn.v_proj", keyHeads * headSize, hidden),
                        .out = linear(name + "self_attn.o_proj", hidden, heads * headSize),
                        .gate = linear(name + "mlp.gate_proj", inner, hidden),
                        .up = linear(name + "mlp.up_proj", inner, hidden),
                        .down = linear(name + "mlp.down_proj", hidden, inner),
                        .keys = full({keyHeads, capacity, headSize}, 0, dtype, device),
                        .values = full({keyHeads, capacity, headSize}, 0, dtype, device)});
      eval({layers.back().keys, layers.back().values});
    }
  }

  /// Adds `tokens` to the caches at `positions`, and gives the logits of the token after them.
  Tensor forward(Tensor tokens, Tensor positions) const {
    Tensor x = astype(embedding[tokens], dtype);
    for (const Layer &layer : layers) {
      x = x + attend(layer, nn::rms_norm(x, layer.attentionNorm, epsilon), positions);
      Tensor normed = nn::rms_norm(x, layer.mlpNorm, epsilon);
      x = x + apply(layer.down, nn::silu(apply(layer.gate, normed)) * apply(layer.up, normed));
    }
    return astype(apply(head, nn::rms_norm(x[-1], finalNorm, epsilon)), DType::f32);
  }

private:
  struct Linear {
    Tensor weight;
    std::optional<Tensor> bias;
  };
  struct Layer {
    Tensor attentionNorm, mlpNorm;
    Linear q, k, v, out, gate, up, down;
    Tensor keys, values;
  };

  Tensor attend(const Layer &layer, Tensor x, Tensor positions) const {
    const Size count = x.size(0);
    const auto headsOf = [&](const Linear &projection) {
      return permute_dims(reshape(apply(projection, x), {count, -1, headSize}), {1, 0, 2});
    };
    Tensor column = reshape(positions, {count, 1}), angles = column * frequencies;
    Tensor q = astype(rotate(headsOf(layer.q), angles), dtype);
    layer.keys.assign(layer.keys.at({Slice{}, positions}).set(rotate(headsOf(layer.k), angles)));
    layer.values.assign(layer.values.at({Slice{}, positions}).set(headsOf(layer.v)));
    Tensor mixed = nn::attention(q, layer.keys, layer.values, arange(layer.keys.size(1)) <= column);
    return apply(layer.out, reshape(permute_dims(mixed, {1, 0, 2}), {count, -1}));
  }

  /// The weights stay as they are stored, and are widened as they are read.
  Tensor apply(const Linear &layer, Tensor x) const {
    return nn::linear(astype(x, dtype), layer.weight, layer.bias);
  }

  Tensor weight(const std::string &owner, const Shape &shape) {
    const std::string name = owner + ".weight";
    if (hasRandomWeights) {
      Tensor noise = random::uniform(checkpoint.size(), shape) - full({}, 0.5, DType::f32, device);
      eval(checkpoint[name] = astype(shape.size() == 1 ? 1 + noise : 0.07 * noise, DType::bf16));
    }
    require(checkpoint.contains(name), "the checkpoint lacks " + name);
    require(checkpoint[name].shape() == shape, name + " doesn't have the config's shape");
    return checkpoint[name];
  }

  Linear linear(const std::string &name, int outputs, int inputs) {
    Linear layer{weight(name, {outputs, inputs})};
    if (checkpoint.contains(name + ".bias"))
      layer.bias = checkpoint[name + ".bias"];
    return layer;
  }

  Device device;
  DType dtype;
  double epsilon;
  bool hasRandomWeights;
  int headSize;
  std::map<std::string, Tensor> checkpoint;
  Tensor frequencies, embedding, finalNorm;
  Linear head;
  std::vector<Layer> layers;
};

/// Draws from the likeliest tokens that together hold the share `mass` of the probability.
Tensor sample(Tensor logits, double mass, Tensor key) {
  Tensor chances = nn::softmax(logits);
  Tensor sorted = sort(chances, 0, /*descending=*/true), tokens = argsort(chances, 0, true);
  Tensor totals = cumulative_sum(sorted), kept = max(where(totals - sorted < mass, totals, 0));
  return tokens[argmax(totals > random::uniform(key, {}) * kept, 0)];
}

/// Does some work so many times, and prints the mean time that it took.
template <typename Work> void timed(const char *what, int times, Device device, Work work) {
  Stream::current(device).synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int turn = 0; turn < times; ++turn)
    work();
  Stream::current(device).synchronize();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::cerr << what << ": " << time.count() / std::max(times, 1) << " ms\n";
}

std::vector<int64_t> generate(const Settings &settings) {
  const Device device = settings.device;
  const int64_t given = std::ssize(settings.prompt), length = given + settings.count;
  const json config = readConfig(settings.folder + "/config.json", length);
  for (int64_t id : settings.prompt)
    require(id >= 0 && id < config.at("vocab_size"), "there is no token " + std::to_string(id));
  const int64_t capacity = (length + 63) / 64 * 64; // Similar lengths then share cached plans.
  const Llama model(settings, config, capacity, device);

  // All the state stays on the device, so the host never waits between tokens.
  const auto zeros = [&](const Shape &shape) { return full(shape, 0, DType::i64, device); };
  Tensor position = zeros({}), token = zeros({1}), history = zeros({capacity});
  Tensor prompt = Tensor::from(settings.prompt, {given}, device);
  const auto advance = [&](Tensor tokens) {
    Tensor logits = model.forward(tokens, position + arange(tokens.size(0)));
    Tensor key = position + (int64_t(settings.seed) << 32);
    Tensor next = settings.topP > 0 ? sample(logits, settings.topP, key) : argmax(logits, 0);
    position.assign(position + tokens.size(0));
    history.assign(history.at({position}).set(next));
    return reshape(next, {1});
  };
  const auto step = compile(advance, {.fixed_sizes = true, .cuda_graph = true});
  timed("compile", 1, device, [&] { step.warm_up(prompt, token), step.warm_up(token, token); });
  timed("prefill", 1, device, [&] { step.run(prompt, token); });
  allow_compiling(false);
  timed("a token", settings.count - 1, device, [&] { step.run(token, token); });
  return history.view(0, given, length).to_vector<int64_t>();
}

int main(int argc, char **argv) try {
  Settings settings;
  CLI::App app("Continues a list of token ids with a Llama-family model.");
  app.add_option("folder", settings.folder, "Holds config.json and the weights")->required();
  app.add_option("--tokens", settings.prompt)->delimiter(',')->allow_extra_args(false)->required();
  app.add_option("--generate", settings.count)->check(CLI::Range(1, 1 << 24));
  app.add_option("--device", settings.device, "cuda, cuda:N, cpu or cuda-sim");
  app.add_option("--dtype", settings.dtype)->check(CLI::IsMember({"f32", "bf16"}));
  app.add_option("--top-p", settings.topP, "0 takes the best token")->check(CLI::Range(0.0, 1.0));
  app.add_option("--seed", settings.seed, "For --top-p");
  app.add_flag("--random-weights", settings.hasRandomWeights, "Read only config.json");
  CLI11_PARSE(app, argc, argv);
  const std::vector<int64_t> tokens = generate(settings);
  for (size_t index = 0; index < tokens.size(); ++index)
    std::cout << tokens[index] << (index + 1 < tokens.size() ? ',' : '\n');
} catch (const std::exception &error) {
  std::cerr << "example-llm: " << error.what() << "\n";
  return 1;
}
