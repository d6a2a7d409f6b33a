"""Images and frames without labels: an even sample, with none that is like a held-out one."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from manyhead.console import progress
from manyhead.data.cache import Cache
from manyhead.data.dataset import Dataset
from manyhead.data.images import read_picture
from manyhead.data.likeness import likenesses, preview
from manyhead.data.listing import frame_path, list_images
from manyhead.data.samples import Sample
from manyhead.data.scenes import Scene
from manyhead.data.video import Video, is_video
from manyhead.errors import InputError, Problem
from manyhead.geometry import Array
from manyhead.paths import locate
from manyhead.recipe import Input
from manyhead.threads import ordered_map

FRAME_QUALITY = 95  # frames are kept as JPEG, so that a video is decoded once


@dataclass
class Listed:
    images: list[str] = field(default_factory=list)
    videos: dict[str, int] = field(default_factory=dict)
    """Each one's number of frames."""
    problems: list[Problem] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.images) + sum(self.videos.values())

    def sampled(self, most: int) -> tuple[list[str], dict[str, int]]:
        """Evenly: some images, and by video the stride between the frames to take."""
        every = max(len(self) / most, 1)
        places = np.arange(int(len(self.images) / every)) * every
        images = [self.images[place] for place in places.astype(int).tolist()]
        return images, dict.fromkeys(self.videos, int(np.ceil(every)))


def list_unlabelled(
    paths: Sequence[str], root: Path, settings: Input, labelled: Sequence[Sample]
) -> Listed:
    """What these folders and files hold, but for the `labelled` images."""
    listed, known = Listed(), {os.path.realpath(sample.image) for sample in labelled}
    for path in (locate(root, written) for written in paths):
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or folder of unlabelled images")
        names = [path]
        if os.path.isdir(path):
            listing = list_images(path, settings)
            if not (names := listing.images + listing.videos):
                reason = f" that can be read. {listing.left_out[0]}" if listing.left_out else ""
                raise InputError(f"{path}: holds no images or videos{reason}")
        elif not is_video(path):
            read_picture(path, settings)
        for name in names:
            if (real := os.path.realpath(name)) in known:
                continue
            known.add(real)
            try:
                _add(listed, name)
            except InputError as error:
                if name == path:
                    raise
                listed.problems.append(_left_out(name, error))
    return listed


def _add(listed: Listed, name: str) -> None:
    if is_video(name):
        video = Video(name)
        listed.videos[name] = video.count or sum(1 for _ in video.frames())
    else:
        listed.images.append(name)


def _left_out(name: str, error: InputError) -> Problem:
    return Problem(name, f"left out: {str(error).removeprefix(f'{name}: ')}", fatal=False)


class Unlabelled:
    """It holds at most `most` names. Frames wait in the cache, which is on disk."""

    def __init__(self, listed: Listed, most: int, dataset: Dataset, cache: Cache) -> None:
        self._settings, self._cache, self._lock = dataset.input, cache, threading.Lock()
        self.problems, self._frames = list(listed.problems), dict[str, int]()
        images, strides = listed.sampled(most)
        for video, stride in strides.items():
            self._take_frames(video, stride, most - len(images))
        names = [*images, *self._frames]
        splits = (samples for name, samples in dataset.splits.items() if name != "fit")
        held_out = list(dict.fromkeys(sample.image for split in splits for sample in split))
        alike, self.checksum = likenesses(names, held_out, self._preview)
        self.names = [name for name, like in zip(names, alike, strict=True) if not like]
        self.like_held_out = len(names) - len(self.names)

    def _take_frames(self, path: str, stride: int, most: int) -> None:
        try:
            with progress() as bar:
                frames = Video(path).frames(stride=stride)
                for frame in bar.track(frames, description="Taking frames"):
                    if len(self._frames) >= most:  # a header may understate the length
                        return
                    stored = cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2BGR)
                    _, code = cv2.imencode(
                        ".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, FRAME_QUALITY]
                    )
                    self._frames[frame_path(path, frame.number)] = self._cache.put(code)
        except InputError as error:  # the frames before the damage are good
            self.problems.append(Problem(path, str(error).removeprefix(f"{path}: "), fatal=False))

    def _preview(self, name: str) -> Array | None:
        if name not in self._frames:
            return preview(name)
        with self._lock:
            code = self._cache.get(self._frames[name])
        return cv2.imdecode(code, cv2.IMREAD_COLOR_RGB)

    def scenes(self) -> Iterator[Scene]:
        """One unreadable file among thousands is not worth a run, so it is noted and left out."""
        frames = self._frames
        sources = (self._cache.get(frames[n]).tobytes() if n in frames else n for n in self.names)
        loaded = ordered_map(self._load, zip(self.names, sources, strict=True))
        for scene in loaded:
            if isinstance(scene, Scene):
                yield scene
            elif scene not in self.problems:
                self.problems.append(scene)

    def _load(self, entry: tuple[str, str | bytes]) -> Scene | Problem:
        name, source = entry
        try:
            return Scene([Sample(name, name)], read_picture(source, self._settings), [{}])
        except InputError as error:
            return _left_out(name, error)
