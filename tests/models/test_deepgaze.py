"""DeepGAze's training, on generated eyes. These test the code and say nothing of accuracy."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from maculink.demo.cohort import write_cohort
from maculink.dicom.volume import read_volume
from maculink.evaluation.datasets import DatasetError
from maculink.inference.card import GradedFeature, Pooling, View
from maculink.inference.deepgaze import DeepGaze, line_positions_mm
from maculink.inference.repository import GA_PROGRESSION
from maculink.runtime.table import TableError
from maculink.training.deepgaze import losses
from maculink.training.deepgaze.carding import unscored_card
from maculink.training.deepgaze.cases import Case
from maculink.training.deepgaze.fit import fit, predict
from maculink.training.deepgaze.manifest import cases_of, read_manifest
from maculink.training.deepgaze.network import GazeNetwork
from maculink.training.deepgaze.recipe import EncoderLearns, Recipe
from maculink.training.deepgaze.saliency import weight_backpropagation
from maculink.training.deepgaze.validation import HeldOut, assign_folds
from maculink.training.drafts import new_draft

SMALL = Recipe(encoder="resnet18.a1_in1k", view=View(size=64, clahe=True), epochs=2)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), 12)


def read_cases(manifest, recipe=SMALL):
    return list(
        cases_of(read_manifest(manifest), manifest.parent, recipe, manifest.parent / "cache")
    )


@pytest.mark.parametrize("encoder", ["inception_v3.tv_in1k", "mobilenetv3_large_100.ra_in1k"])
def test_wbp_adds_up_to_the_logit_less_its_bias_terms(manifest, encoder, monkeypatch):
    recipe = replace(SMALL, encoder=encoder, view=View(size=96, clahe=True))
    view = torch.from_numpy(read_cases(manifest, recipe)[0].load()[0][8:9])
    network = GazeNetwork(recipe, pretrained=True).eval()
    torch.manual_seed(0)
    weights = torch.randn(network.outcomes.in_features)
    saliency = weight_backpropagation(network, view, weights)

    # With each activation, gate and pooling held as this image set it, the network is affine.
    # What it then gives for a black image is its bias terms.
    settings, functional = [], torch.nn.functional
    max_pool2d = functional.max_pool2d

    def held(setting):
        if is_black:
            return settings.pop(0)
        settings.append(setting)
        return setting

    def activation(original):
        return lambda x, *_, **__: x * held((original(x) / x).nan_to_num())

    def pooling(x, *arguments, **options):
        winners = held(max_pool2d(x, *arguments, **options | {"return_indices": True})[1])
        return x.flatten(2).gather(2, winners.flatten(2)).view(winners.shape)

    monkeypatch.setattr(functional, "relu", activation(functional.relu))
    monkeypatch.setattr(functional, "hardswish", activation(functional.hardswish))
    monkeypatch.setattr(functional, "hardsigmoid", lambda x, *_: held((x / 6 + 0.5).clamp(0, 1)))
    monkeypatch.setattr(functional, "max_pool2d", pooling)
    answers = []
    for is_black in (False, True):
        answers.append((network.encode(view * (not is_black)) @ weights).item())
    logit, bias_terms = answers
    assert abs(logit - bias_terms) > 0.5
    assert float(saliency.sum()) == pytest.approx(logit - bias_terms, rel=1e-3)


def test_inception_v3_trains_exports_and_serves_what_it_learnt(manifest, tmp_path):
    recipe = replace(
        SMALL, encoder="inception_v3.tv_in1k", view=View(size=96, clahe=True), features=("age",)
    )
    cases = read_cases(manifest, replace(recipe, features=()))[:2]
    cases = [replace(case, features=[1.0 - 2 * n]) for n, case in enumerate(cases)]
    teacher = fit(cases, None, recipe, tmp_path / "final.pt")
    expected = torch.tensor(predict(teacher, cases[:1])[0, 1]).sigmoid().item()
    age = GradedFeature(mean=70, weights=teacher.network.graded[0].tolist())
    assert age.weights[1] > 0

    draft = new_draft(tmp_path, GA_PROGRESSION, [])
    card = unscored_card(draft, teacher, cases[0].load()[0][::4], {"age": age})
    draft.card_path.write_text(card.model_dump_json())
    volume, served = read_volume([manifest.parent / cases[0].name]), DeepGaze(draft)
    lines = volume.bscans, volume.axial_um, line_positions_mm(volume.raster)
    assert served.gaze(*lines, {"age": 71}).conversion_chance == pytest.approx(expected, abs=0.05)
    assert served.gaze(*lines, {}).missing_features == ("age",)


def test_a_run_that_is_stopped_ends_as_one_that_is_not(manifest, tmp_path):
    cases = read_cases(manifest)[:4]
    fit(cases, None, replace(SMALL, epochs=1), tmp_path / "stopped.pt")
    resumed, whole = (
        fit(cases, None, SMALL, tmp_path / name) for name in ("stopped.pt", "whole.pt")
    )
    assert predict(resumed, cases) == pytest.approx(predict(whole, cases), abs=1e-3)


def test_a_large_volume_in_chunks_gives_the_same_features_and_gradients(manifest, monkeypatch):
    views = torch.from_numpy(read_cases(manifest)[0].load()[0])
    teacher = losses.Teacher(GazeNetwork(SMALL, pretrained=True).eval(), SMALL, torch.device("cpu"))

    def gradient():
        features = teacher.encode(views, learns=True)
        weighted = (features * torch.arange(len(views))[:, None]).sum()
        return torch.autograd.grad(weighted, teacher.network.encoder.conv1.weight)[0].flatten()

    at_once = gradient()
    monkeypatch.setattr(losses, "CHUNK_PIXELS", 5 * 64**2)
    assert torch.cosine_similarity(gradient(), at_once, dim=0) > 0.99


@pytest.mark.parametrize("pooling", [Pooling.MEAN, Pooling.CENTRE, Pooling.SINGLE])
def test_ablations_weigh_their_lines_alike_and_a_frozen_encoder_stays_so(
    manifest, tmp_path, pooling
):
    recipe = replace(SMALL, pooling=pooling, ppi=False, encoder_learns=EncoderLearns.NOTHING)
    cases = read_cases(manifest)[:2]
    teacher = fit(cases, None, recipe, tmp_path / "run.pt")
    untouched = GazeNetwork(recipe, pretrained=True).encoder.conv1.weight
    assert torch.equal(teacher.network.encoder.conv1.weight, untouched)
    positions_mm = cases[0].load()[1]
    volume, lines = teacher.logits_of(20 * torch.rand(16, 512), positions_mm, cases[0])
    counted = np.abs(positions_mm[:, 0]) < (1.35 if pooling is Pooling.CENTRE else 9)
    assert torch.allclose(volume.sigmoid(), lines.sigmoid()[counted].mean(dim=0), atol=1e-5)


def test_a_manifest_censors_short_follow_up_and_names_every_bad_volume(manifest):
    table = manifest.with_name("site.csv")
    header = "Outcomes\n\nPath;GA now;Converted;Follow-up months\n"
    table.write_text(header + "0.dcm;No;no;6\n1.dcm;no;No;12,5\n2.dcm;no;YES;20\n3.dcm;yes;;\n")
    outcomes = np.nan_to_num([case.outcomes for case in read_cases(table)], nan=-1)
    assert outcomes.tolist() == [[0, -1], [0, 0], [0, -1], [1, -1]]
    table.write_text(header + "0.dcm;no;no;\n0.dcm;no;yes;\nabsent;no;no;\nsite.csv;no;no;\n")
    with pytest.raises(DatasetError, match=r"(?s)3 of the.*same volume.*no such file.*not a DICOM"):
        read_cases(table)
    table.write_text(header + "0.dcm;no;perhaps;\n")
    with pytest.raises(TableError, match="line 4: converted must be one of yes"):
        read_cases(table)


def test_folds_keep_each_patient_together_and_spread_the_converters(tmp_path):
    cases = [
        Case(name=str(n), patient_id=str(n // 3), cache=tmp_path, outcomes=(0, float(n % 12 == 0)))
        for n in range(120)
    ]
    folds = assign_folds(cases)
    assert (np.ptp(folds.reshape(-1, 3), axis=1) == 0).all()
    assert np.bincount(folds[::12]).tolist() == [2] * 5
    with pytest.raises(DatasetError, match="at least 5 patients"):
        assign_folds(cases[:40])


@pytest.mark.parametrize(
    ("signal", "by_people", "level"),
    [(3, True, "tested"), (3, False, "provisional"), (0, True, None)],
)
def test_only_real_outcomes_that_were_predicted_turn_the_risk_on(
    tmp_path, signal, by_people, level
):
    np.savez(tmp_path / "case.npz", make="Topcon")
    is_positive, noise = np.arange(200) % 8 == 0, np.random.default_rng(1).normal(size=200)
    case = Case(
        name="", patient_id="", cache=tmp_path / "case.npz", outcomes=(0, 0), by_people=by_people
    )
    cases = [replace(case, patient_id=str(n)) for n in range(200)]
    answers = HeldOut(cases, np.arange(200) % 5, noise + signal * is_positive, is_positive)
    evidence = answers.evidence()
    assert (evidence and evidence.level) == level
    assert answers.crossed()[0].mean() == pytest.approx(is_positive.mean(), abs=0.02)
