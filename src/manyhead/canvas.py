"""Drawing on a copy of an image, in the image's own coordinates."""

import textwrap
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from manyhead.geometry import Array, warp

ANSWER_COLOUR, LABEL_COLOUR = (0, 230, 170), (255, 190, 40)
COARSE_COLOUR = (255, 80, 160)
PAPER, INK = (22, 26, 34), (235, 238, 242)
LINE_HEIGHT, LETTER_WIDTH = 16, 7

Colour = tuple[int, int, int]


class Canvas:
    """The image with marks on it, then a panel for each per-pixel map, and captions below."""

    def __init__(self, plane: Array, long_side: int) -> None:
        height, width = plane.shape[:2]
        self.scale = long_side / max(height, width)
        self.size = (max(1, round(width * self.scale)), max(1, round(height * self.scale)))
        self.colour = ANSWER_COLOUR
        self.prefix = ""
        if plane.dtype != np.uint8:
            plane = _stretch(plane[..., :1].repeat(3, -1), _range_of(plane[..., :1]))
        self._image = Image.fromarray(plane).resize(self.size, Image.Resampling.BICUBIC)
        self._plain = np.asarray(self._image)
        self._glows: dict[str, Array] = {}
        self._pen = ImageDraw.Draw(self._image)
        self._font = ImageFont.load_default(12)
        self._panels: list[Image.Image] = []
        self._captions: list[tuple[str, Colour]] = []
        self._ranges: dict[str, tuple[float, float]] = {}

    def points(self, xy: Array, radii: Array | None = None, colour: Colour | None = None) -> None:
        for index, centre in enumerate((xy * self.scale).tolist()):
            if np.isfinite(centre).all():
                self._pen.circle(centre, 2 if len(xy) <= 20 else 1, fill=colour or self.colour)
                if radii is not None:
                    self._pen.circle(centre, radii[index] * self.scale, outline=self.colour)

    def box(self, box: Array) -> None:
        self._pen.rectangle((np.asarray(box) * self.scale).tolist(), outline=self.colour, width=2)

    def caption(self, text: str) -> None:
        self._captions.append((self.prefix + text, self.colour))

    def values_panel(self, name: str, values: Array) -> None:
        """Panels of one name share their colour scale, so label and answer can be compared."""
        low, high = self._ranges.setdefault(name, _range_of(values))
        pixels = _stretch(values, (low, high))
        if pixels.shape[-1] != 3:
            pixels = cv2.applyColorMap(pixels[..., 0], cv2.COLORMAP_MAGMA)[..., ::-1]
        self._panel(f"{name} ({low:.4g} to {high:.4g})", pixels, np.isnan(values.sum(-1)))

    def heat_panel(self, name: str, heat: Array, box: Array) -> None:
        """The image, lit up where a map that covers `box` is high. Maps of one name share it."""
        x0, y0, x1, y1 = np.asarray(box) * self.scale
        across, down = heat.shape[1] / (x1 - x0), heat.shape[0] / (y1 - y0)
        matrix = np.array([[across, 0, -x0 * across], [0, down, -y0 * down]])
        glow = np.sqrt(warp(heat[..., None] / heat.max(), matrix, self.size).clip(0))
        self._glows[name] = np.maximum(glow, self._glows.get(name, 0))

    def classes_panel(self, name: str, indices: Array) -> None:
        """Negative indices are unlabelled."""
        hues = (indices * 0.618 % 1 * 180).astype(np.uint8)
        hsv = np.dstack([hues, np.full_like(hues, 150), np.where(indices, 235, 90).astype("u1")])
        self._panel(name, cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), indices < 0)

    def _panel(self, title: str, pixels: Array, unknown: Array) -> None:
        pixels = np.where(unknown[..., None], np.array(PAPER, np.uint8), pixels)
        panel = Image.fromarray(pixels).resize(self.size, Image.Resampling.NEAREST)
        ImageDraw.Draw(panel).text(
            (4, 3), self.prefix + title, INK, self._font, stroke_width=2, stroke_fill=PAPER
        )
        self._panels.append(panel)

    def finish(self, most_captions: int = 12) -> Image.Image:
        for name, glow in self._glows.items():
            lit = self._plain * (0.3 + 0.7 * glow) + glow * np.array([70, 20, 0])
            self._panel(name, lit.clip(0, 255).astype(np.uint8), np.zeros(glow.shape[:2], bool))
        sheet = contact_sheet([self._image, *self._panels], 1 + len(self._panels), gap=0)
        captions = [
            (line, colour)
            for text, colour in self._captions[:most_captions]
            for line in textwrap.wrap(text, max(sheet.width // LETTER_WIDTH, 8))
        ]
        below = LINE_HEIGHT * len(captions) + 6 * bool(captions)
        page = Image.new("RGB", (sheet.width, sheet.height + below), PAPER)
        page.paste(sheet)
        for line, (text, colour) in enumerate(captions):
            corner = (4, sheet.height + 3 + LINE_HEIGHT * line)
            ImageDraw.Draw(page).text(corner, text, colour, self._font)
        return page


def contact_sheet(images: Sequence[Image.Image], columns: int, gap: int = 6) -> Image.Image:
    width, height = np.max([image.size for image in images], 0) + gap
    rows = -(-len(images) // columns)
    sheet = Image.new("RGB", (int(width * columns + gap), int(height * rows + gap)), PAPER)
    for index, image in enumerate(images):
        row, column = divmod(index, columns)
        sheet.paste(image, (int(gap + column * width), int(gap + row * height)))
    return sheet


def _range_of(values: Array) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, (0.5, 99.5)) if known.size else (0, 1)
    return float(low), float(high if high > low else low + 1)


def _stretch(values: Array, limits: tuple[float, float]) -> Array:
    return np.asarray(np.interp(np.nan_to_num(values), limits, (0, 255)), np.uint8)
