"""Which unlabelled images and frames are used."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from manyhead.data.cache import Cache
from manyhead.data.dataset import Dataset
from manyhead.data.listing import address_of
from manyhead.data.samples import Sample
from manyhead.data.unlabelled import Unlabelled, list_unlabelled
from manyhead.data.video import read_frame, video_writer
from manyhead.errors import InputError
from manyhead.recipe import Input


def photo(seed):
    cells = np.random.default_rng(seed).integers(0, 255, (6, 6, 3), np.uint8)
    return Image.fromarray(cells).resize((160, 160), Image.Resampling.BICUBIC)


def write_video(path, count):
    """A slow pan over one long scene."""
    scene = np.hstack([photo(seed) for seed in range(100, 102 + count // 80)])
    with video_writer(path, 25) as write:
        for number in range(count):
            write(scene[:, 2 * number : 2 * number + 160])
    return path


@pytest.fixture
def taken(tmp_path):
    def take(*paths, most=1000, **splits):
        splits = {name: [Sample(str(p), "") for p in own] for name, own in splits.items()}
        labelled = [sample for split in splits.values() for sample in split]
        listed = list_unlabelled(list(map(str, paths)), Path(), Input(), labelled)
        return Unlabelled(listed, most, Dataset({}, Input(), splits, []), cache)

    with closing(Cache(tmp_path)) as cache:
        yield take


@pytest.mark.parametrize("split", ["val", "calibration", "test"])
def test_copies_and_versions_of_held_out_images_are_left_out(split, taken, tmp_path):
    (more := tmp_path / "more").mkdir()
    photo(0).save(held := more / "bird7.png")
    photo(1).save(fitted := more / "fitted.png")
    photo(0).resize((140, 140)).point(lambda v: v + 5).save(more / "copy.jpg", quality=80)
    photo(0).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(more / "bird7_flip.png")
    photo(1).save(more / "copy of fitted.jpg")
    photo(2).save(more / "new.png")
    found = taken(more, fit=[fitted], **{split: [held]})
    assert sorted(Path(name).stem for name in found.names) == ["copy of fitted", "new"]
    assert found.like_held_out == 2


def test_the_frames_around_a_held_out_one_are_left_out(taken, tmp_path):
    video = write_video(tmp_path / "pan.avi", 100)
    Image.fromarray(read_frame(str(video), 41)).save(held := tmp_path / "labelled.png")
    for most, stride in ((100, 1), (50, 2)):
        numbers = {address_of(name).frame for name in taken(video, most=most, val=[held]).names}
        assert numbers.isdisjoint(range(35, 48))
        assert numbers >= {*range(0, 30, stride), *range(52, 100, stride)}


def test_many_images_and_a_long_video_are_sampled_evenly(taken, tmp_path):
    write_video(tmp_path / "pan.avi", 160)
    for index in range(40):
        photo(index).save(tmp_path / f"{index:02d}.jpg")
    found = taken(tmp_path, most=20)
    numbers = [address_of(name).frame for name in found.names]
    assert numbers == [None] * 4 + list(range(0, 160, 10))
    *_, last = found.scenes()
    truth = read_frame(str(tmp_path / "pan.avi"), 150)
    assert np.abs(last.picture.planes[0] - truth.astype(float)).mean() < 3


def test_a_broken_file_is_noted_and_left_out_and_other_images_change_the_checksum(taken, tmp_path):
    photo(0).save(tmp_path / "good.png")
    (tmp_path / "broken.png").write_bytes(b"no image")
    found = taken(tmp_path)
    assert [Path(scene.samples[0].image).name for scene in found.scenes()] == ["good.png"]
    assert "broken.png: left out" in str(*found.problems)
    photo(1).save(tmp_path / "good.png")
    assert taken(tmp_path).checksum != found.checksum


def test_what_holds_no_image_is_refused_by_name(taken, tmp_path):
    (tmp_path / "notes.txt").write_text("none")
    for path, cause in (("lost", "no such file"), ("", "holds no images"), ("notes.txt", "read")):
        with pytest.raises(InputError, match=f"{path}: .*{cause}"):
            taken(tmp_path / path)
