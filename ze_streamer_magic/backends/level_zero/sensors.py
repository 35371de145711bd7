"""Intel GPUs' sensors, from Level Zero Sysman.

Intel's pyzes would do, but it opens the loader at one fixed path, which only Debian's has.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from ...errors import GpuMetricsError
from ...recording.model import Device
from ...recording.sensors import SensorReading
from . import causes
from .binding import DriverError, call, constant, ffi, handles, new_struct, text

Value = TypeVar("Value")


class SysmanSensors:
    def __init__(self) -> None:
        try:
            call("zesInit", 0)
            self._drivers = handles("zesDriverGet")
        except DriverError:
            raise GpuMetricsError(causes.no_gpu()) from None
        found = [handle for driver in self._drivers for handle in handles("zesDeviceGet", driver)]
        self._cards = {handle: _Card(handle) for handle in found}

    def read(self) -> list[SensorReading]:
        return [card.read() for card in self._cards.values()]

    def joules(self, devices: Iterable[Device]) -> dict[str, float]:
        """A card's counter covers all of its tiles, so it is given once."""
        cards = {card: device for device in devices if (card := self._card_of(device))}
        energies = {device.uuid: card.energy() for card, device in cards.items()}
        return {uuid: energy[0] / 1e6 for uuid, energy in energies.items() if energy}

    def _card_of(self, device: Device) -> "_Card | None":
        handle, uuid = ffi.new("void **"), {"id": bytes.fromhex(device.uuid)}
        for driver in self._drivers:
            with suppress(GpuMetricsError):
                tile = ffi.new("uint8_t *"), ffi.new("uint32_t *")
                call("zesDriverGetDeviceByUuidExp", driver, uuid, handle, *tile)
                return self._cards[handle[0]]
        return None


class _Card:
    def __init__(self, handle: Any) -> None:
        properties = new_struct("zes_device_properties_t", "ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES")
        call("zesDeviceGetProperties", handle, properties)
        self._handle = handle
        self._name = text(properties.core.name) or text(properties.modelName)
        self._earlier: dict[object, tuple[int, int]] = {}

    def read(self) -> SensorReading:
        memory = self._each("MemoryModules", _memory)
        busy = self._each("EngineGroups", lambda engine: self._rate(engine, _activity(engine)))
        return SensorReading(
            name=self._name,
            busy_pct=min(100 * max(busy), 100) if busy else None,  # of the busiest engine
            clock_mhz=max(self._each("FrequencyDomains", _clock_mhz), default=None),
            memory_used_bytes=sum(size - free for size, free in memory) if memory else None,
            memory_total_bytes=sum(size for size, _ in memory) if memory else None,
            power_w=self._rate("energy", energy) if (energy := self.energy()) else None,
            temperature_c=max(self._each("TemperatureSensors", _temperature), default=None),
            processes=self._processes(),
        )

    def energy(self) -> tuple[int, int] | None:
        """Microjoules and microseconds, from the first counter that covers the whole card."""
        return next(iter(self._each("PowerDomains", _energy)), None)

    def _each(self, kind: str, read: Callable[[Any], Value | None]) -> list[Value]:
        """The values of those sensors of a kind that answer."""
        values = []
        with suppress(DriverError):
            for sensor in handles(f"zesDeviceEnum{kind}", self._handle):
                with suppress(DriverError):
                    values.append(read(sensor))
        return [value for value in values if value is not None]

    def _rate(self, counter: object, now: tuple[int, int]) -> float | None:
        count, time = self._earlier.get(counter, now)
        self._earlier[counter] = now
        return (now[0] - count) / (now[1] - time) if now[1] > time and now[0] >= count else None

    def _processes(self) -> list[tuple[int, int | None]] | None:
        count = ffi.new("uint32_t *")
        try:
            call("zesDeviceProcessesGetState", self._handle, count, ffi.NULL)
            count[0] += 16  # for those that start meanwhile
            empty = {"stype": constant("ZES_STRUCTURE_TYPE_PROCESS_STATE")}
            states = ffi.new("zes_process_state_t[]", [empty] * count[0])
            call("zesDeviceProcessesGetState", self._handle, count, states)
        except DriverError:
            return None
        return [(state.processId, state.memSize) for state in states[0 : count[0]]]


def _memory(module: Any) -> tuple[int, int] | None:
    state = new_struct("zes_mem_state_t", "ZES_STRUCTURE_TYPE_MEM_STATE")
    call("zesMemoryGetState", module, state)
    return (state.size, state.free) if state.size else None


def _activity(engine: Any) -> tuple[int, int]:
    stats = ffi.new("zes_engine_stats_t *")
    call("zesEngineGetActivity", engine, stats)
    return stats.activeTime, stats.timestamp


def _clock_mhz(domain: Any) -> float | None:
    properties = new_struct("zes_freq_properties_t", "ZES_STRUCTURE_TYPE_FREQ_PROPERTIES")
    state = new_struct("zes_freq_state_t", "ZES_STRUCTURE_TYPE_FREQ_STATE")
    call("zesFrequencyGetProperties", domain, properties)
    call("zesFrequencyGetState", domain, state)
    is_known = properties.type == constant("ZES_FREQ_DOMAIN_GPU") and state.actual >= 0
    return state.actual if is_known else None


def _temperature(sensor: Any) -> float | None:
    celsius = ffi.new("double *", math.nan)
    call("zesTemperatureGetState", sensor, celsius)
    return celsius[0] if celsius[0] > 0 else None


def _energy(domain: Any) -> tuple[int, int] | None:
    properties = new_struct("zes_power_properties_t", "ZES_STRUCTURE_TYPE_POWER_PROPERTIES")
    counter = ffi.new("zes_power_energy_counter_t *")
    call("zesPowerGetProperties", domain, properties)
    call("zesPowerGetEnergyCounter", domain, counter)
    return None if properties.onSubdevice else (counter.energy, counter.timestamp)
