"""A training step of imagenet.cfg's network in JAX: jit, bf16, channels last, donated state."""

import jax
import rounds
from jax import Array, lax
from jax import numpy as jnp

Layers = list[tuple[Array, Array]]  # weights and biases
WINDOWS = [(11, 4, 2), (5, 1, 2), (3, 1, 1), (3, 1, 1), (3, 1, 1)]  # size, stride, padding


def initial_layers(filters: list[int], key: Array) -> Layers:
    depths = [3, *filters[:-1]]
    shapes: list[tuple[int, ...]] = [
        (filters[i], size, size, depths[i]) for i, (size, _, _) in enumerate(WINDOWS)
    ]
    shapes += [(filters[-1] * 6 * 6, 4096), (4096, 4096), (4096, 1000)]
    outputs = [*filters, 4096, 4096, 1000]
    return [
        (jax.random.normal(key, shape) / 100, jnp.zeros(count))
        for shape, count in zip(shapes, outputs, strict=True)
    ]


def features(layers: Layers, x: Array) -> Array:
    for i, (_, stride, padding) in enumerate(WINDOWS):
        weights, bias = layers[i]
        x = lax.conv_general_dilated(
            x,
            weights,
            window_strides=(stride, stride),
            padding=((padding, padding), (padding, padding)),
            dimension_numbers=("NHWC", "OHWI", "NHWC"),
        )
        x = jax.nn.relu(x + bias)
        if i not in (2, 3):
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "VALID")
        if i < 2:
            padded = jnp.pad(x * x, [(0, 0)] * 3 + [(2, 2)])
            window = sum(padded[..., start : start + x.shape[3]] for start in range(5))
            x *= (2 + 1e-4 / 5 * window) ** -0.75
    return x.reshape(len(x), -1)


def mean_loss(layers: Layers, images: Array, labels: Array, key: Array) -> Array:
    layers = jax.tree.map(lambda array: array.astype(jnp.bfloat16), layers)
    x = features(layers, images)
    for i in (5, 6):
        x = jax.nn.relu(x @ layers[i][0] + layers[i][1])
        x *= 2 * jax.random.bernoulli(jax.random.fold_in(key, i), shape=x.shape)
    scores = jax.nn.log_softmax((x @ layers[7][0] + layers[7][1]).astype(jnp.float32))
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


def train(
    state: tuple[Layers, Layers, Array], images: Array, labels: Array
) -> tuple[Layers, Layers, Array]:
    layers, velocity, key = state
    key, dropout_key = jax.random.split(key)
    gradient = jax.grad(mean_loss)(layers, images, labels, dropout_key)
    velocity = jax.tree.map(lambda v, g, w: 0.9 * v + g + 5e-4 * w, velocity, gradient, layers)
    return jax.tree.map(lambda w, v: w - 1e-3 * v, layers, velocity), velocity, key


def main() -> None:
    args = rounds.parse_arguments()
    rounds.wait_for_turn()  # XLA times kernels while it compiles
    key = jax.random.key(0)
    images = jax.random.normal(key, (args.batch_size, 224, 224, 3), jnp.bfloat16)
    labels = jax.random.randint(key, (args.batch_size,), 0, 1000)
    layers = initial_layers(args.filters, key)
    state = (layers, jax.tree.map(jnp.zeros_like, layers), key)
    step = jax.jit(train, donate_argnums=0)

    def run(steps: int) -> None:
        nonlocal state
        for _ in range(steps):
            state = step(state, images, labels)
        jax.block_until_ready(state)

    rounds.serve(run, lambda: {"libraries": f"JAX {jax.__version__}"})


if __name__ == "__main__":
    main()
