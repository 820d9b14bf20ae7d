"""The models that every scan goes through."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from maculink.inference.biomarkers import BiomarkerModel
from maculink.inference.deepgaze import DeepGaze
from maculink.inference.repository import BIOMARKERS, GA_PROGRESSION, ModelVersion
from maculink.runtime.settings import Settings


class Models:
    def __init__(
        self, version_of: Callable[[str], ModelVersion], settings: Settings | None = None
    ) -> None:
        with ThreadPoolExecutor(1) as other_core:
            deepgaze = other_core.submit(DeepGaze, version_of(GA_PROGRESSION), settings)
            self.biomarkers = BiomarkerModel(version_of(BIOMARKERS), settings)
            self.deepgaze = deepgaze.result()
        self.versions = self.biomarkers.version, self.deepgaze.version
        self.labels = {version.name: version.label for version in self.versions}

    def check(self) -> None:
        self.biomarkers.check()
        self.deepgaze.check()
