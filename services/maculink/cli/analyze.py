"""`maculink analyze`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from maculink.cli.options import Config, Json, ModelsDir, start


def analyze(
    paths: Annotated[
        list[Path], typer.Argument(help="DICOM files, Heidelberg exports, or folders of anything.")
    ],
    out: Annotated[Path, typer.Option(help="The folder to write reports to.")],
    as_json: Json = False,
    config: Config = None,
    models_dir: ModelsDir = None,
) -> None:
    """Analyse scans without a server. Exits with 1 if any could not be analysed."""
    from concurrent.futures import ThreadPoolExecutor

    from maculink.inference.models import Models
    from maculink.inference.repository import newest

    settings = start(config, models_dir=models_dir)
    out.mkdir(parents=True, exist_ok=True)
    # The models compile while the rest is imported, and the files are looked through.
    models = (
        ThreadPoolExecutor(1).submit(Models, partial(newest, settings.models_dir), settings).result
    )

    from maculink.cli.display import show_report
    from maculink.pipeline.files import Skipped
    from maculink.pipeline.folders import report_on_files
    from maculink.report.as_json import report_as_json

    reports, skipped = [], []
    for outcome in report_on_files(paths, models, out, settings.skip_words):
        if isinstance(outcome, Skipped):
            skipped.append(outcome)
            if not as_json:
                print(f"Skipped {outcome.path}: {outcome.reason}", file=sys.stderr)
        elif not outcome.report.analysis.failure:
            files = {"sr_path": str(outcome.sr_path), "pdf_path": str(outcome.pdf_path)}
            reports.append(report_as_json(outcome.report) | files)
            if not as_json:
                show_report(outcome.report, caption=str(outcome.pdf_path))
    if as_json:
        reasons = [{"path": str(item.path), "reason": item.reason} for item in skipped]
        print(json.dumps({"reports": reports, "skipped": reasons}, indent=2))
    if any(item.is_failure for item in skipped):
        raise typer.Exit(1)
    if not reports:
        sys.exit("maculink: No OCT volume was found.")
