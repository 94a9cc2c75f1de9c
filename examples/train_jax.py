"""Trains a small network with JAX, on all of its devices. It does not import torch.

python examples/train_jax.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import flatbatch as fb

PATTERNS, FILTERS, EPOCHS = 3, 16, 5
Weights = dict[str, jax.Array]


def stripes(count: int = 400, side: int = 48) -> fb.Dataset:
    """Noisy stripes that run across, run down, or cross each other. The label says which."""
    across, down = np.indices((side, side, 1))[:2] // 4 % 2
    labels = np.arange(count, dtype=np.int32) % PATTERNS
    noise = np.random.default_rng(0).integers(0, 128, (count, side, side, 3))
    images = 128 * np.stack([across, down, across ^ down])[labels] + noise
    return fb.from_columns({"image": images.astype(np.uint8), "label": labels})


def loss_of(weights: Weights, images: jax.Array, labels: jax.Array, valid: jax.Array) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    maps = jax.lax.conv_general_dilated(
        images, weights["conv"], (2, 2), "VALID", None, None, layout
    )
    logits = jax.nn.relu(maps).mean((1, 2)) @ weights["head"] + weights["bias"]
    losses = -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, PATTERNS)).sum(1)
    return jnp.mean(losses, where=valid)


def descend(weights: Weights, *batch: jax.Array) -> tuple[Weights, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, *batch)
    return {name: weights[name] - 0.1 * gradients[name] for name in weights}, loss


def main() -> None:
    image = fb.field("image").random_resized_crop(32, scale=(0.5, 1.0)).normalize(0.5, 0.25)
    loader = fb.Loader(
        stripes(),
        (image, "label", "_valid"),
        batch_size=32 // jax.process_count(),
        shuffle=True,
        tensors="numpy",
        channels_last=True,
        # Every batch then has one shape, so the step is compiled once. _valid masks the padding.
        pad_last=True,
        rank=jax.process_index(),
        world_size=jax.process_count(),
    )
    rows = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))
    weights = {
        "conv": 0.1 * jax.random.normal(jax.random.key(0), (7, 7, 3, FILTERS)),
        "head": jnp.zeros((FILTERS, PATTERNS)),
        "bias": jnp.zeros(PATTERNS),
    }
    step = jax.jit(descend)
    for epoch in range(EPOCHS):
        losses = []
        for images, labels, valid in loader:
            # With channels_last, this is how the pixels lie in memory, so it copies nothing.
            batch = images.transpose(0, 2, 3, 1), labels, valid
            weights, loss = step(weights, *jax.make_array_from_process_local_data(rows, batch))
            losses.append(float(loss))
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")


if __name__ == "__main__":
    main()
