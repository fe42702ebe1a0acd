"""Lays charts out. The templates turn them into SVG, so all text passes through their escaping."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from veilboost_common.arrays import Floats

WIDTH, HEIGHT = 400, 270
LEFT, RIGHT, TOP, BOTTOM = 54, 386, 10, 228

Shape = Literal["line", "dashed", "dots", "area", "bars", "guide", "whiskers"]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]


def axis(title: str, *values: ArrayLike, percent: bool = False, whole: bool = False) -> Axis:
    """Covers the values, from one round number to another."""
    flat = np.concatenate([np.ravel(some) for some in values]).astype(np.float64)
    low, high = float(flat.min()), float(flat.max())
    if high - low <= 1e-9 * abs(high):
        high = low + (abs(low) / 10 or 1)
    unit = 10.0 ** np.floor(np.log10((high - low) / 6))
    step = next(size * unit for size in (1, 2, 5, 10) if 6 * size * unit >= high - low)
    step = max(1, step) if whole else step
    ticks = step * np.arange(np.floor(low / step + 1e-9), np.ceil(high / step - 1e-9) + 1)
    scale, suffix = (0.01, "%") if percent else (1.0, "")
    for size, letter in ((1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T")):
        if step >= size and not percent:
            scale, suffix = size, letter
    decimals = max(0, -int(np.floor(np.log10(step / scale) + 1e-9)))
    labels = {tick: f"{tick / scale:z,.{decimals}f}{suffix}".replace("-", "−") for tick in ticks}
    if 0 in labels and scale > 1:
        labels[0] = "0"
    return Axis(title, ticks[0], ticks[-1], labels)


def share_axis(title: str) -> Axis:
    return axis(title, [0, 1], percent=True)


def counted_axis(title: str, count: int) -> Axis:
    """For bars numbered from 1."""
    return Axis(title, 0.5, count + 0.5, {at: str(at) for at in range(1, count + 1)})


@dataclass(frozen=True)
class Mark:
    shape: Shape
    tone: str  # a colour's class in the style sheet
    label: str
    path: str
    dots: Sequence[tuple[float, float]] = ()


@dataclass
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)

    def across(self, values: ArrayLike) -> Floats:
        return np.interp(np.asarray(values), [self.x.low, self.x.high], [LEFT, RIGHT]).round(1)

    def up(self, values: ArrayLike) -> Floats:
        return np.interp(np.asarray(values), [self.y.low, self.y.high], [BOTTOM, TOP]).round(1)

    def line(
        self, x: ArrayLike, y: ArrayLike, tone: str, label: str = "", shape: Shape = "line"
    ) -> None:
        """Keeps about one point in each unit of length, so a page's size is not the data's."""
        across, up = self.across(x), self.up(y)
        travelled = np.append(0, np.hypot(np.diff(across), np.diff(up)).cumsum()) // 1
        kept = np.append(np.diff(travelled) > 0, True) | (np.diff(travelled, prepend=-1) > 0)
        points = list(zip(across[kept].tolist(), up[kept].tolist(), strict=True))
        path = "M" + " ".join(f"{left:g},{top:g}" for left, top in points)
        dots = points if shape == "dots" or len(points) == 1 else []
        self.marks.append(Mark(shape, tone, label, path, dots))

    def guide(self, x: ArrayLike, y: ArrayLike, label: str = "") -> None:
        self.line(x, y, "muted", label, "guide")

    def histogram(self, edges: Floats, heights: Floats, tone: str, label: str = "") -> None:
        self.line(np.repeat(edges, 2), [0, *np.repeat(heights, 2), 0], tone, label, "area")

    def bars(self, series: Sequence[tuple[ArrayLike, str, str]]) -> None:
        """Heights, a tone and a label for each series, side by side on a counted axis."""
        width = 0.76 / len(series)
        for at, (heights, tone, label) in enumerate(series):
            tops = self.up(heights)
            starts = np.arange(len(tops)) + 0.62 + at * width
            sides = zip(self.across(starts), self.across(starts + 0.92 * width), tops, strict=True)
            path = "".join(f"M{a:g},{BOTTOM}V{top:g}H{b:g}V{BOTTOM}Z" for a, b, top in sides)
            self.marks.append(Mark("bars", tone, label, path))

    def whiskers(self, x: ArrayLike, lows: ArrayLike, highs: ArrayLike, tone: str) -> None:
        ends = zip(self.across(x), self.up(lows), self.up(highs), strict=True)
        path = "".join(f"M{left:g},{low:g}V{high:g}" for left, low, high in ends)
        self.marks.append(Mark("whiskers", tone, "", path))
