"""What every served model does alike: it runs on Triton or in-process, in batches."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from maculink.inference.repository import ModelUnusable, ModelVersion
from maculink.runtime.settings import Settings

BATCH = 14  # Triton refuses more than config.pbtxt's max_batch_size
Tensors = dict[str, NDArray[Any]]
Run = Callable[[Tensors], Tensors]


class ServedModel:
    def __init__(
        self, version: ModelVersion, settings: Settings | None, items_per_request: int = 1
    ) -> None:
        """Runs in this process unless the settings name a Triton."""
        self.version = version
        self.check: Callable[[], None] = lambda: None
        # Imported on demand: each takes a noticeable share of a command's start-up.
        if settings and settings.triton_address:
            from maculink.inference.triton_client import TritonRunner

            remote = TritonRunner(settings, version)
            self._run: Run = remote.run
            self.check = remote.check
        else:
            from maculink.inference.backend import Runner

            self._run = Runner(version.onnx_path, items_per_request).run

    def run(self, count: int, inputs_of: Callable[[slice], Tensors]) -> Tensors:
        """One batch is made while another runs, and a large volume is not in memory twice."""
        spans = (slice(at, at + BATCH) for at in range(0, count, BATCH))
        with ThreadPoolExecutor(2) as pool:
            batches = list(pool.map(lambda span: self._run(inputs_of(span)), spans))
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    def require_known_answer(self, is_right: bool) -> None:
        if not is_right:
            raise ModelUnusable(
                f"The {self.version.name} model gives a wrong answer for its test image: either "
                "this machine computes differently, or Triton serves other weights than the card's."
            )


def probe_image(version: ModelVersion) -> NDArray[np.uint8]:
    if (image := cv2.imread(str(version.known_answer_path), cv2.IMREAD_GRAYSCALE)) is None:
        raise ModelUnusable(f"Cannot read {version.known_answer_path}.")
    return np.asarray(image, np.uint8)
