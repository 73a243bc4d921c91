import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FITGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def jeans_directory(tmp_path_factory):
    """120 rendered jeans of 32x32, with fit and shape."""
    from fitgan.data.render.garment import sample_garments
    from fitgan.data.render.studio import write_catalog

    directory = tmp_path_factory.mktemp("catalog") / "jeans"
    write_catalog(directory, sample_garments("jeans", 120), (32, 32))
    return directory


@pytest.fixture(scope="session")
def run(jeans_directory, tmp_path_factory):
    """The directory of a barely trained model. Tests must not change it."""
    import fitgan

    return fitgan.train(jeans_directory, tmp_path_factory.mktemp("run"), kimg=0.1).directory
