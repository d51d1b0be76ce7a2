"""Runs that are really killed. This module comes first: a process can fork only before its back end has started."""

import importlib
import os
import signal
import traceback
from pathlib import Path

import keras
import numpy as np

from stoker.train import Checkpoints
from tests.keras.runs import STEPS, AtStep, new_model, train


def exit_code_of(function):
    child = os.fork()
    if not child:
        try:
            function()
        except SystemExit as leaving:
            os._exit(leaving.code)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def check_a_run_ended_by_signals_resumes_to_the_same_bits(folder):
    checkpoints = Checkpoints(folder / "checkpoints")
    if keras.config.backend() == "torch":
        importlib.import_module("torch._dynamo")  # Each run would import it for itself.

    def terminated():
        train(folder, new_model(), AtStep(STEPS + 1, lambda _: os.kill(os.getpid(), signal.SIGTERM)))

    def killed_while_saving():
        replace, saves = os.replace, []

        def replace_or_die(draft, path):
            saves.append(Path(path) == checkpoints.path("last"))
            if sum(saves) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            replace(draft, path)

        os.replace = replace_or_die
        train(folder, new_model(seed=1))

    def place():
        saved = checkpoints.load("last")
        return saved["epoch"], saved["steps_done"], saved["loader"]["epoch"], saved["loader"]["position"]

    assert exit_code_of(terminated) == 128 + signal.SIGTERM
    assert place() == (1, 1, 1, 4)
    assert exit_code_of(killed_while_saving) == -signal.SIGKILL
    assert place() == (2, 3, 2, 12)

    np.testing.assert_equal(train(folder, new_model(seed=2)), train(folder / "whole", new_model()))
    assert sorted(path.name for path in checkpoints.folder.iterdir()) == ["best.safetensors", "last.safetensors"]
