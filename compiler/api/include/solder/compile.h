#pragma once

#include <solder/error.h>
#include <solder/packing.h>
#include <solder/settings.h>
#include <solder/tensor.h>

#include <array>
#include <string_view>
#include <tuple>
#include <utility>

namespace solder {

/// A function of tensors that is traced once and then run as fused kernels. Copies share their
/// traces, and every method may be called from several threads at once.
///
/// An input may be a number, which may change without compiling again. Tensors that the body
/// captures are read at each call; any other C++ value is fixed when the body is traced. The body
/// may `assign` to those tensors and to its parameters.
class SOLDER_API Function {
public:
  using Body = std::function<std::vector<Tensor>(const std::vector<Tensor> &)>;
  explicit Function(Body body, const Options &options = {});
  // Moving copies, so that a function is never empty.
  Function(const Function &) = default;
  Function &operator=(const Function &) = default;
  /// The function that a JSON trace describes.
  static Function load(std::string_view trace, Device device = {}, const Options &options = {});

  /// Puts the kernels in the current stream, and gives new dense outputs.
  std::vector<Tensor> run(Tensors inputs) const;
  /// The same into the caller's outputs, which may be or overlap inputs: all reads come first. Once
  /// warm it allocates nothing, doesn't wait, and can be captured in a CUDA graph.
  void run(Tensors inputs, Tensors outputs) const;

  /// Times each kernel of such a run, over many runs in the current stream, and waits. It writes to
  /// copies, so the outputs and whatever the body assigns to stay as they are.
  Profile profile(Tensors inputs, Tensors outputs = {}) const;

  // These describe a run and launch none of it. No outputs stand for new dense ones.

  /// Compiles and loads what the run needs, even while compiling is not allowed.
  void warm_up(Tensors inputs, Tensors outputs = {}) const;
  /// The workspace that a `StreamScope` needs for it.
  std::size_t workspace_bytes(Tensors inputs, Tensors outputs = {}) const;
  /// Its kernels, their schedules, and why each fusion ended.
  std::string explain(Tensors inputs, Tensors outputs = {}) const;
  /// The same as a JSON object.
  std::string explain_json(Tensors inputs, Tensors outputs = {}) const;
  /// Its JSON trace. Captured tensors are inputs after the function's own.
  std::string save_trace(Tensors inputs) const;

protected:
  /// A body that is traced for each value of the inputs' `fixed` bytes.
  struct PackedBody {
    std::function<detail::Packed(detail::Packed)> call;
  };
  Function(PackedBody body, const Options &options);
  detail::Packed run_packed(Tensors inputs) const;

private:
  class Impl;
  explicit Function(std::shared_ptr<Impl> impl) : impl(std::move(impl)) {}
  std::shared_ptr<Impl> impl;
};

/// A `Function` that can also be called like the function that it was made from.
template <typename Result, typename... Parameters> class Compiled : public Function {
public:
  explicit Compiled(std::function<Result(Parameters...)> function, const Options &options = {})
      : Function(bodyOf(std::move(function)), options) {}

  std::decay_t<Result> operator()(std::decay_t<Parameters>... arguments) const {
    detail::Packed results;
    if constexpr ((std::is_same_v<std::decay_t<Parameters>, Tensor> && ...)) {
      // This takes no heap memory.
      std::array<Tensor, sizeof...(Parameters)> list{std::move(arguments)...};
      results = run_packed(Tensors(std::move(list)));
    } else {
      results = run_packed(inputs(std::move(arguments)...));
    }
    if constexpr (!std::is_void_v<Result>)
      return detail::Unpacker(std::move(results)).take<std::decay_t<Result>>();
  }

  /// These arguments as the list that `run`, `warm_up` and the like take.
  static detail::Packed inputs(std::decay_t<Parameters>... arguments) {
    detail::Packed packed;
    (detail::pack(std::move(arguments), packed), ...);
    return packed;
  }

private:
  static PackedBody bodyOf(std::function<Result(Parameters...)> function) {
    return {[function = std::move(function)](detail::Packed given) {
      detail::Unpacker unpacker(std::move(given));
      auto arguments = unpacker.take<std::tuple<std::decay_t<Parameters>...>>();
      unpacker.finish();
      detail::Packed results;
      if constexpr (std::is_void_v<Result>)
        std::apply(function, std::move(arguments));
      else
        detail::pack(std::apply(function, std::move(arguments)), results);
      return results;
    }};
  }
};

/// Compiles a function or lambda. Its parameters and its result are tensors, or vectors, maps,
/// optionals, arrays, tuples or plain structs of them. They may also be or hold numbers and
/// strings; the body is traced for each value of those, so make a number that keeps changing a
/// `Tensor` parameter.
template <typename Callable> auto compile(Callable callable, const Options &options = {}) {
  return Compiled(std::function(std::move(callable)), options);
}

} // namespace solder
