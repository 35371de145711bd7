"""What the tap declares of Intel's Metrics Discovery library."""

import subprocess
from pathlib import Path

import pytest

from tests.support.layouts import assert_compiles
from tests.support.simulator import CHECKOUT
from ze_streamer_magic import tap

OURS = Path(tap.__file__).with_name("metrics_discovery.h")
# Our field, the simulator's, and Intel's.
FIELDS = [
    (
        "parent_description, child_count",
        "root_params, adapter_count",
        "TAdapterGroupParams_1_6, AdapterCount",
    ),
    (
        "parent_description, child_count",
        "device_params, unit_count",
        "TMetricsDeviceParams_1_0, ConcurrentGroupsCount",
    ),
    (
        "adapter_description, minor",
        "adapter_params, minor",
        "TAdapterParams_1_9, SystemId.MajorMinor.Minor",
    ),
    (
        "adapter_description, tile_count",
        "adapter_params, tile_count",
        "TAdapterParams_1_9, SubDevicesCount",
    ),
    ("unit_description, name", "unit_params, name", "TConcurrentGroupParams_1_0, SymbolName"),
    (
        "unit_description, set_count",
        "unit_params, set_count",
        "TConcurrentGroupParams_1_0, MetricSetsCount",
    ),
    ("set_description, name", "set_params, name", "TMetricSetParams_1_0, SymbolName"),
    ("set_description, uses", "set_params, uses", "TMetricSetParams_1_0, ApiMask"),
]
PARENTS = {
    "IAdapterGroup_1_6": "GetAdapter",
    "IMetricsDevice_1_0": "GetConcurrentGroup",
    "IConcurrentGroup_1_0": "GetMetricSet",
}
METHODS = [
    *(("DESCRIBE", f"{each}::GetParams") for each in [*PARENTS, "IAdapter_1_6", "IMetricSet_1_0"]),
    *(("GET_CHILD", f"{parent}::{method}") for parent, method in PARENTS.items()),
    ("OPEN_DEVICE", "IAdapter_1_6::OpenMetricsDevice"),
    ("ACTIVATE", "IMetricSet_1_0::Activate"),
    ("DEACTIVATE", "IMetricSet_1_0::Deactivate"),
]


def test_it_is_what_intels_driver_finds_in_the_simulator():
    constants = {
        "DESCRIBE": "ANY_PARAMS",
        "GET_CHILD": "ANY_CHILD",
        "OPEN_DEVICE": "ADAPTER_OPEN_DEVICE_V5",
        "ACTIVATE": "SET_ACTIVATE",
        "DEACTIVATE": "SET_DEACTIVATE",
        "FOR_QUERIES": "USABLE_FOR_QUERIES",
    }
    claims = [f"(int){ours} == (int){theirs}" for ours, theirs in constants.items()]
    claims += [f"offsetof(struct {ours}) == offsetof(struct {its})" for ours, its, _ in FIELDS]

    assert_compiles([OURS, CHECKOUT / "tests/simulator/metrics/abi.h"], claims)


def test_it_matches_intels_header(tmp_path):
    """Debian does not package the header. CPATH may name its folder."""
    header = "#include <stddef.h>\n#include <metrics_discovery_api.h>\n"
    if subprocess.run(
        ["cc", "-E", "-xc++", "-"], input=header, text=True, capture_output=True
    ).returncode:
        pytest.skip("needs metrics_discovery_api.h and a C++ compiler")
    claims = ["(int)FOR_QUERIES == (API_TYPE_OCL | API_TYPE_OGL4_X)"]
    claims += [f"offsetof({ours}) == offsetof({intels})" for ours, _, intels in FIELDS]
    claims += [f"position(&{intels}) == {ours}" for ours, intels in METHODS]
    source = f"""{header}
        #include <assert.h>
        #include "{OURS}"
        using namespace MetricsDiscovery;
        // A pointer to a virtual method holds its offset in the table, plus one.
        template <class Method> long position(Method method) {{ return *(long *)&method / 8; }}
        int main() {{ {"".join(f"assert(({claim}));" for claim in claims)} }}
    """

    subprocess.run(
        ["cc", "-xc++", "-", "-o", tmp_path / "check"], input=source, text=True, check=True
    )

    assert subprocess.run([tmp_path / "check"]).returncode == 0
