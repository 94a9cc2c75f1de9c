"""DINOv3's ten views of a photo, in each loader. A batch is a list with one NCHW entry for each.

flatbatch ends in normalised bfloat16. The others stop at float32, which spares them a conversion.
"""

import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .loaders import MEAN, STD, Job, endless, in_workers, normaliser, random_window


class View(NamedTuple):
    size: int
    scale: tuple[float, float]
    blur: float
    """The chance of a blur."""
    solarize: float


VIEWS = [
    View(224, (0.32, 1.0), 0, 0),
    View(224, (0.32, 1.0), 0.9, 0.2),
    *[View(96, (0.05, 0.32), 0.5, 0)] * 8,
]
SOLARIZED = [float(min(level, 255 - level)) for level in range(256)]


def views_normaliser(channels_last: bool) -> Callable[[Any], list[Any]]:
    steps = [normaliser(channels_last) for _ in VIEWS]
    return lambda views: [step(view) for step, view in zip(steps, views, strict=True)]


def flatbatch_views(photo: Any) -> tuple[Any, Any]:
    """flatbatch's two columns: the large views of a decoded photo, and the small ones."""
    import flatbatch as fb

    def chain(photo: fb.Expr, view: View) -> fb.Expr:
        return (
            photo.random_resized_crop(view.size, view.scale, interpolation="bicubic")
            .random_horizontal_flip()
            .color_jitter(0.4, 0.4, 0.2, 0.1, p=0.8)
            .random_grayscale(0.2)
            .gaussian_blur(9, p=view.blur)
            .random_solarize(128, p=view.solarize)
            .normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD, "bfloat16")
        )

    return fb.stack([chain(photo, view) for view in VIEWS[:2]]), chain(photo.views(8), VIEWS[2])


def flatbatch(job: Job) -> Iterator[list[Any]]:
    import flatbatch as fb

    photo = fb.field("image").decode_image()
    columns, data = flatbatch_views(photo), fb.open(job.folder, cache_dir=job.temporary)
    for _ in fb.Loader(data, photo.center_crop(8), 64):  # This writes the checkpoints.
        pass
    loader = fb.Loader(
        data, columns, job.batch_size, shuffle=True, drop_last=True, threads=job.threads
    )
    return ([*large, *small] for large, small in endless(loader))


def pillow_views(*ending: Any) -> Callable[[str], list[Any]]:
    from PIL import Image
    from torchvision.transforms import InterpolationMode, v2

    def chain(view: View) -> Any:
        crop = v2.RandomResizedCrop(view.size, view.scale, interpolation=InterpolationMode.BICUBIC)
        return v2.Compose(
            [
                crop,
                v2.RandomHorizontalFlip(),
                v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                v2.RandomGrayscale(0.2),
                v2.RandomApply([v2.GaussianBlur(9)], view.blur),
                v2.RandomSolarize(128, view.solarize),
                v2.PILToTensor(),
                *ending,
            ]
        )

    chains = [chain(view) for view in VIEWS]

    def load(path: str) -> list[Any]:
        photo = Image.open(path).convert("RGB")
        return [transform(photo) for transform in chains]

    return load


def pillow(job: Job) -> Iterator[list[Any]]:
    return map(views_normaliser(False), in_workers(job, pillow_views()))


def opencv_views() -> Callable[[str], list[Any]]:
    """It does not antialias, and jitters in one fixed order."""
    import cv2

    cv2.setNumThreads(0)
    grey = np.tile(np.array([0.299, 0.587, 0.114], np.float32), (3, 1))
    solarized = np.array(SOLARIZED, np.uint8)

    def jitter(image: Any) -> Any:
        contrast, saturation = random.uniform(0.6, 1.4), random.uniform(0.8, 1.2)
        image = cv2.convertScaleAbs(image, alpha=random.uniform(0.6, 1.4))
        mean = float(grey[0] @ cv2.mean(image)[:3])
        image = cv2.addWeighted(image, contrast, image, 0, mean * (1 - contrast))
        image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * grey)
        image = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
        image[..., 0] += np.uint8(round(random.uniform(-0.1, 0.1) * 256) % 256)
        return cv2.cvtColor(image, cv2.COLOR_HSV2RGB_FULL)

    def make(photo: Any, view: View) -> Any:
        top, left, height, width = random_window(photo.shape[0], photo.shape[1], view.scale)
        image = photo[top : top + height, left : left + width]
        image = cv2.resize(image, (view.size, view.size), interpolation=cv2.INTER_CUBIC)
        if random.random() < 0.5:
            image = cv2.flip(image, 1)
        if random.random() < 0.8:
            image = jitter(image)
        if random.random() < 0.2:
            image = cv2.transform(image, grey)
        if random.random() < view.blur:
            image = cv2.GaussianBlur(image, (9, 9), random.uniform(0.1, 2.0))
        return cv2.LUT(image, solarized) if random.random() < view.solarize else image

    def load(path: str) -> list[Any]:
        photo = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        return [make(photo, view) for view in VIEWS]

    return load


def opencv(job: Job) -> Iterator[list[Any]]:
    return map(views_normaliser(True), in_workers(job, opencv_views()))


def dali(job: Job) -> Iterator[list[Any]]:
    from nvidia.dali import fn, pipeline_def, types

    def chance(p: float) -> Any:
        return fn.random.coin_flip(probability=p, dtype=types.BOOL)

    def make(photo: Any, view: View) -> Any:
        image = fn.random_resized_crop(
            photo, size=view.size, random_area=view.scale, interp_type=types.INTERP_CUBIC
        )
        if chance(0.8):
            image = fn.color_twist(
                image,
                brightness=fn.random.uniform(range=[0.6, 1.4]),
                contrast=fn.random.uniform(range=[0.6, 1.4]),
                saturation=fn.random.uniform(range=[0.8, 1.2]),
                hue=fn.random.uniform(range=[-36, 36]),
            )
        if chance(0.2):
            image = fn.saturation(image, saturation=0.0)
        if view.blur and chance(view.blur):
            image = fn.gaussian_blur(image, window_size=9, sigma=fn.random.uniform(range=[0.1, 2]))
        if view.solarize and chance(view.solarize):
            image = fn.lookup_table(
                image, keys=list(range(256)), values=SOLARIZED, dtype=types.UINT8
            )
        return fn.crop_mirror_normalize(
            image, mean=list(255 * MEAN), std=list(255 * STD), mirror=fn.random.coin_flip()
        )

    def graph() -> Any:
        jpeg, _ = fn.readers.file(file_root=job.folder, shuffle_after_epoch=True)
        photo = fn.decoders.image(jpeg, device="cpu")
        views = []
        for view in VIEWS:
            views.append(make(photo, view))
        return tuple(views)

    pipeline = pipeline_def(graph, enable_conditionals=True)(
        batch_size=job.batch_size, num_threads=job.threads, device_id=None
    )
    while True:
        yield list(pipeline.run())


LOADERS: dict[str, Callable[[Job], Iterator[list[Any]]]] = {
    "flatbatch": flatbatch,
    "opencv": opencv,
    "dali": dali,
    "pillow": pillow,
}


def batches(name: str, job: Job) -> Iterator[int]:
    """The photos in each batch, after checking the first one's shapes and range."""
    loader = LOADERS[name](job)
    for images, view in zip(next(loader), VIEWS, strict=True):
        first = np.asarray(images[0].float() if name == "flatbatch" else images[0])
        assert first.shape == (3, view.size, view.size) and 0 < np.abs(first).max() < 2.7
    return (len(views[0]) for views in loader)
