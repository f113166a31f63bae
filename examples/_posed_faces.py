"""The task of le_features.py: faces among distractors, all shifted, scaled and turned at random.

Faces: AT&T Laboratories Cambridge. Road: the Donkey Car project. Photographs: danielbuechele and
vultilion on Flickr, CC BY 2.0, as shipped with scikit-learn.
"""

import _common
import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates
from sklearn.datasets import load_sample_images

import nn

SIZE = 24  # of an image, in pixels
CROP, VIEW = 32, 28  # an image at rest shows the middle 28 pixels of a crop of 32
SHIFT, SCALE, ANGLE = 4, 0.2, 20  # the most in either direction: pixels, a share, and degrees


def sources():
    """Faces, photographs and road for training, validation and test, with no pixel in common."""
    faces = _common.loaded(nn.datasets.olivetti_faces).images  # ten of each person, in order
    road = _common.loaded(nn.datasets.driving_frames).images
    photos = np.mean(load_sample_images().images, axis=-1, dtype=np.float32) / 255
    tiles = photos[:, :424, :636].reshape(2, 4, 106, 6, 106).swapaxes(2, 3).reshape(48, 106, 106)
    turn = np.arange(48) % 5
    return (
        (faces[:240], tiles[turn < 3], road[:560]),
        (faces[240:320], tiles[turn == 3], road[600:780]),
        (faces[320:], tiles[turn == 4], road[820:]),
    )


def crops(pictures, count, least_side, rng):
    """Random squares that are not blank, resized to CROP and mirrored half of the time."""
    found = []
    while len(found) < count:
        picture = pictures[rng.integers(len(pictures))]
        side = rng.uniform(least_side, min(picture.shape))
        top, left = rng.uniform(0, np.subtract(picture.shape, side))
        box = left, top, left + side, top + side
        crop = np.array(Image.fromarray(picture).resize((CROP, CROP), Image.BILINEAR, box))
        if crop.std() > 0.03:
            found.append(crop[:, :: rng.choice([1, -1])])
    return found


def posed(crop, right=0, down=0, scale=1, angle=0):
    """An image of a crop in one pose. All have the same grey levels, so these give nothing away."""
    steps = np.arange(SIZE) - (SIZE - 1) / 2
    points = steps - right + 1j * (steps[:, None] - down)  # complex, so that a product turns them
    points = points * np.exp(1j * np.radians(angle)) * VIEW / SIZE / scale
    places = np.array([points.imag, points.real]) + (CROP - 1) / 2
    image = map_coordinates(crop, places, order=1, mode="nearest")
    ranks = image.ravel().argsort(kind="stable").argsort()
    return ranks.reshape(SIZE, SIZE).astype(np.float32) / (SIZE**2 - 1)


def face_crops(source, count, rng):
    return crops(source[0], count, 64, rng)


def sample(source, count, face_share, rng):
    """Images, and which are faces. Distractors are posed too, so the warp gives nothing away."""
    _, photos, road = source
    face_count = round(count * face_share)
    found = face_crops(source, face_count, rng) + crops(road, (count - face_count) // 5, 24, rng)
    found += crops(photos, count - len(found), 32, rng)
    poses = rng.uniform(-1, 1, (count, 4)) * (SHIFT, SHIFT, SCALE, ANGLE) + (0, 0, 1, 0)
    images = np.array([posed(crop, *pose) for crop, pose in zip(found, poses, strict=True)])
    return images, np.arange(count) < face_count
