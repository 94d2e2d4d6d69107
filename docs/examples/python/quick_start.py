import numpy as np
import torch

import solder
import solder.torch


@solder.jit
def softmax(x):
    e = solder.exp(x - solder.max(x, -1, keepdims=True))
    return e / solder.sum(e, -1, keepdims=True)


scores = np.random.rand(4, 1000).astype(np.float32)  # or a PyTorch, JAX or CuPy array
np.testing.assert_allclose(np.from_dlpack(softmax(scores)).sum(-1), 1, rtol=1e-5)

model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.LayerNorm(64))
x = torch.randn(8, 64)
torch.testing.assert_close(torch.compile(model, backend="solder")(x), model(x))
print(solder.torch.report())
