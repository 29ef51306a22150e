"""The loops of loops.h, run without the GIL. Callers keep each call to a fraction of a second."""

from libcpp.vector cimport vector


cdef extern from "loops.h" namespace "roofline" nogil:
    ctypedef double (*Arithmetic)(long) noexcept
    ctypedef double (*Sweep)(void*, size_t, long) noexcept

    cdef struct InstructionSet:
        const char* name
        Arithmetic fused64, fused32, plain64, plain32
        Sweep read, update

    vector[InstructionSet] available "roofline::instruction_sets" ()
    double scalar_plain64(long)


cdef vector[InstructionSet] SETS = available()


def instruction_sets():
    return [(SETS[i].name.decode(), SETS[i].fused64 != NULL) for i in range(SETS.size())]


def arithmetic(size_t instruction_set, bint fused, bint single, long rounds):
    cdef InstructionSet loops = SETS.at(instruction_set)
    cdef Arithmetic loop
    cdef double operations
    if fused:
        loop = loops.fused32 if single else loops.fused64
    else:
        loop = loops.plain32 if single else loops.plain64
    if loop == NULL:
        raise ValueError("this instruction set has no fused multiply-add")
    with nogil:
        operations = loop(rounds)
    return operations


def scalar_arithmetic(long rounds):
    cdef double operations
    with nogil:
        operations = scalar_plain64(rounds)
    return operations


def sweep(size_t instruction_set, unsigned char[::1] data, bint update, long laps):
    cdef InstructionSet loops = SETS.at(instruction_set)
    cdef Sweep loop = loops.update if update else loops.read
    cdef double moved
    if data.shape[0] == 0 or <size_t>&data[0] % 64:
        raise ValueError("the data must start on a 64-byte boundary")
    with nogil:
        moved = loop(&data[0], data.shape[0], laps)
    return moved
