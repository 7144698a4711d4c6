"""Train the linalg network in network.mlir to tell three interleaved spirals apart."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import mlir_ad

CLASSES, HIDDEN, BATCH, STEPS = 3, 32, 64, 2000
RATE, MOMENTUM = 0.1, 0.9


def sample_spirals(rng: np.random.Generator, count: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    labels = rng.integers(CLASSES, size=count)
    radius = rng.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 4 * radius + rng.normal(0, 0.2, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1), labels


def main() -> None:
    module = mlir_ad.Module.parseFile(Path(__file__).with_name("network.mlir"))
    loss_and_gradients = mlir_ad.value_and_grad(module, "loss", argnums=(0, 1, 2, 3))

    rng = np.random.default_rng(0)
    weights = [
        rng.normal(size=(2, HIDDEN)),
        np.zeros(HIDDEN),
        rng.normal(size=(HIDDEN, CLASSES)) / np.sqrt(HIDDEN),
        np.zeros(CLASSES),
    ]
    velocities = [np.zeros_like(weight) for weight in weights]
    for step in range(STEPS + 1):
        loss, gradients = loss_and_gradients(*weights, *sample_spirals(rng, BATCH))
        for weight, velocity, gradient in zip(weights, velocities, gradients):
            velocity[...] = MOMENTUM * velocity - RATE * gradient
            weight += velocity
        if step % 500 == 0:
            print(f"step {step:4}  loss {loss:.4f}")

    points, labels = sample_spirals(rng, 1000)
    logits = mlir_ad.ExecutionEngine(module).invoke("logits", *weights, points)
    print(f"accuracy on new points: {np.mean(logits.argmax(axis=1) == labels):.1%}")


if __name__ == "__main__":
    main()
