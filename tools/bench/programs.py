"""The benchmark's programs, spelled out in primitive ops. Each returns a list of outputs.

Narrow inputs are widened to f32 first, so that no contestant gains by computing in 16 bits.
"""

import math

from namespaces import Array, Namespace

Outputs = list[Array]


def _widen(xp: Namespace, *arrays: Array) -> Outputs:
    return [xp.astype(array, dtype="f32") for array in arrays]


def _softmax(xp: Namespace, x: Array, axis: int = -1) -> Array:
    weights = xp.exp(x - xp.max(x, axis=axis, keepdims=True))
    return weights / xp.sum(weights, axis=axis, keepdims=True)


def _whiten(xp: Namespace, x: Array, axis: int | tuple[int, ...]) -> Array:
    centred = x - xp.mean(x, axis=axis, keepdims=True)
    variance = xp.mean(centred * centred, axis=axis, keepdims=True)
    return centred * xp.rsqrt(variance + 1e-5)


def _rms_norm(xp: Namespace, x: Array, gain: Array) -> Array:
    return x * xp.rsqrt(xp.mean(x * x, axis=-1, keepdims=True) + 1e-6) * gain


def bias_gelu(xp: Namespace, x: Array, bias: Array) -> Outputs:
    x, bias = _widen(xp, x, bias)
    z = x + bias
    gate = xp.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z))
    return [xp.astype(0.5 * z * (1.0 + gate), dtype="bf16")]


def swiglu(xp: Namespace, both: Array, hidden: int) -> Outputs:
    gate, up = _widen(xp, both[:, :hidden], both[:, hidden:])
    return [xp.astype(gate * xp.sigmoid(gate) * up, dtype="bf16")]


def adamw(xp: Namespace, weight: Array, grad: Array, first: Array, second: Array) -> Outputs:
    rate, decay, beta1, beta2 = 1e-3, 0.1, 0.9, 0.999
    first = beta1 * first + (1 - beta1) * grad
    second = beta2 * second + (1 - beta2) * grad * grad
    step = rate * first / (xp.sqrt(second) + 1e-8)
    return [weight * (1 - rate * decay) - step, first, second]


def rope(xp: Namespace, heads: Array, cos: Array, sin: Array, half: int) -> Outputs:
    (heads,) = _widen(xp, heads)
    turned = xp.concat([-heads[:, :, :, half:], heads[:, :, :, :half]], axis=3)
    return [xp.astype(heads * cos + turned * sin, dtype="bf16")]


def black_scholes(xp: Namespace, price: Array, strike: Array, expiry: Array) -> Outputs:
    rate, volatility = 0.02, 0.3

    def normal_cdf(x: Array) -> Array:
        return 0.5 + 0.5 * xp.erf(x * math.sqrt(0.5))

    deviation = volatility * xp.sqrt(expiry)
    upper = (xp.log(price / strike) + (rate + volatility**2 / 2) * expiry) / deviation
    present_strike = strike * xp.exp(-rate * expiry)
    call = price * normal_cdf(upper) - present_strike * normal_cdf(upper - deviation)
    return [call, call - price + present_strike]


def jacobi(xp: Namespace, grid: Array) -> Outputs:
    return [0.25 * (grid[1:-1, :-2] + grid[1:-1, 2:] + grid[:-2, 1:-1] + grid[2:, 1:-1])]


def add_transposed(xp: Namespace, a: Array, b: Array) -> Outputs:
    return [a + xp.permute_dims(b, axes=(1, 0))]


def image_to_planar(xp: Namespace, pixels: Array, mean: Array, scale: Array) -> Outputs:
    normalized = (xp.astype(pixels, dtype="f32") - mean) * scale
    return [xp.permute_dims(xp.astype(normalized, dtype="f16"), axes=(0, 3, 1, 2))]


def softmax(xp: Namespace, x: Array, dtype: str, axis: int = -1) -> Outputs:
    return [xp.astype(_softmax(xp, xp.astype(x, dtype="f32"), axis), dtype=dtype)]


def row_sum(xp: Namespace, x: Array, dtype: str) -> Outputs:
    return [xp.astype(xp.sum(*_widen(xp, x), axis=-1), dtype=dtype)]


def causal_softmax(xp: Namespace, scores: Array, length: int) -> Outputs:
    key = xp.arange(stop=length, dtype="i32")
    query = xp.reshape(key, shape=(length, 1))
    masked = xp.where(query >= key, xp.astype(scores, dtype="f32") * 0.125, -math.inf)
    return [xp.astype(_softmax(xp, masked), dtype="bf16")]


def layer_norm(xp: Namespace, x: Array, gain: Array, bias: Array) -> Outputs:
    x, gain, bias = _widen(xp, x, gain, bias)
    return [xp.astype(_whiten(xp, x, -1) * gain + bias, dtype="bf16")]


def rms_norm(xp: Namespace, x: Array, gain: Array) -> Outputs:
    return [xp.astype(_rms_norm(xp, *_widen(xp, x, gain)), dtype="bf16")]


def add_norm_quantize(xp: Namespace, x: Array, residual: Array, gain: Array) -> Outputs:
    x, residual, gain = _widen(xp, x, residual, gain)
    residual = x + residual
    normed = _rms_norm(xp, residual, gain)
    step = xp.max(xp.abs(normed), axis=-1, keepdims=True) / 127.0
    codes = xp.astype(xp.round(normed / step), dtype="i8")
    return [xp.astype(residual, dtype="bf16"), codes, step]


def embed_norm(xp: Namespace, table: Array, tokens: Array, gain: Array) -> Outputs:
    return rms_norm(xp, xp.take(table, tokens, axis=0), gain)


def _loss(xp: Namespace, logits: Array, labels: Array) -> tuple[Array, Array]:
    normalizer = xp.logsumexp(logits, axis=1, keepdims=True)
    return normalizer - xp.take_along_axis(logits, labels, axis=1), normalizer


def cross_entropy(xp: Namespace, logits: Array, labels: Array) -> Outputs:
    return [_loss(xp, xp.astype(logits, dtype="f32"), labels)[0]]


def cross_entropy_grad(xp: Namespace, logits: Array, labels: Array, classes: int) -> Outputs:
    (logits,) = _widen(xp, logits)
    loss, normalizer = _loss(xp, logits, labels)
    (one_hot,) = _widen(xp, xp.equal(xp.arange(stop=classes, dtype="i64"), labels))
    return [loss, xp.astype(xp.exp(logits - normalizer) - one_hot, dtype="bf16")]


def group_norm_silu(
    xp: Namespace, x: Array, gain: Array, bias: Array, image: tuple[int, ...], groups: int
) -> Outputs:
    x, gain, bias = _widen(xp, x, gain, bias)
    grouped = xp.reshape(x, shape=(-1, groups, math.prod(image) // groups))
    z = xp.reshape(_whiten(xp, grouped, -1), shape=(-1, *image)) * gain + bias
    return [xp.astype(z * xp.sigmoid(z), dtype="bf16")]


def layer_norm_backward(
    xp: Namespace, grad: Array, x: Array, gain: Array, mean: Array, inverse_deviation: Array
) -> Outputs:
    grad, x, gain = _widen(xp, grad, x, gain)
    whitened = (x - mean) * inverse_deviation
    scaled = grad * gain
    shift = xp.mean(scaled, axis=1, keepdims=True)
    slope = xp.mean(scaled * whitened, axis=1, keepdims=True)
    grad_x = xp.astype(inverse_deviation * (scaled - shift - whitened * slope), dtype="bf16")
    return [grad_x, xp.sum(grad * whitened, axis=0), xp.sum(grad, axis=0)]


def bias_grad(xp: Namespace, grad: Array, activation: Array) -> Outputs:
    grad, is_active = _widen(xp, grad, activation > 0.0)
    return [xp.sum(grad * is_active, axis=0)]


def bounding_box(xp: Namespace, points: Array) -> Outputs:
    return [xp.min(points, axis=0), xp.max(points, axis=0)]


def batch_norm_relu(xp: Namespace, x: Array, gain: Array, bias: Array) -> Outputs:
    normed = _whiten(xp, xp.astype(x, dtype="f32"), (0, 1, 2)) * gain + bias
    return [xp.astype(xp.maximum(normed, 0.0), dtype="f16")]


def vector_matrix(xp: Namespace, vector: Array, matrix: Array) -> Outputs:
    vector, matrix = _widen(xp, vector, matrix)
    return [xp.astype(xp.sum(vector * matrix, axis=0), dtype="bf16")]


def mean_squared_error(xp: Namespace, guess: Array, truth: Array) -> Outputs:
    return [xp.mean(xp.square(guess - truth), axis=0)]


def standardize(xp: Namespace, samples: Array) -> Outputs:
    return [_whiten(xp, samples, 0)]


def nearest_centre(xp: Namespace, points: Array, centres: Array, features: int) -> Outputs:
    offsets = xp.reshape(points, shape=(-1, 1, features)) - centres
    return [xp.argmin(xp.sum(xp.square(offsets), axis=2), axis=1)]


def sampling_softmax(xp: Namespace, logits: Array) -> Outputs:
    inverse_temperature = 1.25
    return [_softmax(xp, logits * inverse_temperature)]


def greedy_token(xp: Namespace, logits: Array) -> Outputs:
    return [xp.argmax(logits, axis=1)]
