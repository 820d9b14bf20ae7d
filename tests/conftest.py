import os
import sys
from contextlib import ExitStack, closing
from functools import partial

import pytest
from hypothesis import settings

from maculink.demo.eyes import DRUSEN_EYE
from maculink.demo.opt import generated_opt
from maculink.demo.pacs import StandInPacs
from maculink.dicom.volume import read_volume
from maculink.inference.acuity import AcuityModel
from maculink.inference.models import Models
from maculink.inference.repository import ACUITY, newest
from maculink.ledger.ledger import Ledger
from maculink.pipeline.analyse import analyse
from maculink.runtime.settings import Settings
from tests.support import peers
from tests.support.clinic import Clinic
from tests.support.scans import renewed, saved

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under CI everything is installed, so a skip would hide a test that never runs."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def _with_subnormal_floats():
    """Training turns them off in its thread, and Hypothesis then refuses to draw floats."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def models():
    return Models(partial(newest, None))


@pytest.fixture(scope="session")
def model(models):
    return models.biomarkers


@pytest.fixture(scope="session")
def forecaster():
    return AcuityModel(newest(None, ACUITY))


@pytest.fixture
def analysed(models, tmp_path):
    return lambda scan: analyse(read_volume([saved(scan, tmp_path)]), models)[0]


@pytest.fixture(scope="session")
def _generated_scan():
    return generated_opt(DRUSEN_EYE, shape=(25, 384, 256))


@pytest.fixture
def scan(_generated_scan):
    """A small volume of a right eye with drusen, in a study of its own."""
    return renewed(_generated_scan)


@pytest.fixture
def pacs(tmp_path):
    with closing(StandInPacs(tmp_path / "pacs")) as stand_in:
        yield stand_in


@pytest.fixture(scope="session")
def _postgresql():
    with peers.PostgreSQL() as cluster, cluster.running():
        yield cluster.create_database


@pytest.fixture
def postgresql_url(_postgresql):
    return _postgresql()


@pytest.fixture(params=["sqlite", "postgresql"])
def ledger(request, tmp_path):
    url = request.getfixturevalue("postgresql_url") if request.param == "postgresql" else ""
    with closing(Ledger(Settings(data_dir=tmp_path, database_url=url, lease_s=2))) as ledger:
        ledger.migrate()
        yield ledger


@pytest.fixture
def open_clinic(tmp_path, models, forecaster, pacs):
    with ExitStack() as stack:

        def open_with(**settings):
            clinic = Clinic(
                tmp_path / "data", models, forecaster, **{"pacs": pacs.address} | settings
            )
            return stack.enter_context(closing(clinic))

        yield open_with


@pytest.fixture
def clinic(open_clinic):
    return open_clinic()


@pytest.fixture(params=["sqlite", "postgresql"])
def either_clinic(request, open_clinic):
    url = request.getfixturevalue("postgresql_url") if request.param == "postgresql" else ""
    return open_clinic(database_url=url)
