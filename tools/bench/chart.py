#!/usr/bin/env python3
"""Draws the JSON that `compare` or `sweep` wrote, as SVG or any other format of Matplotlib's."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib import rcParams, ticker
from matplotlib.figure import Figure

WIN, LOSS = "#2a7ab0", "#d1603d"


def draw_speedups(results: dict[str, Any]) -> Figure:
    rows = results["workloads"].items()
    bars = sorted((row["speedup"], name) for name, row in rows if "speedup" in row)
    figure = Figure(figsize=(7, 0.9 + 0.22 * len(bars)), layout="constrained")
    axes = figure.subplots()
    # Bars grow from 1, so that a loss is as plain as a win.
    drawn = axes.barh(
        [name for _, name in bars],
        [speedup - 1 for speedup, _ in bars],
        left=1,
        color=[WIN if speedup >= 1 else LOSS for speedup, _ in bars],
    )
    axes.bar_label(drawn, [f"{speedup:.2f}" for speedup, _ in bars], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(bars[0][0], 1) / 1.15, max(bars[-1][0], 1) * 1.15)
    axes.xaxis.set_major_locator(ticker.FixedLocator([0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 16]))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.01)
    axes.set(xlabel="fastest peer's time / Solder's time", title=results["device"])
    return figure


def draw_sweep(results: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, points in results["sweep"].items():
        shares = [point["share"] for point in points.values()]
        axes.plot([int(length) for length in points], shares, ".-", linewidth=0.9, label=name)
    axes.set_xscale("log", base=2)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(ncols=4, loc="lower center", frameon=False)
    axes.set(xlabel="row length", ylabel="share of copy bandwidth", title=results["device"])
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    # Text stays text and ids are stable, which keeps the file and its diffs small.
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "solder", "font.size": 9})
    results = json.loads(args.results.read_text())
    figure = draw_sweep(results) if "sweep" in results else draw_speedups(results)
    figure.savefig(args.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
