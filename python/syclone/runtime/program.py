"""Programs that were compiled elsewhere, from SPIR-V or OpenCL C."""

from syclone._native import SyclKernel, SyclProgram, create_program_from_source, create_program_from_spirv
from syclone.errors import SyclProgramCompilationError

__all__ = [
    "SyclKernel",
    "SyclProgram",
    "SyclProgramCompilationError",
    "create_program_from_source",
    "create_program_from_spirv",
]
