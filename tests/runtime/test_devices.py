"""Platforms, devices, contexts, and how drivers are found."""

import pickle
import subprocess
import sys

import pytest

from syclone import errors
from syclone import runtime as rt

NO_ICD = {"OCL_ICD_FILENAMES": None, "OCL_ICD_VENDORS": None}


def test_every_device_is_selected_by_its_filter_strings():
    devices = [*rt.get_devices(), rt.SyclDevice("sycl:cpu")]
    assert {"native_cpu", "opencl:cpu:0", "sycl:opencl:cpu:0"} <= {d.filter_string for d in devices}
    for device in devices:
        assert pickle.loads(pickle.dumps(device)) == device
        assert device in device.sycl_platform.get_devices()
        assert device in device.sycl_platform.default_context.get_devices()
        for parts in [(True, True), (True, False), (False, True), (False, False)]:
            assert rt.SyclDevice(device.get_filter_string(*parts)) == device


@pytest.mark.parametrize("text", ["", "abc", "-1", "opencl:gpu:-1", "cuda:cpu:0", "opencl:cpu:99", "cpu\0"])
def test_a_bad_filter_raises_each_class_s_error(text):
    with pytest.raises(ValueError, match="filter string|no device matches"):
        rt.SyclPlatform(text)
    with pytest.raises(rt.SyclDeviceCreationError):
        rt.SyclDevice(text)
    with pytest.raises(rt.SyclQueueCreationError):
        rt.SyclQueue(text)


def test_a_failed_selection_says_what_there_is():
    with pytest.raises(errors.DeviceError, match="opencl: found opencl:cpu:0"):
        rt.SyclDevice("opencl:accelerator:7")


def test_devices_are_listed_by_name_or_enum():
    native = rt.SyclDevice("native_cpu")
    assert rt.get_devices("native_cpu") == rt.get_devices(rt.backend_type.native_cpu, "cpu") == [native]
    assert rt.get_num_devices("native_cpu", rt.device_type.gpu) == 0
    assert rt.select_cpu_device().is_cpu
    assert rt.select_device_with_aspects(["cpu", "fp64"], "online_compiler") == native
    with pytest.raises(ValueError, match="not a backend_type"):
        rt.get_devices("vulkan")
    with pytest.raises(TypeError):
        rt.get_devices(device_type=3)
    with pytest.raises(rt.SyclDeviceCreationError):
        rt.select_device_with_aspects(["cpu", "gpu"])


def test_both_routes_to_one_device_give_dpctl_s_figures():
    import dpctl

    theirs = dpctl.SyclDevice("opencl:cpu")
    names = [
        "name",
        "vendor",
        "driver_version",
        "max_compute_units",
        "max_work_group_size",
        "max_work_item_sizes3d",
        "local_mem_size",
        "sub_group_sizes",
        "is_cpu",
        "is_gpu",
        "has_aspect_fp64",
        "has_aspect_atomic64",
        "has_aspect_usm_shared_allocations",
    ]
    for ours in [rt.SyclDevice("opencl:cpu"), rt.SyclDevice(theirs)]:
        assert {n: getattr(ours, n) for n in names} == {n: getattr(theirs, n) for n in names}
        assert (ours.backend.value, ours.device_type.value) == (
            theirs.backend.value,
            theirs.device_type.value,
        )


def test_lsplatform_says_more_at_each_level(capsys):
    outputs = []
    for verbosity in range(3):
        rt.lsplatform(verbosity)
        outputs.append(capsys.readouterr().out)
    assert [("Vendor" in text, "opencl:cpu:0" in text) for text in outputs] == [(0, 0), (1, 0), (1, 1)]
    with pytest.warns(UserWarning, match="verbosity"):
        rt.lsplatform(3)
    assert capsys.readouterr().out == outputs[0]


def test_contexts():
    device, native = rt.SyclDevice("opencl:cpu"), rt.SyclDevice("native_cpu")
    context = rt.SyclContext([device])
    assert context != rt.SyclContext(device) == rt.SyclQueue(device).sycl_context
    assert rt.SyclQueue(context, device).sycl_context == rt.SyclContext(context)
    assert rt.get_device_cached_queue((context, device)) == rt.get_device_cached_queue((context, device))
    for devices in ([], [device, native], "opencl:cpu:99"):
        with pytest.raises(rt.SyclContextCreationError):
            rt.SyclContext(devices)
    with pytest.raises(rt.SyclQueueCreationError, match="not one of the context's devices"):
        rt.SyclQueue(context, native)


def test_the_devices_command_explains_a_missing_driver():
    command = [sys.executable, "-m", "syclone", "devices"]
    sections = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split(" driver\n")
    assert len(sections) == 5
    assert all("compute units" in section or "missing: " in section for section in sections[1:])


def test_pip_s_runtime_is_found_without_variables_or_dpctl(script):
    source = "print(rt.SyclPlatform('opencl').vendor, 'dpctl' in sys.modules)"
    assert script(source, **NO_ICD).stdout == "Intel(R) Corporation False\n"


def test_broken_icds_do_not_hide_the_others(script, tmp_path):
    (tmp_path / "dead.icd").write_text("/nowhere/libdead.so\n")
    (tmp_path / "empty.icd").write_text("")
    variables = {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": "libm.so.6:"}
    assert script("print(rt.get_num_devices('opencl'))", **variables).stdout == "1\n"


def test_native_cpu_loads_no_other_driver(script):
    maps = script("sy.zeros(3)\nprint(open('/proc/self/maps').read())").stdout
    assert not [name for name in ("libintelocl", "libsycl", "libcuda") if name in maps]


def test_the_environment_chooses_the_default_device_and_hides_aspects(script):
    source = "a = sy.zeros(2)\nprint(a.device.filter_string, a.dtype, rt.SyclDevice().has_aspect_fp64)"
    result = script(source, SYCLONE_DEVICE="opencl:cpu", SYCLONE_HIDE_ASPECTS="atomic64,fp64")
    assert result.stdout == "opencl:cpu:0 float32 False\n"
