import re
from pathlib import Path

import symgraph as mx


def test_the_manuals_script_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert names["accuracy"] > 0.9
    assert names["probabilities"].shape == (7, 2)
    assert isinstance(names["x"].grad, mx.nd.NDArray)
    assert names["x"].grad.asnumpy().tolist() == [2, 4, 6]
