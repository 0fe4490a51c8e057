"""Kernels from SPIR-V and OpenCL C."""

import ctypes
import importlib.util
import struct
from pathlib import Path

import numpy as np
import pytest

import syclone as sy
from syclone import runtime as rt
from syclone.runtime.program import (
    SyclProgramCompilationError,
    create_program_from_source,
    create_program_from_spirv,
)

# Modules that DPC++ compiled, which dpctl ships with its tests.
MODULES = Path(importlib.util.find_spec("dpctl").origin).parent / "tests" / "input_files"
C_TYPES = {
    "i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int",
    "u4": "uint", "i8": "long", "u8": "ulong", "f4": "float", "f8": "double",
}  # fmt: skip
REVERSE = """
kernel void reverse_{0}(global {0} *a, local {0} *tile, {0} offset) {{
    size_t size = get_local_size(0) * get_local_size(1) * get_local_size(2), i = get_local_linear_id();
    tile[i] = a[get_global_linear_id()];
    barrier(CLK_LOCAL_MEM_FENCE);
    a[get_global_linear_id()] = tile[size - 1 - i] + offset;
}}
"""
SOURCE = "".join(map(REVERSE.format, C_TYPES.values())) + """
typedef struct { int a; float b; } pair;
kernel void add_pair(global float *out, pair p) { *out = p.a + p.b; }
kernel void follow(global ulong *address) { *(global int *)*address = 7; }
kernel void gate(global atomic_int *open) { while (!atomic_load(open)); }
kernel void image(read_only image2d_t image) {}
"""  # fmt: skip


@pytest.fixture(scope="module", params=["opencl:cpu", "sycl:cpu"])
def built(request):
    queue = rt.SyclQueue(request.param)
    return queue, create_program_from_source(queue, SOURCE, "-cl-std=CL3.0")


def spirv(queue, name):
    return create_program_from_spirv(queue, (MODULES / f"{name}.spv").read_bytes(), trusted=True)


@pytest.mark.parametrize("dtype", C_TYPES)
@pytest.mark.parametrize("group", [(6,), (2, 3), (2, 3, 4)])
def test_local_memory_of_every_type_and_rank(built, dtype, group):
    queue, program = built
    kernel, size = program.get_sycl_kernel(f"reverse_{C_TYPES[dtype]}"), int(np.prod(group))
    host = np.arange(2 * size).astype(dtype).reshape(2, size)
    requests = [
        rt.LocalAccessor(dtype, group),
        rt.WorkGroupMemory(dtype, size),
        rt.WorkGroupMemory(host[0].nbytes),
    ]
    for tile, offset in zip(
        requests, [host[0, 1], np.ctypeslib.as_ctypes_type(dtype)(1), host[0, 1]], strict=True
    ):
        array = sy.asarray(host, sycl_queue=queue)
        queue.submit(kernel, [array, tile, offset], [2 * group[0], *group[1:]], group)
        assert np.array_equal(sy.asnumpy(array), host[:, ::-1] + 1)


@pytest.mark.parametrize("module", ["local_accessor_kernel_inttys_fp32", "local_accessor_kernel_fp64"])
def test_dpcpp_s_local_accessor_kernels(cl_queue, module):
    program = spirv(cl_queue, module)
    codes = {"d": "f8"} if module.endswith("fp64") else dict(zip("ahstijlmf", C_TYPES, strict=False))
    for code, dtype in codes.items():
        array = sy.ones(12, dtype, sycl_queue=cl_queue)
        kernel = program.get_sycl_kernel(f"_ZTS14SyclKernel_SLMI{code}E")
        cl_queue.submit(kernel, [array, rt.LocalAccessor(dtype, (4,))], [12], [4])
        assert list(array) == [8 * (i + 1) for i in range(12)]


def test_dpcpp_s_work_group_memory_kernel(cl_queue):
    kernel = spirv(cl_queue, "work-group-memory-kernel").get_sycl_kernel("__sycl_kernel_local_mem_kernel")
    for memory in (rt.WorkGroupMemory("i4", 16), rt.WorkGroupMemory(64)):
        source, result = (sy.asarray(np.arange(128, dtype="f4") * k, sycl_queue=cl_queue) for k in (1, 0))
        cl_queue.submit(kernel, [source, result, memory], [128], [16])
        assert np.array_equal(sy.asnumpy(result), np.arange(128))


def test_a_structure_is_passed_as_raw_bytes(built):
    queue, program = built
    out = sy.zeros(1, "f4", sycl_queue=queue)
    queue.submit(program.get_sycl_kernel("add_pair"), [out, rt.RawKernelArg(struct.pack("if", 2, 0.5))], [1])
    assert out[0] == 2.5


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_a_kernel_may_follow_a_pointer_in_memory(built, usm_type):
    queue, program = built
    target = sy.zeros(1, "i4", sycl_queue=queue, usm_type=usm_type)
    address = sy.full(1, target._address, "u8", sycl_queue=queue)
    queue.submit(program.get_sycl_kernel("follow"), [address], [1])
    assert target[0] == 7


def test_a_submission_returns_while_its_kernel_runs(built):
    queue, program = built
    flag = rt.memory.MemoryUSMShared(4, queue=queue)
    flag.memset()
    event = queue.submit_async(program.get_sycl_kernel("gate"), [flag], [1])
    later = queue.submit_barrier([event])
    statuses = {event.execution_status, later.execution_status}
    memoryview(flag)[0] = 1
    later.wait()
    assert rt.event_status_type.complete not in statuses
    assert event.execution_status is rt.event_status_type.complete


def test_launches_are_checked_against_the_module(cl_queue):
    kernel = spirv(cl_queue, "multi_kernel").get_sycl_kernel("axpy")
    a, one = sy.ones(8, "u4", sycl_queue=cl_queue), ctypes.c_uint(1)
    for args, message in [
        ([a, a, a], "takes 4 arguments, but was given 3"),
        (
            [a, a, ctypes.c_long(0), one],
            "argument 2 .* must be USM memory, but this is an integer of 64 bits",
        ),
        ([a, a, rt.WorkGroupMemory(8), one], "but this is local memory"),
        ([a, a, a, ctypes.c_float(1)], "must be an integer of 32 bits, but this is a float of 32 bits"),
        ([a, a, a, a], "but this is USM memory"),
        ([a, a, a, 1], "argument 3 is of type int"),
        ([a, np.ones(8), a, one], "argument 1 is host memory"),
        ([sy.ones(8), a, a, one], "argument 0 is memory on native_cpu"),
    ]:
        with pytest.raises(rt.SyclKernelSubmitError, match=message):
            cl_queue.submit(kernel, args, [8])
    for ranges in [([],), ([1] * 4,), ([-1],), ([8], [3]), ([8], [2, 2]), ([1 << 20], [1 << 20]), ("a",)]:
        with pytest.raises(rt.SyclKernelInvalidRangeError):
            cl_queue.submit(kernel, [a, a, a, one], *ranges)
    cl_queue.submit(kernel, [a, a, a, one], [0])
    cl_queue.submit(kernel, [a, a, a, one], [4])
    assert list(a) == [2] * 4 + [1] * 4


def test_launches_are_checked_against_source(built):
    queue, program = built
    kernel, a, one = program.get_sycl_kernel("reverse_int"), sy.ones(8, "i4", sycl_queue=queue), np.int32(1)
    tile = rt.WorkGroupMemory(32)
    for args, message in [
        ([a, tile], "takes 3 arguments"),
        ([np.int64(1), tile, one], "must be USM memory"),
        ([a, a, one], "must be local memory"),
        ([a, rt.WorkGroupMemory(1 << 30), one], "1073741824 bytes of local memory"),
    ]:
        with pytest.raises(rt.SyclKernelSubmitError, match=message):
            queue.submit(kernel, args, [8], [8])
    with pytest.raises(rt.SyclKernelSubmitError, match="image"):
        queue.submit(program.get_sycl_kernel("image"), [a], [1])
    elsewhere = rt.SyclQueue(rt.SyclContext(["opencl:cpu"]), "opencl:cpu")
    with pytest.raises(rt.SyclKernelSubmitError, match="context"):
        elsewhere.submit(kernel, [None, tile, one], [8], [8])


def test_a_missing_kernel(built):
    _, program = built
    assert [program.has_sycl_kernel(name) for name in ("gate", "gat", "gate\0")] == [True, False, False]
    with pytest.raises(ValueError, match='no kernel named "gat"'):
        program.get_sycl_kernel("gat")


def test_programs_that_do_not_build():
    queue, module = rt.SyclQueue("opencl:cpu"), (MODULES / "multi_kernel.spv").read_bytes()
    with pytest.raises(SyclProgramCompilationError, match="undeclared identifier 'nope'"):
        create_program_from_source(queue, "kernel void k() { nope; }")
    with pytest.raises(SyclProgramCompilationError, match="native_cpu takes no SPIR-V"):
        create_program_from_spirv(rt.SyclQueue("native_cpu"), module)
    small_bound = module[:12] + struct.pack("I", 3) + module[16:]
    for damaged in [
        b"",
        b"junk" * 9,
        module + b"\0",
        small_bound,
        *(module[:n] for n in range(4, len(module), 4)),
    ]:
        with pytest.raises(SyclProgramCompilationError, match="not a valid SPIR-V module"):
            create_program_from_spirv(queue, damaged)


def test_a_module_that_crashes_the_driver_is_an_error():
    queue, module = rt.SyclQueue("opencl:cpu"), (MODULES / "multi_kernel.spv").read_bytes()
    assert create_program_from_spirv(queue, module).get_sycl_kernel("add").num_args == 3
    # The last OpReturn becomes OpKill, which is well formed but belongs to shaders.
    damaged = module[:-8] + struct.pack("I", 1 << 16 | 252) + module[-4:]
    with pytest.raises(SyclProgramCompilationError):
        create_program_from_spirv(queue, damaged)
