// The end of a language model's decoding step, with Solder's kernels between cuBLAS calls. The
// program owns the memory and the stream, the number of tokens changes on every call, and a step is
// captured in a CUDA graph.
//
// Usage: example-decode [DEVICE]

#include "engine.h"

#include <algorithm>

using namespace solder;

std::pair<Tensor, Tensor> addAndNormalize(Tensor residual, Tensor delta, Tensor weight) {
  Tensor total = residual + delta;
  return {total, nn::rms_norm(total, weight)};
}

Tensor swiglu(Tensor gateAndUp) {
  Size half = gateAndUp.size(1) / 2;
  return nn::silu(slice(gateAndUp, 1, 0, half)) * slice(gateAndUp, 1, half);
}

std::pair<Tensor, Tensor> sample(Tensor logits, Tensor temperature) {
  return {nn::softmax(astype(logits, DType::f32) / temperature), argmax(logits, -1)};
}

class Decoder {
public:
  Decoder(Engine &engine, Device device) : engine(engine), device(device) {
    fill(normWeight, 1, 0.5);
    fill(upWeight, 0, 2 / std::sqrt(hidden));
    fill(downWeight, 0, 2 / std::sqrt(inner));
    fill(outputWeight, 0, 4 / std::sqrt(hidden));
    fill(attention, 0, 1);
    fill(embedding, 0, 2);
  }

  /// Compiles all that any step needs.
  void warmUp() {
    reset();
    for (int count = 1; count <= maxTokens; ++count) {
      Tensor rows = first(residual, count), logitRows = first(logits, batchOf(count));
      addNorm.warm_up({rows, first(attention, count), normWeight}, {rows, first(normed, count)});
      activate.warm_up({first(gateAndUp, count)}, {first(activation, count)});
      choose.warm_up({logitRows, 1.0f},
                     {first(probabilities, batchOf(count)), first(tokens, batchOf(count))});
    }
  }

  void reset() { residual.assign(embedding); }

  void step(int count, float temperature) {
    Tensor rows = first(residual, count);
    int batch = batchOf(count);
    addNorm.run({rows, first(attention, count), normWeight}, {rows, first(normed, count)});
    engine.multiply(gateAndUp.data(), normed.data(), upWeight.data(), count, 2 * inner, hidden);
    activate.run({first(gateAndUp, count)}, {first(activation, count)});
    engine.multiply(delta.data(), activation.data(), downWeight.data(), count, hidden, inner);
    addNorm.run({rows, first(delta, count), normWeight}, {rows, first(normed, count)});
    engine.multiply(logits.data(), normed.data(), outputWeight.data(), batch, vocabulary, hidden);
    choose.run({first(logits, batch), temperature},
               {first(probabilities, batch), first(tokens, batch)});
  }

  /// Compares what the last step left with plain loops in double.
  void check(int count, float temperature) const {
    checkResidual(count);
    std::vector<double> pairs = read(gateAndUp, count), gated;
    for (int i = 0; i < count * inner; ++i) {
      int at = i / inner * 2 * inner + i % inner;
      gated.push_back(pairs[at] / (1 + std::exp(-pairs[at])) * pairs[at + inner]);
    }
    requireClose(read(activation, count), gated, kBf16Tolerance, "SwiGLU");

    std::vector<double> scores = read(logits, batchOf(count)), best;
    for (auto row = scores.begin(); row != scores.end(); row += vocabulary) {
      auto top = std::max_element(row, row + vocabulary);
      best.push_back(double(top - row));
      double highest = *top, total = 0;
      std::for_each(row, row + vocabulary,
                    [&](double &x) { total += x = std::exp((x - highest) / temperature); });
      std::for_each(row, row + vocabulary, [&](double &x) { x /= total; });
    }
    requireClose(read(probabilities, batchOf(count)), scores, 2e-5, "the probabilities");
    require(read(tokens, batchOf(count)) == best, "each token has the highest logit");
  }

  /// Reads the results, and spoils them so that a later step must write them again.
  std::vector<std::vector<double>> takeResults(int count) const {
    std::vector results = {read(residual, count), read(probabilities, batchOf(count)),
                           read(tokens, batchOf(count))};
    assign({{probabilities, 0}, {tokens, -1}});
    return results;
  }

private:
  static constexpr double kBf16Tolerance = 1.6e-2;
  static constexpr int kMaxBatch = 4;

  static int batchOf(int count) { return std::min(count, kMaxBatch); }
  static Tensor first(const Tensor &buffer, int rows) { return buffer.view(0, 0, rows); }
  static std::vector<double> read(const Tensor &buffer, int rows) {
    return first(buffer, rows).to_vector<double>();
  }

  Tensor buffer(const Shape &shape, DType dtype = DType::bf16) {
    std::size_t bytes = size_of(dtype);
    for (std::int64_t size : shape)
      bytes *= size;
    return Tensor::borrow(engine.allocate(bytes), dtype, shape, device);
  }

  /// Stands in for a checkpoint, with numbers that look random.
  void fill(const Tensor &target, double centre, double spread) {
    Tensor hash = (arange(target.size()) + ++seed * 1000003) * 2654435761;
    Tensor unit = astype(((hash ^ (hash >> 15)) * 2246822519 >> 20) & 1023, DType::f32) / 512 - 1;
    target.assign(astype(reshape(unit * spread + centre, target.shape()), DType::bf16));
  }

  void checkResidual(int count) const {
    std::vector<double> total = read(embedding, count), weight = normWeight.to_vector<double>();
    for (const std::vector<double> &term : {read(attention, count), read(delta, count)})
      std::transform(total.begin(), total.end(), term.begin(), total.begin(), std::plus<>());
    requireClose(read(residual, count), total, kBf16Tolerance, "the residual");
    for (auto row = total.begin(); row != total.end(); row += hidden) {
      double squares = 0;
      std::for_each(row, row + hidden, [&](double x) { squares += x * x; });
      for (int i = 0; i < hidden; ++i)
        row[i] *= weight[i] / std::sqrt(squares / hidden + 1e-6);
    }
    requireClose(read(normed, count), total, kBf16Tolerance, "RMSNorm");
  }

  Engine &engine;
  const Device device;
  const int hidden = device.is_host() ? 64 : 4096, inner = device.is_host() ? 96 : 14336;
  const int vocabulary = device.is_host() ? 1002 : 128256;
  int seed = 0;

public:
  const int maxTokens = device.is_host() ? 12 : 512;

private:
  Tensor normWeight = buffer({hidden}), upWeight = buffer({2 * inner, hidden});
  Tensor downWeight = buffer({hidden, inner}), outputWeight = buffer({vocabulary, hidden});
  Tensor embedding = buffer({maxTokens, hidden}), attention = buffer({maxTokens, hidden});
  Tensor residual = buffer({maxTokens, hidden}), normed = buffer({maxTokens, hidden});
  Tensor gateAndUp = buffer({maxTokens, 2 * inner}), activation = buffer({maxTokens, inner});
  Tensor delta = buffer({maxTokens, hidden}), logits = buffer({kMaxBatch, vocabulary});
  Tensor probabilities = buffer({kMaxBatch, vocabulary}, DType::f32);
  Tensor tokens = buffer({kMaxBatch}, DType::i64);

  // The number of rows varies, so it is a parameter of the kernels.
  Function addNorm = compile(addAndNormalize, {.varying = {{0, 0}, {1, 0}}});
  Function activate = compile(swiglu, {.varying = {{0, 0}}});
  Function choose = compile(sample, {.varying = {{0, 0}}});
};

void example(Device device) {
  std::unique_ptr<Engine> engine = makeEngine(device);
  StreamScope scope(Stream::borrow(engine->stream(), device));
  Decoder decoder(*engine, device);
  decoder.warmUp();

  allow_compiling(false);
  float temperature = 0.5;
  for (int count : {7, 1, decoder.maxTokens, 2, decoder.maxTokens / 3, 3}) {
    temperature += 0.125;
    decoder.reset();
    decoder.step(count, temperature);
    decoder.check(count, temperature);
  }
  allow_compiling(true);
  std::cout << "Six steps on " << device.name() << " are right, and none of them compiled.\n";

  std::vector direct = decoder.takeResults(3);
  decoder.reset();
  if (engine->replay([&] { decoder.step(3, temperature); })) {
    require(decoder.takeResults(3) == direct, "the graph gives the same bits");
    std::cout << "A graph's replay equals the direct launch.\n";
  }
}

int main(int argc, char **argv) { return runExample(argc, argv, example); }
