import json
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from PIL import Image

import fitgan
from fitgan.backbones.stylegan import StyleGAN
from fitgan.cli import main
from fitgan.data.catalog import open_catalog
from fitgan.latent.analysis import compute_class_geometry
from fitgan.latent.analysis.means import compute_class_means, compute_distance_matrix, compute_ordinality
from fitgan.latent.projection.encoder import load_encoder


def test_ordinality_requires_true_labels(tmp_path):
    """The same short run on true labels and on shuffled ones."""
    catalog = open_catalog("rendered-jeans", where=["shape=straight"])
    geometries = {}
    names = [f"{i}.png" for i in range(400)]
    for i, name in enumerate(names):
        Image.fromarray(catalog.load_image(i, (32, 32), 1)[..., 0]).save(tmp_path / name)
    fits = catalog.rows["fit"][:400].to_numpy()
    for kind, labels in {"true": fits, "shuffled": np.random.default_rng(0).permutation(fits)}.items():
        pd.DataFrame({"file_name": names, "fit": labels}).to_csv(tmp_path / f"{kind}.csv", index=False)
        options = ["widths=[48,32,32]", "critic_widths=[48,32,32]", "gamma=1"]
        model = fitgan.train(tmp_path / f"{kind}.csv", tmp_path / kind, kimg=12, set=options)
        geometries[kind] = compute_class_geometry(model, "fit", control_count=49)
    assert geometries["shuffled"].order.rho < 0.6 < geometries["true"].order.rho
    assert geometries["true"].untrained_p_value <= 0.05 < geometries["shuffled"].untrained_p_value
    assert geometries["shuffled"].linearity < geometries["true"].linearity


def test_equidistant_classes_have_zero_ordinality():
    order = compute_ordinality(compute_distance_matrix(torch.eye(5)))
    assert (order.rho, order.triples, order.p_value) == (0, 0, 1)
    assert not compute_ordinality(compute_distance_matrix(torch.arange(9.0)[:, None])).exact


def test_untrained_models_are_rarely_significant():
    trained_model = fitgan.load("trousers", "cpu")
    control = compute_class_geometry(trained_model, "fit", control_count=99)
    geometries = []
    for seed in range(40):
        torch.manual_seed(seed)
        means = compute_class_means(StyleGAN(trained_model.domain, trained_model.architecture), "fit", 200)
        geometries.append(replace(control, means=means))
    p_values = np.array([geometry.untrained_p_value for geometry in geometries])
    assert (p_values <= 0.05).sum() <= 5 and 0.35 < p_values.mean() < 0.65
    assert control.untrained_p_value == 0.01 and control.linearity > max(geometry.linearity for geometry in geometries)


def test_analyze_takes_diffusion_and_a_control_model(tmp_path, capsys):
    command = ["analyze", "trousers-diffusion", "--against", "trousers", "-n", "4", "--out", str(tmp_path), "--json"]
    assert main(command) == 0
    output = json.loads(capsys.readouterr().out)
    assert output["fit"]["space"] == "pixels" and output["fit"]["rho"] > 0.7
    control = output["against"]
    assert control["fit"]["space"] == "w" and np.array(control["fit"]["features"]["distances"]).shape == (5, 5)
    assert control["provenance"]["model_fingerprint"] == fitgan.load("trousers").compute_fingerprint()
    assert {"fit-means.png", "shape-means.png", "map.png"} < {path.name for path in tmp_path.iterdir()}
    assert main(["analyze", "trousers", "--features", "vgg"]) == 2 and "dinov2" in capsys.readouterr().err


def test_analyze_treats_any_attribute_like_fit(jeans_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("fitgan.latent.auxiliary.TRAINING_STEPS", 2)
    table = pd.read_csv(jeans_directory / "metadata.csv")[["file_name"]].map(lambda name: jeans_directory / name)
    table["../rise"] = np.resize(["low", "mid", "high"], len(table))
    table["codes"] = np.resize(["a", "b"], len(table))
    table.to_csv(tmp_path / "shop.csv", index=False)
    options = {"labels": "../rise,codes", "order": ["../rise=low,mid,high"], "kimg": 0.032, "seed": 7}
    model = fitgan.train(tmp_path / "shop.csv", tmp_path / "run", **options)
    output = fitgan.analyze(model.directory, out=tmp_path / "out", n=2).to_json()
    assert output["../rise"]["classes"] == ["low", "mid", "high"] and output["attribute:codes"]["distances"][0][1] > 0
    assert output["provenance"]["seed"] == 7 and not output["warm_start"]
    expected_names = {"..%2Frise-means.png", "..%2Frise-path.png", "codes-means.png", "map.png"}
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == expected_names
    assert load_encoder(model).offsets.norm(dim=1).gt(0).tolist() == [True] * 5
