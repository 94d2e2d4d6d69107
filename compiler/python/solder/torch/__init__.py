"""Solder as a back end of `torch.compile`.

fast = torch.compile(model, backend="solder")
fast(x)
print(solder.torch.report())
"""

from solder.torch._backend import backend
from solder.torch._report import GraphReport, Report, report

__all__ = ["GraphReport", "Report", "backend", "report"]
