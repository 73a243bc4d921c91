import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fitgan.commands.label import label
from fitgan.data.catalog import open_catalog
from fitgan.data.render.garment import Garment, sample_garments
from fitgan.data.render.studio import render, write_catalog
from fitgan.errors import InputError
from fitgan.evaluation.classifier import train_classifier

PROVENANCE = "measured by the tape"


@pytest.fixture
def catalog_path(tmp_path):
    """Four straight jeans that measure as regular, and a narrow image of noise."""
    (directory := tmp_path / "shop").mkdir()
    for index in range(4):
        Image.fromarray(render(Garment("jeans", "loose", seed=index), (128, 96))).save(directory / f"{index}.png")
    noise = np.random.default_rng(0).integers(0, 256, (128, 48, 3), np.uint8)
    Image.fromarray(noise).save(directory / "4.png")
    return directory


def write_metadata(directory, **columns):
    pd.DataFrame({"file_name": [f"{index}.png" for index in range(5)], **columns}).to_csv(
        directory / "metadata.csv", index=False
    )


def test_missing_labels_are_proposed_and_existing_labels_kept(catalog_path, tmp_path):
    write_metadata(
        catalog_path,
        fit=["skinny", "skinny", "", "", ""],
        shape=["flared", "", "", "", ""],
        labelled_by=["shop"] + [""] * 4,
    )
    result = label(catalog_path, out=tmp_path / "new.csv")
    rows = open_catalog(tmp_path / "new.csv").rows.fillna("")
    assert rows["fit"].tolist() == ["skinny", "skinny", "regular", "regular", ""]
    assert rows["shape"].tolist() == ["flared", "straight", "straight", "straight", ""]
    assert rows["labelled_by"].tolist() == ["shop", f"the catalogue; shape {PROVENANCE}", PROVENANCE, PROVENANCE, ""]
    assert rows["label_problem"][4] == "no garment was found"
    assert json.loads(json.dumps(result.to_json()))["proposed"] == {"fit": {"regular": 2}, "shape": {"straight": 3}}
    assert "Left 1 unlabeled" in str(result)


def test_thresholds_are_calibrated_on_existing_labels(tmp_path):
    catalog_path = write_catalog(tmp_path / "shop", sample_garments("dress", 300, seed=3), (64, 48))
    expected = pd.read_csv(catalog_path / "metadata.csv")[["file_name", "fit"]]
    accuracy = {}
    for labeled_count in (0, 150):
        expected.assign(fit=expected["fit"][:labeled_count]).to_csv(catalog_path / "metadata.csv", index=False)
        result = label(catalog_path, out=tmp_path / f"{labeled_count}.csv")
        assert ("calibrated" in result.labelled_by) == bool(labeled_count)
        accuracy[labeled_count] = (pd.read_csv(tmp_path / f"{labeled_count}.csv")["fit"] == expected["fit"])[
            150:
        ].mean()
    assert accuracy[150] > max(0.8, accuracy[0] + 0.15)


def test_fully_labeled_catalog_is_unchanged(catalog_path, tmp_path):
    write_metadata(catalog_path, fit="skinny", shape="cocoon")
    assert label(catalog_path, out=tmp_path / "new.csv").proposed == {"fit": {}, "shape": {}}
    assert open_catalog(tmp_path / "new.csv").fingerprint == open_catalog(catalog_path).fingerprint


def test_custom_fit_vocabulary_gets_only_shape_labels(catalog_path, tmp_path):
    write_metadata(catalog_path, fit=["slim", "wide", "", "", ""])
    result = label(catalog_path, out=tmp_path / "new.csv", order=["fit=slim,wide"])
    assert result.proposed == {"shape": {"straight": 4}} and "classes of its own" in str(result)
    assert pd.read_csv(tmp_path / "new.csv")["fit"].count() == 2


def test_unsupported_categories_are_not_labeled(catalog_path, tmp_path):
    write_metadata(catalog_path, category=["Jeans", "Denim skirt", "Hosen", "Shoes", "Jeans"])
    assert label(catalog_path, out=tmp_path / "a.csv").proposed["fit"] == {"regular": 2}
    assert label(catalog_path, out=tmp_path / "b.csv", category="trousers").proposed["fit"] == {"regular": 4}


def test_invalid_options_raise_without_overwriting(catalog_path, tmp_path):
    (existing_path := tmp_path / "existing_path.csv").write_text("mine")
    for options in ({"out": existing_path}, {"out": tmp_path / "x.xlsx"}, {"by": "eye"}, {"category": "shirt"}):
        with pytest.raises(InputError):
            label(catalog_path, **{"out": tmp_path / "new.csv", **options})
    assert existing_path.read_text() == "mine" and not (tmp_path / "new.csv").exists()


def test_classifier_proposes_extra_attribute(tmp_path):
    garments = sample_garments("jeans", 60)
    jeans = [replace(garment, lightness=(0.2, 0.6)[index % 2]) for index, garment in enumerate(garments)]
    directory = write_catalog(tmp_path / "shop", jeans, (32, 32))
    table = pd.read_csv(directory / "metadata.csv")[["file_name"]].assign(wash=["dark", "light"] * 30)
    table[:40].to_csv(directory / "metadata.csv", index=False)
    train_classifier(open_catalog(directory, attributes=["wash"]), (32, 32), stages=[0]).save(tmp_path / "classifier")
    table.assign(wash=table["wash"][:40], fit="loose").to_csv(directory / "metadata.csv", index=False)
    result = label(directory, out=tmp_path / "new.csv", by=tmp_path / "classifier")
    proposed = pd.read_csv(tmp_path / "new.csv")[40:].dropna(subset="wash")
    assert result.kept["wash"] == 40 and len(proposed) >= 15
    assert (proposed["wash"] == table["wash"][proposed.index]).all()
    assert proposed["labelled_by"].str.startswith("the catalogue; wash predicted by").all()
