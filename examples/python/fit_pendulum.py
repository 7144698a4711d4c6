"""Fit the C model in pendulum.c to noisy observations with scipy.optimize.minimize, and plot the fit."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import minimize

import mlir_ad

Array = NDArray[np.float64]

NAMES = ("stiffness", "damping", "start")
TRUTH = np.array([4.0, 0.3, 1.2])
GUESS = np.array([3.0, 1.0, 0.8])
STEP, COUNT, NOISE = 0.1, 100, 0.05


def plot(path: Path, observed: Array, guessed: Array, fitted: Array) -> None:
    times = STEP * np.arange(COUNT)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(times, observed, ".", color="black", label="observations")
    axes.plot(times, guessed, "--", color="gray", label="first guess")
    axes.plot(times, fitted, color="tab:blue", label="fit")
    axes.set(xlabel="time (s)", ylabel="angle (rad)", title="A damped pendulum, fitted with exact gradients")
    axes.legend()
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("pendulum.png"), help="where to write the plot")
    path = parser.parse_args().plot

    module = mlir_ad.compile_c(Path(__file__).with_name("pendulum.c"))
    engine = mlir_ad.ExecutionEngine(module)

    def simulate(parameters: Array) -> Array:
        angles = np.empty(COUNT)
        engine.invoke("simulate", parameters, STEP, COUNT, angles)
        return angles

    observed = simulate(TRUTH) + np.random.default_rng(0).normal(0, NOISE, COUNT)
    data = (STEP, COUNT, observed)
    fit = minimize(mlir_ad.value_and_grad(module, "misfit"), GUESS, args=data, jac=True, method="L-BFGS-B")
    if not fit.success:
        raise SystemExit(f"the fit failed: {fit.message}")

    # For a mean of squares, the inverse Hessian scales to the covariance of the estimates.
    covariance = 2 * fit.fun / COUNT * np.linalg.inv(mlir_ad.hessian(module, "misfit")(fit.x, *data))
    print(f"{fit.nfev} gradients; residual {np.sqrt(fit.fun):.3f} for noise {NOISE}")
    for name, value, error, truth in zip(NAMES, fit.x, np.sqrt(np.diag(covariance)), TRUTH):
        print(f"{name:10} {value:.3f} +- {error:.3f} (true {truth})")
    plot(path, observed, simulate(GUESS), simulate(fit.x))
    print(f"wrote {path}")


if __name__ == "__main__":
    main()
