"""``instance_masks`` against MaskFormer's processor, and ``block_mask`` against iBOT's method."""

import numpy as np
import pytest
import torch
from PIL import Image

import flatbatch as fb
from support.images import encoded, picture
from support.loading import PHOTO, load

IDS = fb.field("ids").decode_image(mode="raw")


def annotation(width, height, seed):
    """Channel 0 is the class, and channel 1 the instance. Seed 0 gives only background."""
    choices = [0, 1, 2, 5, 200] if seed else [0]
    coarse = np.random.default_rng(seed).choice(choices, (height // 16, width // 16))
    instance = coarse.repeat(16, 0).repeat(16, 1)
    return np.dstack([np.where(instance, instance % 2 + 1, 0), instance, 0 * instance]).astype("u1")


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize(("ignore", "reduce"), [(None, False), (0, False), (255, True), (4, True)])
def test_a_batch_equals_the_maskformer_processors(mapped, ignore, reduce):
    from transformers.models.maskformer import image_processing_pil_maskformer as theirs

    # The processor cannot pad without an ignore_index.
    sizes = [(64, 32)] * 3 if ignore is None else [(64, 32), (32, 96), (32, 32)]
    images = [picture(*size) for size in sizes]
    notes = [annotation(*size, seed) for seed, size in enumerate(sizes)]
    processor = theirs.MaskFormerImageProcessorPil(
        do_resize=False, ignore_index=ignore, do_reduce_labels=reduce
    )
    classes = [dict(np.unique(n.reshape(-1, 3)[:, 1::-1], axis=0).tolist()) for n in notes]
    expected = processor(
        images, [n[..., 1] for n in notes], classes if mapped else None, return_tensors="pt"
    )

    def padded(expr, value=0):
        return expr.pad_to(value=value).pad_to(value=value, axis=-2)

    objects = IDS.follow(PHOTO).instance_masks(1, 0 if mapped else None, ignore, reduce)
    columns = {
        "pixel_values": padded(PHOTO.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)),
        "pixel_mask": padded(PHOTO.pixel_mask()),
        "mask_labels": padded(objects["masks"], ignore or 0),
        "class_labels": objects["labels"],
    }
    files = {"image": map(encoded, images), "ids": (encoded(Image.fromarray(n)) for n in notes)}
    data = fb.from_columns({name: list(each) for name, each in files.items()})
    batch = load(data, columns, tensors="torch", ragged="list")
    torch.testing.assert_close(batch, dict(expected))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64"])
def test_sixteen_bit_ids_give_masks_of_any_dtype(dtype):
    ids = np.array([[65535, 3, 3], [300, 3, 65535]], np.uint16)
    objects = IDS.instance_masks(dtype=dtype)
    data = fb.from_columns({"ids": [encoded(Image.fromarray(ids))]})
    masks, labels = load(data, (objects["masks"], objects["labels"]))
    assert labels[0].tolist() == [3, 300, 65535] and masks[0].dtype == dtype
    assert np.array_equal(masks[0], ids == labels[0][:, None, None])


def blocks_by_numpy(grid, wanted, rng):
    """The iBOT mask as DINOv3 describes it: blocks while one fits, then single patches."""
    mask = np.zeros(grid, bool)
    failures = 0
    while mask.sum() < wanted and failures < 10:
        most = min(wanted - mask.sum(), mask.size / 2)
        area, aspect = 4 + (most - 4) * rng.random(), 0.3 ** rng.uniform(-1, 1)
        height, width = round((area / aspect) ** 0.5), round((area * aspect) ** 0.5)
        failures += 1
        if height < grid[0] and width < grid[1]:
            top, left = rng.integers(grid[0] - height + 1), rng.integers(grid[1] - width + 1)
            block = mask[top : top + height, left : left + width]
            if 0 < (~block).sum() <= most:
                block[:], failures = True, 0
    mask.flat[rng.choice(np.flatnonzero(~mask), wanted - mask.sum(), replace=False)] = True
    return mask


def parts(mask):
    return mask["masks"], mask["indices"], mask["weights"]


@pytest.mark.parametrize(
    ("grid", "views", "ratio", "p"),
    [
        (14, 2, (0.1, 0.5), 0.5),
        ((5, 20), 3, (0, 1), 1),
        (16, 1, (0.2, 0.7), 0.3),
        (1, 2, (1, 1), 0),
    ],
)
def test_exactly_that_share_is_masked_at_evenly_spaced_ratios(grid, views, ratio, p):
    patches = int(np.prod(np.broadcast_to(grid, 2)))
    loader = fb.Loader(fb.range(45), parts(fb.block_mask(grid, views, ratio, p)), 32)
    for rows, (masks, indices, weights) in zip((32, 13), loader, strict=True):
        assert masks.shape == (views * rows, patches) and masks.dtype == torch.bool
        masked = int(len(masks) * p)
        counts = [int(patches * share) for share in torch.linspace(*ratio, masked + 1)[1:]]
        assert sorted(masks.sum(1).tolist()) == [0] * (len(masks) - masked) + counts
        torch.testing.assert_close(indices, masks.flatten().nonzero()[:, 0])
        torch.testing.assert_close(weights, (1 / masks.sum(1, True)).expand_as(masks)[masks])


def test_blocks_have_the_references_distribution():
    grid, count, rng = (8, 12), 2000, np.random.default_rng(0)
    ours = load(fb.range(count), fb.block_mask(grid, 1, (0.375, 0.375), 1)["masks"])
    ours = ours.reshape(count, *grid)
    theirs = np.array([blocks_by_numpy(grid, 36, rng) for _ in range(count)])
    assert np.abs(ours.mean(0) - theirs.mean(0)).max() < 0.065
    for axis in (1, 2):
        edges = [np.diff(masks, axis=axis).sum((1, 2)) for masks in (ours, theirs)]
        assert abs(edges[0].mean() - edges[1].mean()) < 4 * edges[1].std() * (2 / count) ** 0.5


def test_masks_depend_on_seed_epoch_step_and_rank_alone():
    def loader(**options):
        return fb.Loader(fb.range(64), fb.block_mask(6)["masks"], 8, world_size=2, **options)

    first = loader(rank=0, threads=1)
    runs = [list(first), list(first), list(loader(rank=1)), list(loader(rank=0, seed=1))]
    every = torch.stack([masks for run in runs for masks in run])
    assert len(every.unique(dim=0)) == 16 and len(every.any(2).unique(dim=0)) > 12
    resumed = loader(rank=0, threads=3)
    resumed.set_epoch(1, step=2)
    assert torch.equal(next(iter(resumed)), runs[1][2])


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (PHOTO.instance_masks(3)["masks"], "no channel 3"),
        (PHOTO.instance_masks(reduce_labels=True)["masks"], "needs an ignore_index"),
        (PHOTO.to_float().instance_masks()["masks"], "whole-number ids"),
        (PHOTO.instance_masks(), r'Take one, as in \["masks"\]'),
        (fb.block_mask(4), r'its \["masks"\]'),
        (fb.block_mask(4)["masks"].pad_to(), "takes no ops"),
        (fb.block_mask(4)["mask"], "masks"),
        (fb.block_mask(0)["masks"], "size must be from 1"),
        (fb.block_mask(2**20)["masks"], "more than 1048576 patches"),
        (fb.block_mask(4, ratio=(0.5, 1.5))["masks"], "ratio"),
        (fb.block_mask(4, views=0)["masks"], "views"),
    ],
)
def test_wrong_masks_are_refused(column, words):
    with pytest.raises(fb.SpecError, match=words):
        load([encoded(picture(9, 9))], column)
