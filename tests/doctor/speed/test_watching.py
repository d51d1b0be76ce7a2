"""The loops here run on a simulated clock and device, so the right answers follow from arithmetic."""

import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

import stoker
from stoker.doctor.speed import device_idle
from stoker.doctor.speed.watching import watch


class Machine:
    """A host, and a device that works through a queue."""

    def __init__(self):
        self.now = self.free_at = 0.0
        self.events = 0
        self.event_cost = 0.0

    def loader(self, waits):
        for number, wait in enumerate(waits):
            self.now += wait
            yield number

    def launch(self, seconds):
        self.free_at = max(self.free_at, self.now) + seconds

    def synchronize(self):
        self.now = max(self.now, self.free_at)

    def torch(self, kind):
        machine = self

        class Event:
            def __init__(self, enable_timing):
                assert enable_timing

            def record(self, *stream):
                assert stream == ((1,) if kind == "cuda" else ())
                machine.events += 1
                machine.now += machine.event_cost
                self.at = max(machine.now, machine.free_at)

            def query(self):
                return machine.now >= self.at

            def elapsed_time(self, end):
                assert end.query()
                return 1000 * (end.at - self.at)

        cuda = SimpleNamespace(
            is_initialized=lambda: kind == "cuda",
            device_count=lambda: 2,
            memory_allocated=lambda index: index,
            current_stream=lambda index: index,
            Event=Event,
        )
        return SimpleNamespace(
            cuda=cuda,
            mps=SimpleNamespace(Event=Event, current_allocated_memory=lambda: 1),
            backends=SimpleNamespace(mps=SimpleNamespace(is_available=lambda: kind == "mps")),
        )


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr("stoker.doctor.speed.watched.perf_counter", lambda: machine.now)
    machine.use = lambda kind: monkeypatch.setattr(
        device_idle, "sys", SimpleNamespace(modules={"torch": machine.torch(kind)})
    )
    machine.use("cpu")
    return machine


def test_the_wait_and_the_gain_cover_all_epochs_but_not_the_time_between(machine):
    class Epochs:
        def __iter__(self):
            return machine.loader([0.03] * 10)

    batches = watch(Epochs())
    for _ in range(3):
        for _ in batches:
            machine.now += 0.01
        machine.now += 100

    (finding,) = batches.report().findings
    assert (batches.batches, batches.wait_share, batches.best_speedup) == (30, pytest.approx(0.75), pytest.approx(4))
    assert (finding.kind, finding.severity) == ("data_wait", "warning")
    assert "75%" in finding.message and "4.00 times" in finding.message


@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize("wait", [0.002, 0.008, 0.015, 0.04])
def test_the_gain_is_what_an_instant_loader_gains_on_an_asynchronous_device(machine, kind, wait):
    def train(batches):
        start = machine.now
        for _ in batches:
            # The host stays at most one step ahead.
            machine.synchronize()
            machine.launch(0.01)
            machine.now += 0.001
        machine.synchronize()
        return machine.now - start

    machine.use(kind)
    batches = watch(machine.loader([wait] * 500))

    true_gain = train(batches) / train(range(500))

    assert batches.best_speedup == pytest.approx(true_gain, rel=0.01)
    assert batches.report().findings[0].severity == ("warning" if wait > 0.01 else "note")


def test_a_device_is_asked_too_seldom_to_cost_one_percent_and_still_sees_rhythmic_waits(machine):
    machine.use("cuda")
    machine.event_cost = 20e-6
    batches = watch(machine.loader([0.004, 0, 0, 0] * 10_000))

    for _ in batches:
        machine.launch(0.001)
        machine.synchronize()

    assert 0 < machine.events * machine.event_cost < 0.005 * machine.now
    assert batches.wait_share == pytest.approx(0.5, abs=0.02)


def test_jax_is_idle_only_once_its_pending_arrays_are_ready(monkeypatch):
    now, done, told = [0.0], threading.Event(), []
    array = SimpleNamespace(is_deleted=lambda: False, is_ready=done.is_set, block_until_ready=done.wait)
    monkeypatch.setattr(device_idle, "perf_counter", lambda: now[0])
    device = device_idle.Futures(lambda: [array])

    device.asked()
    now[0] = 3
    device.arrived(told.append)
    device.asked()
    now[0] = 5
    done.set()
    for thread in threading.enumerate():
        if thread.name == "stoker-watch":
            thread.join()
    now[0] = 7
    device.arrived(told.append)

    assert told == [0, 2]


def test_real_jax_work_is_watched(monkeypatch):
    import jax

    monkeypatch.setattr(
        device_idle, "sys", SimpleNamespace(modules={k: v for k, v in sys.modules.items() if "jax" in k})
    )
    step, state = jax.jit(lambda x: x @ x / 64, donate_argnums=0), jax.numpy.ones((64, 64))
    batches = watch(range(20))
    for _ in batches:
        state = step(state)

    assert float(state[0, 0]) == 1
    assert "JAX device stood idle" in batches.report().findings[0].message


@pytest.mark.gpu
def test_on_a_gpu_a_wait_behind_queued_work_is_no_loss():
    import torch

    value = torch.zeros(1, device="cuda")

    def slow():
        for number in range(20):
            threading.Event().wait(0.005)
            yield number

    batches = watch(slow())
    for _ in batches:
        value.item()
        torch.cuda._sleep(200_000_000)
    torch.cuda.synchronize()

    assert "CUDA device" in batches.report().findings[0].message
    assert batches.wait_share < 0.02


def test_a_watched_loader_keeps_its_length_batches_epochs_and_methods():
    def loader():
        return stoker.Loader(stoker.from_arrays(x=range(10)), 4, shuffle=True, fields="x")

    plain, watched = loader(), watch(loader())

    assert len(watched) == 3
    for _ in range(2):
        assert [x.tolist() for x in watched] == [x.tolist() for x in plain]
    assert watched.state_dict() == plain.state_dict()


def test_an_iterator_stays_an_iterator():
    watched = watch(iter("abc"))

    assert (next(watched), list(watched), list(watched), watched.batches) == ("a", ["b", "c"], [], 3)
    with pytest.raises(TypeError):
        len(watched)


def test_a_loop_goes_on_after_an_error_if_the_loaders_own_would():
    watched = watch(map(int, "1x3"))

    assert next(watched) == 1
    with pytest.raises(ValueError, match="'x'"):
        next(watched)
    assert list(watched) == [3]


def test_a_loop_shorter_than_its_length_is_reported():
    class Halved(list):
        def __iter__(self):
            return iter(self[::2])

    watched = watch(Halved(range(260)))
    assert "no batch" in watched.report().findings[0].message
    list(watched)

    assert "130 batches, where 260" in watched.report().findings[0].message


def test_no_framework_is_imported_for_plain_iterables():
    program = """if True:
        import sys, numpy as np
        # An audit hook could never be removed.
        del sys.addaudithook
        from stoker.doctor import check_batches, profile, watch
        batches = [(np.ones((4, 3)), np.arange(4))] * 5
        list(watched := watch(batches))
        print(watched.report(), profile(batches), check_batches(batches))
        assert not {"torch", "jax", "keras", "tensorflow", "pandas"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, timeout=300)
