"""Compile-time flags. The members have the values that DPC++ gives them."""

from enum import IntEnum


class FlagEnum(IntEnum):
    """An enum whose members are compile-time values in a kernel, and also act as integers."""

    @classmethod
    def basetype(cls) -> int:
        """Return a value of the members' underlying type."""
        return 0


class MemoryOrder(FlagEnum):
    """How an atomic operation or a fence orders the accesses around it (`sycl::memory_order`)."""

    RELAXED = 0
    ACQUIRE = 1
    CONSUME_UNSUPPORTED = 2
    RELEASE = 3
    ACQ_REL = 4
    SEQ_CST = 5


class MemoryScope(FlagEnum):
    """The work-items for which an ordering holds (`sycl::memory_scope`)."""

    WORK_ITEM = 0
    SUB_GROUP = 1
    WORK_GROUP = 2
    DEVICE = 3
    SYSTEM = 4


class AddressSpace(FlagEnum):
    """The kind of memory that an array is in (`sycl::access::address_space`)."""

    PRIVATE = 0
    GLOBAL = 1
    CONSTANT = 2
    LOCAL = 3
    GENERIC = 4
