"""Calls one model version on Triton, over gRPC."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray
from tritonclient import grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from maculink.inference.repository import ModelUnusable, ModelVersion
from maculink.runtime.channels import OPTIONS, channel_credentials
from maculink.runtime.errors import MaculinkError, Outage, Refusal
from maculink.runtime.settings import Settings

INFERENCE_DEADLINE_S = 60.0
PROBE_DEADLINE_S = 3.0
AWAY = "Triton cannot be reached, or is still starting."
NOTICING_S = 1.0  # by then, a Triton whose model has died has been ended


class TritonAway(Outage):
    reason = "triton_away"


class InferenceRefused(Refusal):
    reason = "inference_refused"


class InferenceFailed(MaculinkError):
    reason = "inference_failed"


class TritonRunner:
    def __init__(self, settings: Settings, model: ModelVersion) -> None:
        self._client = triton.InferenceServerClient(
            settings.triton_address,
            creds=channel_credentials(settings) if settings.triton_tls else None,
            channel_args=OPTIONS,
        )
        self._name, self._version = model.name, str(model.number)

    def check(self) -> None:
        try:
            ready = self._client.is_model_ready(
                self._name, self._version, client_timeout=PROBE_DEADLINE_S
            )
        except InferenceServerException as error:
            raise TritonAway(AWAY) from error
        if not ready:
            raise ModelUnusable(f"Triton has not loaded version {self._version} of {self._name}.")

    def load(self) -> None:
        """Every version of the model. Those that are serving go on doing so meanwhile."""
        with self._named_errors():
            self._client.load_model(self._name, client_timeout=INFERENCE_DEADLINE_S)

    def run(self, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        tensors = [
            triton.InferInput(
                name, array.shape, np_to_triton_dtype(array.dtype)
            ).set_data_from_numpy(array)
            for name, array in inputs.items()
        ]
        with self._named_errors():
            answer = self._client.infer(
                self._name, tensors, self._version, client_timeout=INFERENCE_DEADLINE_S
            )
        return {out.name: answer.as_numpy(out.name) for out in answer.get_response().outputs}

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except InferenceServerException as error:
            status = str(error.status()).removeprefix("StatusCode.")
            match status:
                case "UNAVAILABLE":
                    raise TritonAway(AWAY) from error
                case "NOT_FOUND":
                    raise ModelUnusable(f"Triton does not serve {self._name}.") from error
                case "INVALID_ARGUMENT" | "UNIMPLEMENTED" | "RESOURCE_EXHAUSTED":
                    raise InferenceRefused(f"Triton refused the scan: {error.message()}") from error
                case _:
                    time.sleep(NOTICING_S)
                    self.check()  # if it has died or frozen, that is not this scan's fault
                    raise InferenceFailed(f"Triton failed with {status}.") from error
