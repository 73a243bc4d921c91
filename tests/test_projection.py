import numpy as np
import pytest
import torch

import fitgan
from fitgan.data.catalog import open_catalog
from fitgan.latent.projection import Projector
from fitgan.nn.devices import to_tensor


@pytest.mark.parametrize("has_labels", [False, True])
def test_projection_improves_on_the_encoder_with_or_without_labels(has_labels):
    catalog = open_catalog("trousers", where=["split=test"])
    projector = Projector(fitgan.load("trousers", "cpu"))
    photos = catalog.pictures((32, 32))[:2]
    labels = catalog.labels[:2] if has_labels else None
    target_features = projector.loss.extract_features(to_tensor(photos))

    def compute_error(**options):
        images = projector.model.synthesize(projector.project(photos, labels, **options))
        return projector.loss.compute_distance(images, target_features).mean()

    assert compute_error(steps=40, plus=has_labels) < 0.8 * compute_error(steps=0)


def test_decoder_runs_only_for_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr("fitgan.latent.auxiliary.TRAINING_STEPS", 2)
    monkeypatch.setenv("FITGAN_CACHE", str(tmp_path / "cache"))
    model = fitgan.train("photo-trousers", tmp_path / "run", where=["fit=oversized"], kimg=0.001)
    photos = np.stack([open_catalog("photo-trousers").load_image(0, model.domain.size)])
    with monkeypatch.context() as patch:
        patch.setattr(model.decoder, "forward", None)
        projector = Projector(model)
        w = projector.project(photos, steps=10)
        tuned = projector.tune(photos, w, steps=10)
    stages = [model.synthesize(projector.project(photos, steps=0)), model.synthesize(w), tuned(w)]
    assert all(images.shape == (1, 3, 256, 192) for images in stages)
    errors = [torch.dist(images, to_tensor(photos)) for images in stages]
    assert errors[0] > errors[1] > errors[2]
