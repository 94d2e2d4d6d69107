#pragma once

#include <solder/device.h>
#include <solder/profile.h>
#include <solder/shape.h>

#include <array>
#include <iterator>
#include <optional>

struct DLManagedTensor;

namespace solder {
namespace detail {
class Handle;
}
class At;
struct Index;

/// A cheap handle to one of three things:
/// - a pending value, which ops have recorded and which is computed when it is first read;
/// - stored elements, in Solder's memory or the caller's;
/// - a weak scalar, to which C++ numbers convert.
///
/// Copies refer to the same thing. `=` points a handle elsewhere; `assign` writes to memory.
class SOLDER_API Tensor {
public:
  /// Refers to nothing, like a tensor that was moved from. Using it is an error.
  Tensor() = default;
  template <typename T, detail::IfNumber<T> = 0> Tensor(T value) : scalar(value) {}
  Tensor(const Size &size) : scalar(static_cast<std::int64_t>(size)) {}
  Tensor(const Tensor &) = default;
  Tensor(Tensor &&) noexcept = default;
  // Only variables can be rebound, so that `x.view(...) = y` doesn't compile and do nothing.
  Tensor &operator=(const Tensor &) & = default;
  Tensor &operator=(Tensor &&) & noexcept = default;

  /// A copy of `bytes` of dense, row-major host memory. It is ready in every stream on return.
  static Tensor from_bytes(const void *data, std::size_t bytes, DType dtype, const Shape &shape,
                           Device device = {});
  /// The same for an array, vector or span of numbers.
  template <typename Range, typename = decltype(std::data(std::declval<const Range &>()))>
  static Tensor from(const Range &data, const Shape &shape, Device device = {}) {
    using T = std::decay_t<decltype(*std::data(data))>;
    return from_bytes(std::data(data), std::size(data) * sizeof(T), dtype_of<T>(), shape, device);
  }
  template <typename T>
  static Tensor from(std::initializer_list<T> data, const Shape &shape, Device device = {}) {
    return from_bytes(data.begin(), data.size() * sizeof(T), dtype_of<T>(), shape, device);
  }
  static Tensor from(const std::vector<bool> &data, const Shape &shape, Device device = {});
  /// Dense memory whose contents are undefined.
  static Tensor empty(const Shape &shape, DType dtype = DType::f32, Device device = {});

  /// The caller's dense memory on `device`. It must outlive the work that uses it.
  static Tensor borrow(void *data, DType dtype, const Shape &shape, Device device);
  /// The same with any strides, in elements. `data` is the element at index 0. `owner` is dropped
  /// when Solder no longer refers to the memory, though a stream may still be using it.
  static Tensor borrow(void *data, DType dtype, const Shape &shape,
                       const std::vector<std::int64_t> &strides, Device device,
                       std::shared_ptr<void> owner = nullptr);
  /// Takes over `tensor`, unless it throws. Host memory goes to `host`, which is "cpu" by default.
  static Tensor from_dlpack(DLManagedTensor *tensor, std::optional<Device> host = std::nullopt);
  /// Shares the elements, which are ready in the current stream. The caller calls the deleter.
  /// Throws for read-only memory, which a `DLManagedTensor` can't flag.
  DLManagedTensor *to_dlpack() const;
  /// The same for any tensor, for a caller that passes on `is_read_only()` itself.
  DLManagedTensor *to_dlpack_for_reading() const;

  DType dtype() const;
  Device device() const;
  int rank() const;
  Shape shape() const;
  Size size(std::int64_t axis) const;
  /// The number of elements.
  Size size() const;
  bool is_stored() const;
  bool is_read_only() const;
  /// Whether it is a scalar, or is computed from scalars alone, and so widens no tensor.
  bool is_weak() const;
  /// The value at a position, a `Slice` or a tensor of positions along the first axis.
  Tensor operator[](const Index &index) const;
  /// The same along several axes, as in `x[{Slice{}, -1}]`. Tensors and masks act as in NumPy.
  Tensor operator[](std::initializer_list<Index> index) const;
  Tensor operator[](const std::vector<Index> &index) const;
  /// For updates such as `cache.at({Slice{}, position}).set(keys)`. Further axes are taken whole.
  At at(std::vector<Index> index) const;

  // The rest evaluate a pending tensor first.

  /// The address of the element at index 0, on the tensor's device.
  void *data() const;
  /// In elements.
  std::vector<std::int64_t> strides() const;
  /// A slice, as in Python, that shares this tensor's memory.
  Tensor view(std::int64_t axis, std::optional<std::int64_t> start,
              std::optional<std::int64_t> stop = std::nullopt, std::int64_t step = 1) const &;
  Tensor view(std::int64_t axis, std::optional<std::int64_t> start,
              std::optional<std::int64_t> stop = std::nullopt, std::int64_t step = 1) &&;
  /// A view of all the elements. Writing to it, or to a view of it, is an error.
  Tensor read_only() const;
  /// Computes `value` into this tensor's memory. See `solder::assign`.
  void assign(Tensor value) const &;
  void assign(Tensor value) &&;
  /// The elements as they are now, in Solder's memory on the same device. It doesn't wait. A
  /// transposed or broadcast tensor keeps its strides, and a broadcast one is read-only.
  Tensor copy() const;
  /// A dense copy on a device.
  Tensor to(Device device) const;

  /// Waits, then copies the elements to `bytes` of host memory in row-major order, as `dtype`.
  void to_bytes(void *host, std::size_t bytes, DType dtype) const;
  template <typename T> std::vector<T> to_vector() const {
    using Element = std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>;
    std::vector<Element> elements(static_cast<std::size_t>(size()));
    to_bytes(elements.data(), elements.size() * sizeof(T), dtype_of<T>());
    if constexpr (std::is_same_v<T, bool>)
      return std::vector<bool>(elements.begin(), elements.end());
    else
      return elements;
  }
  /// The only element.
  template <typename T> T item() const {
    T value{};
    to_bytes(&value, sizeof value, dtype_of<T>());
    return value;
  }

  // `%` is `remainder`, and `!`, `&&` and `||` are the logical ops.
  friend SOLDER_API Tensor operator-(Tensor x);
  friend SOLDER_API Tensor operator~(Tensor x);
  friend SOLDER_API Tensor operator!(Tensor x);
  friend SOLDER_API Tensor operator+(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator-(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator*(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator/(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator%(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator==(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator!=(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator<(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator<=(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator>(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator>=(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator&&(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator||(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator&(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator|(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator^(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator<<(Tensor x, Tensor y);
  friend SOLDER_API Tensor operator>>(Tensor x, Tensor y);
  /// Prints the elements, with long axes shortened, then the dtype, shape and device.
  friend SOLDER_API std::ostream &operator<<(std::ostream &out, const Tensor &tensor);

private:
  friend struct detail::Access;
  std::shared_ptr<detail::Handle> handle;
  std::optional<Scalar> scalar;
};

namespace detail {
/// The tensors of some values in order, and as bytes all else about them: numbers and lengths.
struct Packed {
  std::vector<Tensor> tensors;
  std::string fixed;
};
} // namespace detail

/// A parameter that takes `{x, y}`, a vector or one tensor. It refers to them without copying.
class Tensors {
public:
  Tensors() = default;
  Tensors(const Tensor *first, std::size_t count) : first(first), count(count) {}
  Tensors(std::initializer_list<Tensor> list) : Tensors(list.begin(), list.size()) {
    areTemporaries = true;
  }
  Tensors(const std::vector<Tensor> &list) : Tensors(list.data(), list.size()) {}
  template <std::size_t Count>
  explicit Tensors(std::array<Tensor, Count> &&list) : Tensors(list.data(), Count) {
    areTemporaries = true;
  }
  Tensors(const Tensor &tensor) : Tensors(&tensor, 1) {}
  Tensors(Tensor &&tensor) : Tensors(&tensor, 1) { areTemporaries = true; }
  /// What `Compiled::inputs` gives.
  Tensors(const detail::Packed &packed) : Tensors(packed.tensors) { fixed = &packed.fixed; }
  Tensors(detail::Packed &&packed) : Tensors(packed) { areTemporaries = true; }

  const Tensor *begin() const { return first; }
  const Tensor *end() const { return first + count; }
  std::size_t size() const { return count; }

private:
  friend struct detail::Access;
  const Tensor *first = nullptr;
  std::size_t count = 0;
  const std::string *fixed = nullptr;
  bool areTemporaries = false;
};

/// Computes and stores the pending tensors together, sharing their work. It doesn't wait.
SOLDER_API void eval(Tensors tensors);

struct Assignment {
  Tensor target, value;
};

/// Computes the values together, each into its target's memory. A value has its target's dtype, or
/// is a scalar, and broadcasts to its shape. All reads come before all writes, and pending tensors
/// keep the values that they were recorded with. A target that nothing else refers to, such as a
/// temporary `slice`, is an error.
///
/// Inside a compiled function a target is a parameter or a captured tensor, which each call writes.
SOLDER_API void assign(const std::vector<Assignment> &assignments);
SOLDER_API void assign(std::initializer_list<Assignment> assignments);

/// The kernels that `eval` would launch, their schedules, and why each fusion ended.
SOLDER_API std::string explain(Tensors tensors);
/// The same as a JSON object.
SOLDER_API std::string explain_json(Tensors tensors);
/// Times each of those kernels, over many runs. The tensors stay pending.
SOLDER_API Profile profile(Tensors tensors);
/// The ops behind these tensors as a JSON trace, whose inputs are the stored tensors that they
/// read.
SOLDER_API std::string save_trace(Tensors tensors);

} // namespace solder
