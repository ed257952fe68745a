import json
from types import SimpleNamespace

import pytest
from scan.scanning import command

CICYS = 15


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The invariant model, from the command line, on CICYs that need no public list."""
    out = tmp_path_factory.mktemp("classifier") / "model é"
    arguments = ["classify", "train", "--group", "z2", "--source", "generated", "--cicys", CICYS]
    arguments += ["--steps", 150, "--batch", 64, "--learning-rate", 0.01, "--device", "cpu", "--out", out, "--json"]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        result = command(*arguments)
        assert result.status == 0, result.err
        yield SimpleNamespace(out=out, arguments=arguments, report=json.loads(result.out), cicys=CICYS)
