"""Train the denoiser of the MRI example and export it for BART (pip install tensorflow-cpu).

usage: train_denoiser.py [DIR]

The network subtracts its estimate of the noise from a complex image held as float32 pairs.
It has ReLUs and no biases, so scaling its input by a positive number scales its output alike.
"""

import shutil
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Any

SIZE = 64
CHANNELS = (2, 16, 16, 16, 2)
NOISE_RANGE = (0.02, 0.11)  # Of sigma, where E |noise|^2 = sigma^2.
PHANTOMS = 1000
PATCH = 24
BATCH = 16
STEPS = 4000
LEARNING_RATE = 4e-3


def phantom(random: np.random.Generator) -> Array:
    """Ellipses of constant magnitude, at most 1, inside a larger one, with a smooth phase."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, SIZE)] * 2, indexing="ij")

    def ellipse(reach: float, shortest: float, longest: float) -> Array:
        centre = complex(*random.uniform(-reach, reach, 2))
        a, b = random.uniform(shortest, longest, 2)
        z = (x + 1j * y - centre) * np.exp(1j * random.uniform(0, np.pi))
        return np.asarray((z.real / a) ** 2 + (z.imag / b) ** 2 < 1)

    body = ellipse(0.1, 0.6, 0.95)
    magnitude = random.uniform(0.5, 1) * body
    for _ in range(random.integers(4, 12)):
        magnitude[body & ellipse(0.6, 0.03, 0.5)] = random.uniform(0, 1)
    ramps = np.tensordot(random.normal(0, 0.6, 5), np.stack([x, y, x * x, x * y, y * y]), 1)
    phase = random.uniform(-np.pi, np.pi) + ramps
    return np.stack([magnitude * np.cos(phase), magnitude * np.sin(phase)], -1, dtype=np.float32)


def add_noise(random: np.random.Generator, images: Array, sigma: Array | float) -> Array:
    noise = sigma * np.sqrt(0.5) * random.standard_normal(images.shape)
    return np.asarray(images + noise, np.float32)


def patches(random: np.random.Generator, images: Array) -> Array:
    chosen = images[random.integers(len(images), size=BATCH)]
    corners = random.integers(SIZE - PATCH + 1, size=(BATCH, 2))
    pairs = zip(chosen, corners, strict=True)
    return np.stack([image[y : y + PATCH, x : x + PATCH] for image, (y, x) in pairs])


def initial_kernels(random: np.random.Generator) -> list[Tensor]:
    """He initialisation, with a last layer of zeros so that training starts from the identity."""
    values = [random.normal(0, np.sqrt(2 / (9 * m)), (3, 3, m, n)) for m, n in pairwise(CHANNELS)]
    values[-1][...] = 0
    return [tf.Variable(value.astype(np.float32), name="kernel") for value in values]


def denoise(kernels: Sequence[Tensor], images: Tensor) -> Tensor:
    features = images
    for kernel in kernels[:-1]:
        features = tf.nn.relu(tf.nn.conv2d(features, kernel, 1, "SAME"))
    return images - tf.nn.conv2d(features, kernels[-1], 1, "SAME")


def train(random: np.random.Generator, kernels: Sequence[Tensor]) -> None:
    """Minimise the squared error by Adam, with a learning rate that decays as a cosine."""
    moments = [(tf.Variable(tf.zeros_like(k)), tf.Variable(tf.zeros_like(k))) for k in kernels]

    def update(noisy: Tensor, clean: Tensor, rate: Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(denoise(kernels, noisy) - clean))
        gradients = tape.gradient(loss, kernels)
        for kernel, gradient, (mean, square) in zip(kernels, gradients, moments, strict=True):
            mean.assign(0.9 * mean + 0.1 * gradient)
            square.assign(0.99 * square + 0.01 * tf.square(gradient))
            kernel.assign_sub(rate * mean / (tf.sqrt(square) + 1e-10))

    compiled = tf.function(update, autograph=False)
    images = np.stack([phantom(random) for _ in range(PHANTOMS)])
    for step in range(STEPS):
        clean = patches(random, images)
        noisy = add_noise(random, clean, random.uniform(*NOISE_RANGE, (BATCH, 1, 1, 1)))
        rate = LEARNING_RATE * min(1, step / 100) * np.cos(np.pi / 2 * step / STEPS) ** 2
        compiled(noisy, clean, tf.constant(rate, tf.float32))


def export(kernels: Sequence[Tensor], folder: Path) -> None:
    """Write a SavedModel, and the file that tells BART which tensors are its arguments."""

    def serve(input_0: Tensor) -> dict[str, Tensor]:
        return {"output_0": denoise(kernels, input_0)}

    module = tf.Module()
    module.kernels = list(kernels)
    spec = tf.TensorSpec([None, SIZE, SIZE, 2], tf.float32, "input_0")
    function = tf.function(serve, autograph=False).get_concrete_function(spec)
    tf.saved_model.save(module, str(folder), signatures={"serving_default": function})
    shutil.rmtree(folder / "assets")

    with tf.compat.v1.Session(graph=tf.Graph()) as runner:
        saved = tf.compat.v1.saved_model.load(runner, ["serve"], str(folder))
    signature = saved.signature_def["serving_default"]
    lines = ["# ArgumentNameMapping", "serving_default"]
    for name, tensor in (*signature.inputs.items(), *signature.outputs.items()):
        lines.append(" ".join([name, *tensor.name.split(":")]))
    (folder / "bart_config.dat").write_text("\n".join(lines) + "\n")


def report(random: np.random.Generator, folder: Path) -> None:
    """Print the errors of the exported model on phantoms that it was not trained on."""
    model = tf.saved_model.load(str(folder))
    clean = np.stack([phantom(random) for _ in range(100)])
    for sigma in (0.01, 0.025, 0.05, 0.1, 0.15):
        noisy = add_noise(random, clean, sigma)
        denoised = model.signatures["serving_default"](input_0=noisy)["output_0"].numpy()
        before, after = (
            np.linalg.norm(x - clean) / np.linalg.norm(clean) for x in (noisy, denoised)
        )
        gain = 20 * np.log10(before / after)
        print(f"sigma {sigma:.3f}: NRMSE {before:.4f} -> {after:.4f}, a gain of {gain:.1f} dB")


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "denoiser"
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    random = np.random.default_rng(0)
    kernels = initial_kernels(random)
    train(random, kernels)
    export(kernels, folder)
    report(random, folder)


if __name__ == "__main__":
    main()
