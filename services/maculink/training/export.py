"""A trained network becomes one ONNX file that every runtime can serve."""

import logging
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import structlog
import torch
from onnxruntime import quantization

from maculink.inference.backend import Runner
from maculink.inference.served import Tensors
from maculink.runtime.errors import MaculinkError

CHECKED_INPUTS = 16

log = structlog.get_logger()


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Sequence[Tensors]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> Tensors | None:
        return next(self._inputs, None)


def export(
    served: torch.nn.Module,
    samples: Sequence[Tensors],
    tolerances: Mapping[str, float],
    path: Path,
    *,
    quantise: bool = True,
    float_copy: Path | None = None,
) -> str:
    """Returns the precision: int8, unless the network does not survive that.

    Each sample is a batch of one, with the image first. `served` answers with a named tuple, and
    `tolerances` bounds the mean change of its fields. The card's known answer comes from the
    exported file, so only this check can show a fault of the export.
    """
    checked = samples[:: max(len(samples) // CHECKED_INPUTS, 1)]
    with torch.no_grad():
        exact = [served.eval()(*map(torch.from_numpy, s.values()))._asdict() for s in checked]

    def is_faithful() -> bool:
        runner = Runner(path)
        answers = list(zip(map(runner.run, checked), exact, strict=True))
        changes = {
            name: float(
                np.mean([np.abs(a[name] - true[name].numpy()).mean() for a, true in answers])
            )
            for name in tolerances
        }
        log.info("exported", megabytes=path.stat().st_size >> 20, mean_changes=changes)
        return all(changes[name] <= limit for name, limit in tolerances.items())

    with tempfile.TemporaryDirectory() as scratch:
        unquantised = Path(scratch, "float.onnx")
        _export_float(served, samples[0], list(exact[0]), unquantised)
        if float_copy:
            shutil.copyfile(unquantised, float_copy)
        if quantise:
            _quantise(unquantised, samples, path)
            if is_faithful():
                return "int8"
        shutil.copyfile(unquantised, path)
    if not is_faithful():
        raise MaculinkError("The exported model's answers differ from the trained one's.")
    return "float32"


def _export_float(served: torch.nn.Module, sample: Tensors, outputs: list[str], path: Path) -> None:
    batch, alike = torch.export.Dim("batch"), torch.export.Dim.AUTO
    torch.onnx.export(
        served,
        tuple(torch.from_numpy(np.concatenate([tensor, tensor])) for tensor in sample.values()),
        path,
        input_names=list(sample),
        output_names=outputs,
        dynamic_shapes=[{0: batch, **served.image_sides}, *[{0: alike}] * (len(sample) - 1)],  # type: ignore[dict-item]
        opset_version=18,
        external_data=False,
        verbose=False,
    )
    model = onnx.load(path)
    del model.graph.metadata_props[:]
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the training machine
    onnx.save(model, path)


def _quantise(source: Path, samples: Sequence[Tensors], path: Path) -> None:
    logging.getLogger().setLevel(logging.ERROR)  # it advises steps that the exporter has taken
    quantization.quantize_static(
        source,
        path,
        _Calibration(samples),
        nodes_to_quantize=_trunk(onnx.load(source).graph),
        op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool", "Resize"],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,  # 7-bit weights cannot saturate on processors without VNNI
    )


def _trunk(graph: onnx.GraphProto) -> list[str]:
    """The convolutions and what leads to them. The rest holds row numbers, and stays exact."""
    producers = {name: node for node in graph.node for name in node.output}
    pending = [node.output[0] for node in graph.node if node.op_type == "Conv"]
    found = set()
    while pending:
        if (node := producers.get(pending.pop())) and node.name not in found:
            found.add(node.name)
            pending += node.input
    return sorted(found)
