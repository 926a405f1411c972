import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastnet

QUICK = {"device": "cpu", "threads": 1, "batch_size": 8, "epochs": 3}


def test_arrays_train_and_predict(arrays):
    images, labels = arrays
    reports = []
    data = (images[:72], labels[:72]), (images[72:], labels[72:])
    outcome = fastnet.train("net.cfg", data, "run", reports.append, **QUICK)
    assert outcome == json.loads(Path("run/outcome.json").read_text())
    assert (outcome["status"], outcome["samples"], outcome["test_accuracy"]) == ("finished", 216, 1)
    assert [report["step"] for report in reports if "test_accuracy" in report] == [9, 18, 27]

    model = fastnet.Model("run", device="cpu")
    probabilities = model.predict(images)
    assert probabilities.shape == (96, 3)
    assert (probabilities.argmax(1) == labels).all()
    assert np.allclose(model.predict(images[5]), probabilities[5:6], atol=1e-6)
    assert model.predict([images[0].repeat(3, 0).repeat(2, 1), images[1]]).argmax(1).tolist() == [
        0,
        1,
    ]
    assert model.predict(images[:0]).shape == (0, 3)
    assert model.features(images[:2]).shape == (2, 4 * 6 * 6)


def test_files_predict_as_their_pixels_do(arrays, photos):
    fastnet.train(Path("net.cfg"), photos, "run", input=(3, 8, 8), **QUICK)
    model = fastnet.Model("run", device="cpu")
    assert model.classes == ["blue", "green", "red"]
    assert np.allclose(model.predict(["photos/red/0.png"]), model.predict(arrays[0][:1]))
    with pytest.raises(fastnet.InputError, match="missing.png"):
        model.predict("missing.png")
    with pytest.raises(ValueError, match="float64.*uint8"):
        model.predict(arrays[0] / 255)


def test_a_callback_or_ctrl_c_saves_and_the_next_call_resumes(arrays):
    def train(on_report):
        return fastnet.train("net.cfg", arrays, "run", on_report, report_every=2, **QUICK)

    def interrupt(report):
        signal.raise_signal(signal.SIGINT)

    assert train(lambda report: False)["steps"] == 2
    with pytest.raises(ZeroDivisionError):
        train(lambda report: 1 / 0)
    assert Path("run/latest").resolve().name == "step-000000004"
    stopped = train(interrupt)
    assert (stopped["status"], stopped["steps"]) == ("stopped", 6)
    with pytest.raises(KeyboardInterrupt):
        interrupt(None)
    assert fastnet.train(resume="run", device="cpu")["status"] == "finished"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"net": "none.cfg"}, "none.cfg"),
        ({"epocs": 1}, "no flag --epocs"),
        ({"epochs": "many"}, "epochs"),
        ({"batch_size": 0}, "at least 1"),
        ({"data": (1, 2, 3)}, "data must be"),
        ({"checkpoint_dir": None}, "checkpoint_dir"),
    ],
)
def test_bad_input_is_an_exception(arrays, arguments, message):
    usual = {"net": "net.cfg", "data": arrays, "checkpoint_dir": "run", **QUICK}
    with pytest.raises(fastnet.InputError, match=message):
        fastnet.train(**usual | arguments)
    assert fastnet.train(**usual)["status"] == "finished"


def test_a_dictionary_overrides_keys(arrays):
    fastnet.train("net.cfg", arrays, "start", stop_after=0, **QUICK)
    fastnet.train("net.cfg", arrays, "run", set={"epsW": 0, "epsB": 0}, **QUICK)
    start, still = (fastnet.Model(run, device="cpu").predict(arrays[0]) for run in ("start", "run"))
    assert (start == still).all()


def test_a_script_trains_twice_under_mpirun(arrays):
    np.savez("data.npz", *arrays)
    Path("script.py").write_text(f"""
import fastnet, numpy, sys
for run in "one", "two":
    outcome = fastnet.train("net.cfg", tuple(numpy.load("data.npz").values()), run, **{QUICK})
    if outcome:
        print(outcome["status"], outcome["workers"], "torch" in sys.modules)
""")
    command = ["mpirun", "-n", "3", sys.executable, "script.py"]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300, check=True)
    assert result.stdout == "finished 2 False\n" * 2
