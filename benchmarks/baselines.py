"""What the models' speed is set beside: a peer, the papers' networks, and our own in float32."""

import copy
import subprocess

import numpy as np
import onnx
import onnxruntime
import timm
import torch
from onnx import numpy_helper

from benchmarks.tables import median_s
from maculink.evaluation.biomarkers import score_biomarkers
from maculink.evaluation.datasets import read_bscans
from maculink.evaluation.layers import score_layers
from maculink.evaluation.split import unseen_by

PEER = """
import importlib.resources, sys, time  # the peer uses the first without importing it
import numpy as np
from eyeseg.models.utils import load_model, preprocess
network, _ = load_model("2c41ukad", (512, 512, 1))
inputs = [preprocess(bscan / 255, 512, "spectralis") for bscan in np.load(sys.argv[1])]
network.predict(inputs[0], verbose=0)
began = time.perf_counter()
for one in inputs:
    network.predict(one, verbose=0)
print(time.perf_counter() - began)
"""


def peer_s(python, bscans, folder):
    np.save(folder / "peer.npy", bscans)
    finished = subprocess.run(
        [python, "-c", PEER, folder / "peer.npy"], check=True, capture_output=True
    )
    return float(finished.stdout.split()[-1])


@torch.inference_mode()
def papers_networks_s(lines):
    """Only their time is taken, so their weights do not matter."""
    inception, densenet = (timm.create_model(n).eval() for n in ("inception_v3", "densenet201"))
    every_line, central = torch.rand(lines, 3, 299, 299), torch.rand(11, 3, 224, 224)

    def work():
        for some in every_line.split(7):  # faster than all at once
            inception(some)
        for _ in range(6):
            densenet(central)

    densenet(central[:1])
    return median_s(work, 3)


def without_quantisation(path):
    """The same graph in float32. Its weights keep their rounding."""
    model = onnx.load(path)
    graph, renamed, kept = model.graph, {}, []
    values = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        if node.op_type == "DequantizeLinear" and node.input[0] in values:
            whole, scale = values[node.input[0]], values[node.input[1]]
            weights = whole * scale.reshape(-1, *[1] * (whole.ndim - 1))  # symmetric, by channel
            graph.initializer.append(
                numpy_helper.from_array(weights.astype(np.float32), node.output[0])
            )
        elif node.op_type == "QuantizeLinear" and not values[node.input[2]].any():
            node.op_type = "Relu"  # which the quantiser had folded into a range from zero
            del node.input[1:], node.attribute[:]
            kept.append(node)
        elif node.op_type in {"QuantizeLinear", "DequantizeLinear"}:
            renamed[node.output[0]] = node.input[0]
        else:
            kept.append(node)
    kept = copy.deepcopy(kept)
    del graph.node[:], graph.value_info[:]
    graph.node.extend(kept)
    return model.SerializeToString()


def on_onnx_runtime(model, graph):
    """A copy of a served model that runs that graph, a line at a time as is fastest here."""
    onnxruntime.set_default_logger_severity(3)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.intra_op_num_threads = 1  # the model's two threads each take a batch
    session = onnxruntime.InferenceSession(graph, options)
    names = [output.name for output in session.get_outputs()]

    def run(inputs):
        count = len(next(iter(inputs.values())))
        answers = [
            session.run(names, {k: v[n : n + 1] for k, v in inputs.items()}) for n in range(count)
        ]
        return dict(zip(names, map(np.concatenate, zip(*answers, strict=True)), strict=True))

    other = copy.copy(model)
    other._run = run
    return other


def accuracy_changes(served, exact, data):
    """Served less float32, on the test patients: in points of F1 or Dice, and in µm."""
    bscans, changes = unseen_by(served.version, read_bscans(data)), {}
    for score in (score_layers, score_biomarkers):
        ours, theirs = (score(model, bscans).summary()["metrics"] for model in (served, exact))
        changes |= {name: ours[name] - theirs[name] for name in ours.keys() & theirs.keys()}
    points = {
        name: 100 * change for name, change in changes.items() if "f1" in name or "dice" in name
    }
    return points, {name: change for name, change in changes.items() if name.endswith("error_um")}
