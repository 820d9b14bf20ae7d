import json

import pytest

from maculink.inference.biomarkers import BiomarkerModel
from maculink.inference.deepgaze import DeepGaze
from maculink.inference.repository import BIOMARKERS, GA_PROGRESSION, ModelUnusable, install, newest
from maculink.pipeline.installation import prepare
from maculink.pipeline.model_versions import ActiveModels, install_checked, previous, promote


@pytest.fixture
def copy(model, tmp_path):
    install(model.version, tmp_path / "models")
    return newest(tmp_path / "models", BIOMARKERS)


def test_installing_the_same_weights_again_adds_no_version(model, copy):
    assert install(model.version, copy.repository) == copy


def test_weights_that_are_not_the_cards_are_refused(copy):
    with copy.onnx_path.open("ab") as file:
        file.write(b"\0")
    with pytest.raises(ModelUnusable, match="not the file that its card describes"):
        BiomarkerModel(copy)


def test_a_model_that_misses_its_known_answer_is_refused(copy):
    card = json.loads(copy.card_path.read_text())
    card["known_answer"]["rows"][0][0] += 2
    copy.card_path.write_text(json.dumps(card))
    with pytest.raises(ModelUnusable, match="wrong answer"):
        BiomarkerModel(copy)


def test_deepgaze_is_checked_against_its_known_answer_too(models, tmp_path):
    copy = install(models.deepgaze.version, tmp_path / "models")
    card = json.loads(copy.card_path.read_text())
    card["known_answer"][0] += 2
    copy.card_path.write_text(json.dumps(card))
    with pytest.raises(ModelUnusable, match="wrong answer"):
        DeepGaze(copy)


def test_a_repository_with_one_model_is_completed_from_the_shipped_one(models, copy, tmp_path):
    assert newest(copy.repository, GA_PROGRESSION) == models.deepgaze.version
    with pytest.raises(ModelUnusable, match="no version of any model"):
        newest(tmp_path / "mistyped", GA_PROGRESSION)


def test_a_restart_undoes_no_roll_back_and_a_wrong_model_is_not_installed(clinic, tmp_path):
    def retrained(**changes):
        folder = tmp_path / str(changes)
        version = install(newest(None, "ga_progression"), folder)
        version.card_path.write_text(
            json.dumps(json.loads(version.card_path.read_text()) | changes)
        )
        return version

    def after_a_start(**settings):
        prepare(clinic.settings.model_copy(update=settings))
        return ActiveModels(clinic.ledger, clinic.settings).lineup().active["ga_progression"].number

    offered = retrained(trained_on="2030-01-01").repository
    assert after_a_start(models_dir=offered) == 2
    with clinic.ledger.transaction() as db:
        promote(db, previous(db, clinic.settings, "ga_progression"))
    assert after_a_start(models_dir=offered) == 1
    with pytest.raises(ModelUnusable, match="wrong answer"):
        install_checked(clinic.ledger, clinic.settings, retrained(known_answer=[9] * 8))
    assert newest(clinic.settings.served_models_dir, "ga_progression").number == 2
