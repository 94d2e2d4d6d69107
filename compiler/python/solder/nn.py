"""Plain functions of the ops. The norms work along the last axis, and windows the last few."""

from solder._core import (
    adaptive_avg_pool,
    adaptive_max_pool,
    attention,
    avg_pool,
    depthwise_conv,
    gelu,
    layer_norm,
    linear,
    log_softmax,
    max_pool,
    relu,
    resize,
    rms_norm,
    silu,
    softmax,
)

__all__ = [
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "attention",
    "avg_pool",
    "depthwise_conv",
    "gelu",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool",
    "relu",
    "resize",
    "rms_norm",
    "silu",
    "softmax",
]
