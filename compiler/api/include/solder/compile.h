#pragma once

#include <solder/error.h>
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

  // These describe a run and launch none of it. No outputs stand for new dense ones.

  /// Compiles and loads what the run needs, even while compiling is not allowed.
  void warm_up(Tensors inputs, Tensors outputs = {}) const;
  /// The workspace that a `StreamScope` needs for it.
  std::size_t workspace_bytes(Tensors inputs, Tensors outputs = {}) const;
  /// Its kernels, their schedules, and why each fusion ended.
  std::string explain(Tensors inputs, Tensors outputs = {}) const;
  /// Its JSON trace. Captured tensors are inputs after the function's own.
  std::string save_trace(Tensors inputs) const;

private:
  class Impl;
  explicit Function(std::shared_ptr<Impl> impl) : impl(std::move(impl)) {}
  std::shared_ptr<Impl> impl;
};

namespace detail {

template <typename Result> std::vector<Tensor> flatten(Result result) {
  if constexpr (std::is_same_v<Result, std::vector<Tensor>>)
    return result;
  else if constexpr (std::is_same_v<Result, Tensor>)
    return {std::move(result)};
  else
    return std::apply([](auto &...x) { return std::vector<Tensor>{std::move(x)...}; }, result);
}

template <typename Result> Result unflatten(std::vector<Tensor> tensors) {
  if constexpr (std::is_void_v<Result>) {
    return;
  } else if constexpr (std::is_same_v<Result, std::vector<Tensor>>) {
    return tensors;
  } else if constexpr (std::is_same_v<Result, Tensor>) {
    return std::move(tensors[0]);
  } else {
    Result result;
    auto next = tensors.begin();
    std::apply([&](auto &...x) { ((x = std::move(*next++)), ...); }, result);
    return result;
  }
}

} // namespace detail

/// A `Function` that can also be called like the function that it was made from.
template <typename Result, typename... Parameters> class Compiled : public Function {
  static_assert((std::is_same_v<std::decay_t<Parameters>, Tensor> && ...),
                "compile: each parameter must be a Tensor, which numbers convert to");

public:
  explicit Compiled(std::function<Result(Parameters...)> function, const Options &options = {})
      : Function(bodyOf(std::move(function), std::index_sequence_for<Parameters...>()), options) {}

  Result operator()(std::decay_t<Parameters>... inputs) const {
    std::array<Tensor, sizeof...(Parameters)> list{std::move(inputs)...};
    return detail::unflatten<Result>(run(Tensors(std::move(list))));
  }

private:
  template <std::size_t... I>
  static Body bodyOf(std::function<Result(Parameters...)> function, std::index_sequence<I...>) {
    return [function = std::move(function)](const std::vector<Tensor> &inputs) {
      if (inputs.size() != sizeof...(I))
        throw Error("the compiled function takes " + std::to_string(sizeof...(I)) +
                    " inputs, not " + std::to_string(inputs.size()));
      if constexpr (std::is_void_v<Result>)
        return function(inputs[I]...), std::vector<Tensor>();
      else
        return detail::flatten(function(inputs[I]...));
    };
  }
};

/// Compiles a function or lambda whose parameters are tensors, and which gives nothing, a tensor,
/// or a vector, array, pair or tuple of them.
template <typename Callable> auto compile(Callable callable, const Options &options = {}) {
  return Compiled(std::function(std::move(callable)), options);
}

} // namespace solder
