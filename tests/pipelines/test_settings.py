import json
import signal
import subprocess
import sys

import pytest

from kg.table import load_table
from pipelines.cli import main
from tests.devices import assert_reproduced


def test_config_file_sets_options_that_flags_override(sample_files, tmp_path, kg):
    config = tmp_path / "kg.toml"
    config.write_text(
        'json = true\n[pretrain]\nmethod = "transe"\ntext = false\ndim = 6\nepochs = 2\n'
        "learning_rate = 0.25\n[similar]\nk = 2\n[evaluate.recommend]\nrepeats = 1\n",
        encoding="utf-8-sig",
    )
    stdout = kg(
        "pretrain", sample_files[0], "-o", tmp_path / "t.h5", "--config", config, "--dim", 4
    )
    settings = json.loads(stdout)["settings"]
    assert [settings[key] for key in ("model", "dim", "learning_rate")] == ["transe", 4, 0.25]
    assert len(json.loads(kg("similar", *sample_files, "limit", "--config", config))) == 2


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("kk = 2", "no option 'kk'"), ("[simlar]\nk = 2", "no command"), ("k =", "not valid TOML")],
)
def test_config_file_is_rejected_if_invalid(sample_files, tmp_path, kg, text, expected_message):
    (tmp_path / "kg.toml").write_text(text)
    assert expected_message in kg(
        "similar", *sample_files, "limit", "--config", tmp_path / "kg.toml", status=2
    )


@pytest.mark.parametrize(
    "options",
    [
        "--epochs 2 --no-implicit --seed 3 --tokens 64",
        "--preset paper --frozen --epochs 1",
        "--preset pbg --dim 8",
        "--method rote --no-text --dim 8 --epochs 3",
        "--method random --dim 5",
    ],
)
def test_config_table_reproduces_its_vectors(
    sample_files, tiny_encoder, tmp_path, kg, monkeypatch, options
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    first, second = tmp_path / "first.h5", tmp_path / "second.h5"
    kg("pretrain", sample_files[0], "-o", first, "--encoder", tiny_encoder, *options.split())
    kg("pretrain", sample_files[0], "-o", second, "--config", first)
    assert_reproduced(load_table(first).vectors, load_table(second).vectors, cpu_atol=1e-4)


@pytest.mark.parametrize("flag_index", [0, 1])
def test_quiet_flag_hides_progress(sample_files, tmp_path, capsys, flag_index):
    arguments = ["pretrain", str(sample_files[0]), "-o", str(tmp_path / "t.h5"), "--preset", "pbg"]
    with pytest.raises(SystemExit):
        main([*arguments[:flag_index], "--quiet", *arguments[flag_index:]])
    assert capsys.readouterr().err == ""


def test_pretrain_exits_on_sigint_and_keeps_the_existing_output(sample_files, tmp_path):
    output = tmp_path / "t.h5"
    output.write_text("earlier")
    command = [sys.executable, "-c", "from pipelines.cli import main; main()", "pretrain"]
    options = ["-o", output, "--preset", "pbg", "--epochs", "1000000", "--force"]
    with subprocess.Popen([*command, sample_files[0], *options], stderr=subprocess.PIPE) as process:
        assert b"Training" in process.stderr.read(12)
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read().decode()
    assert process.returncode == 130
    assert errors.endswith("stopped\n")
    assert "Traceback" not in errors
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_shell_completion_lists_commands(monkeypatch, kg):
    for name, value in {
        "_KG_COMPLETE": "complete_bash",
        "COMP_WORDS": "kg pre",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert kg().split() == ["pretrain", "prerequisites", "predict"]
