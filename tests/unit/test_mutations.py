import json
import sys

import pytest

from tests.support.peers import REPOSITORY, run


@pytest.mark.parametrize("kind", ["dicom", "hl7", "bdt", "acuity"])
def test_2500_mutations_cause_no_crash_hang_or_unexplained_result(kind):
    result = run(sys.executable, "-m", "tests.support.mutations", kind, 2500, cwd=REPOSITORY)
    assert result.returncode == 0, result.stderr[-3000:]
    outcomes = json.loads(result.stdout)
    assert sum(outcomes.values()) == 2500
    assert 25 < outcomes["read"] < 2000, "they must reach both ways"
