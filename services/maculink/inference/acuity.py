"""The `acuity` model. It is so small that it always runs in the process that needs it."""

from collections.abc import Sequence

import numpy as np

from maculink.acuity.features import Features, visit_features
from maculink.acuity.forecast import Forecasts
from maculink.acuity.history import History
from maculink.inference.card import AcuityCard
from maculink.inference.repository import ModelVersion
from maculink.inference.served import Run, ServedModel

ROWS_PER_RUN = 2000
KNOWN_HISTORY = History(
    days=[0, 30, 61, 95, 150], letters=[55, 61, 70, 66, 59], injection_days=[0, 30, 61]
)
KNOWN_ANSWER_TOLERANCE = 0.002


class AcuityModel(ServedModel):
    def __init__(self, version: ModelVersion) -> None:
        """Raises unless it answers rightly."""
        self.card = version.read_card(AcuityCard)
        super().__init__(version, None, items_per_request=64)
        found = known_answer(self._run, self.card.columns)
        self.require_known_answer(
            np.allclose(found, self.card.known_answer, 0, KNOWN_ANSWER_TOLERANCE)
        )
        self.label = version.label
        self.diseases = self.card.diseases
        self.entries = self.card.entries
        self.evidence = self.card.evidence_for("", is_generated=False)

    def forecast(self, histories: Sequence[History]) -> Forecasts:
        """From each one's last visit."""
        return self.forecast_rows(visit_features(histories, only_last=True))

    def forecast_rows(self, features: Features) -> Forecasts:
        starts = range(0, len(features.last), ROWS_PER_RUN)
        parts = [
            self._run(features.inputs(self.card.columns, slice(at, at + ROWS_PER_RUN)))
            for at in starts
        ]
        scores, severe_loss = (
            np.concatenate([part[name] for part in parts]) for name in ("scores", "severe_loss")
        )
        return Forecasts.of(scores, severe_loss[:, 0], features.last).decided(
            np.array(self.card.decision_weights)
        )


def known_answer(run: Run, columns: Sequence[str]) -> list[float]:
    answer = run(visit_features([KNOWN_HISTORY], only_last=True).inputs(columns, slice(None)))
    below = answer["scores"][0].cumsum(axis=1)[:, 45:75:5]
    return [round(float(chance), 4) for chance in (*below.ravel(), answer["severe_loss"][0, 0])]
