"""A real Triton without a container, from NVIDIA's `nvidia-pytriton` wheel.

That wheel has only the Python backend. `backend.py`, installed under the name `onnxruntime`, lets
it serve the same model repository as NVIDIA's image does.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from maculink.runtime.errors import MaculinkError

PYTHON = sysconfig.get_python_version()
LIBRARIES = Path(sysconfig.get_config_var("LIBDIR") or sys.base_prefix)
# Under NumPy 2, Triton's Python backend silently reads wrong values.
PACKAGES = ("nvidia-pytriton==0.7.0", "numpy==1.26.4")


@dataclass(frozen=True)
class LocalTriton:
    home: Path

    @property
    def is_installed(self) -> bool:
        return self._receipt.exists()

    def install(self) -> bool:
        """Returns False if there was nothing to do."""
        if sys.platform != "linux":
            raise MaculinkError("NVIDIA builds Triton for Linux only. The models run in-process.")
        if not any(LIBRARIES.glob(f"libpython{PYTHON}.so*")):
            raise MaculinkError(
                "Triton needs Python's shared library, which this Python lacks. Install "
                f"libpython{PYTHON}, or use a Python that was built with --enable-shared."
            )
        packages = [*PACKAGES, f"openvino=={importlib.metadata.version('openvino')}"]
        if self.is_installed and self._receipt.read_text().split() == packages:
            return False
        venv.create(self._environment, with_pip=True, symlinks=True, clear=True)
        pip = [str(self._environment / "bin/python"), "-I", "-m", "pip", "install", "--quiet"]
        if subprocess.run([*pip, *packages], check=False).returncode:
            raise MaculinkError("pip could not install Triton: see its message above.")
        backend = self._environment / "backends/python"
        shutil.copytree(self._server / "backends/python", backend)  # Triton refuses links
        shutil.copy(
            self._server / f"python_backend_stubs/{PYTHON}/triton_python_backend_stub", backend
        )
        self._receipt.write_text("\n".join(packages))
        return True

    def start(self, arguments: Sequence[str], run_dir: Path) -> subprocess.Popen[bytes]:
        """With `tritonserver`'s own arguments, and this release's backend file."""
        backends = run_dir / "triton-backends"
        shutil.copytree(self._environment / "backends", backends, dirs_exist_ok=True)
        (backends / "onnxruntime").mkdir(exist_ok=True)
        shutil.copyfile(Path(__file__).with_name("backend.py"), backends / "onnxruntime/model.py")
        command = [
            str(self._server / "bin/tritonserver"),
            f"--backend-directory={backends}",
            f"--backend-config=python,shm-region-prefix-name={run_dir.name}-",
            "--log-info=false",
            "--log-warning=false",
            *arguments,
        ]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")} | {
            # The embedded interpreter finds its packages through PATH.
            "PATH": f"{self._environment / 'bin'}:{os.defpath}",
            "LD_LIBRARY_PATH": f"{LIBRARIES}:{self._packages / 'nvidia_pytriton.libs'}",
        }
        return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)

    @property
    def _environment(self) -> Path:
        return self.home / f"python{PYTHON}"

    @property
    def _receipt(self) -> Path:
        return self._environment / "installed.txt"

    @property
    def _packages(self) -> Path:
        return self._environment / f"lib/python{PYTHON}/site-packages"

    @property
    def _server(self) -> Path:
        return self._packages / "pytriton/tritonserver"
