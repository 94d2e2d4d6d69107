"""Plain functions of the ops. The norms work along the last axis."""

from solder._core import gelu, layer_norm, log_softmax, relu, rms_norm, silu, softmax

__all__ = ["gelu", "layer_norm", "log_softmax", "relu", "rms_norm", "silu", "softmax"]
