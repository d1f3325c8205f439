"""Every operation, for every type and form of the spec, with the checks of Rust's matrix."""

import json
from pathlib import Path

import matrix_checks
import pytest
from jobs import run

PES = [1, 3]


@pytest.fixture(scope="module")
def verdicts(request, tmp_path_factory):
    """Run all selected cells in one job for each number of PEs."""
    chosen = [
        item.callspec.id for item in request.session.items if item.originalname == "test_cell"
    ]
    names = tmp_path_factory.mktemp("matrix") / "cells"
    names.write_text("\n".join(chosen))
    script = Path(__file__).with_name("matrix_job.py")
    return {pes: json.loads(run(pes, script, names, timeout=300).succeeded().out) for pes in PES}


@pytest.mark.parametrize("cell", [cell[0] for cell in matrix_checks.cells()])
def test_cell(cell, verdicts):
    assert {pes: verdicts[pes][cell] for pes in PES} == dict.fromkeys(PES, "")
