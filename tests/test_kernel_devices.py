"""Devices on which Mosaic would end the process are refused before it is asked."""

from types import SimpleNamespace

import jax
import pytest

from uedas_jax.xla.threads.devices import obstacle


def gpus(*capabilities, first_id=0):
    client = SimpleNamespace(local_devices=lambda: devices)
    devices = [
        SimpleNamespace(compute_capability=capability, local_hardware_id=first_id + i, client=client)
        for i, capability in enumerate(capabilities)
    ]
    return devices


@pytest.mark.parametrize("capability", ["8.0", "8.6", "9.0", "12.0"])
def test_eight_recent_gpus_are_served(capability):
    assert [obstacle(gpu) for gpu in gpus(*[capability] * 8)] == [None] * 8


def test_an_old_card_for_the_display_hinders_no_other():
    display, recent = gpus("6.1", "8.0")
    assert "capability 8.0" in obstacle(display) and obstacle(recent) is None


@pytest.mark.parametrize(
    ("devices", "need"),
    [
        (gpus("7.5"), "capability 8.0"),
        (gpus("gfx90a"), "NVIDIA"),
        (gpus(*["9.0"] * 9), "at most 8"),
        (gpus("9.0", first_id=8), "at most 8"),
        (gpus("9.0", "8.0"), "one compute capability"),
    ],
)
def test_others_are_refused(devices, need):
    assert all(need in obstacle(device) for device in devices)


def test_a_cpu_is_refused():
    assert "NVIDIA" in obstacle(jax.devices("cpu")[0])
