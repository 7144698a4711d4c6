import itertools

import numpy as np
import pytest

import mlir_ad


def close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.fixture
def compile_text(tmp_path):
    """Compile C source, which is written to model0.c, model1.c and so on."""
    numbers = itertools.count()

    def run(text, suffix=".c", **keywords):
        path = tmp_path / f"model{next(numbers)}{suffix}"
        path.write_text(text)
        return mlir_ad.compile_c(path, **keywords)

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)
