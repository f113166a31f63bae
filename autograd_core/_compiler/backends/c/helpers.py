"""Copies from the header files the definitions that a program uses, in float and in double."""

from __future__ import annotations

import functools
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .kernel import c_type, literal, suffix
from .machine import machine

# Each may use the definitions of those before it.
_HEADERS = (
    "elementary.h",
    "loops.h",
    "products.h",
    "linalg.h",
    "special.h",
    "complex_functions.h",
    "fft.h",
    "complex_linalg.h",
    "attention.h",
    "convolution.h",
    "winograd.h",
)
_NAME = re.compile(r"\bag_\w+")
_SIZES = re.compile(r"(?<=_)\d+(x\d+)*(?=f?$)")
_DEFINED = re.compile(r"#define (ag_[\w$]+)|\b(?!ag_inline\b)(ag_[\w$]+)(?=\(| __attribute__)")
_BLANK = re.compile(r"\$([A-Z][A-Z_0-9]*|[fpv])")
_DOUBLE_LOG2 = (float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33"))

_ONE_MATRIX = {"v": "", "V": "double", "M": "int64_t", "ZERO": "0.0"} | {
    "SIMD": '_Pragma("omp simd")',
    "SIMD_ANY": '_Pragma("omp simd reduction(|: found)")',
}
_MATRIX_IN_EACH_LANE = {"v": "_lanes", "V": "ag_vector", "M": "ag_mask"} | {
    "ZERO": "(ag_vector){0}",
    "SIMD": "",
    "SIMD_ANY": "",
}


def definitions_for(code: str, portable: bool = False) -> str:
    """With `portable` they are plain C99, and call the C library's elementary functions."""
    needed, texts = list(dict.fromkeys(_NAME.findall(code))), {}
    for name in needed:
        texts[name] = _definition(name, portable)
        needed += set(_NAME.findall(texts[name])).difference(needed)
    needed.sort(key=lambda name: (_paragraph(name).place, name))
    return "\n\n".join(texts[name] for name in needed)


def _definition(name: str, portable: bool) -> str:
    """`ag_dots_4x3` is `ag_dots_SIZES`, with 4 for SIZE0 and 3 for SIZE1."""
    (_, template, values), sizes = _paragraph(name), _SIZES.search(name)
    text = _filled(template, values)
    text = as_portable(text) if portable else text
    if sizes is None:
        return text
    text = re.sub(r"\bSIZE(\d)", lambda place: sizes[0].split("x")[int(place[1])], text)
    return text.replace("SIZES", sizes[0])


def as_portable(code: str) -> str:
    code = re.sub(r"\bag_((?:exp|log|log1p|tanh|sin|cos|atan2)f?)\(", r"\1(", code)
    return re.sub(r'_Pragma\("[^"]*"\) ', "", code).replace("ag_inline", "static inline")


class _Paragraph(NamedTuple):
    place: tuple[int, int]  # among all definitions
    template: str
    values: dict[str, Any]


def _paragraph(name: str) -> _Paragraph:
    """Later headers are read only when needed."""
    key = _SIZES.sub("SIZES", name)
    for header in _HEADERS:
        if key in (paragraphs := _paragraphs(header)):
            return paragraphs[key]
    raise KeyError(name)


@functools.cache
def _paragraphs(header: str) -> dict[str, _Paragraph]:
    fills = [_for_type(np.dtype(kind), machine().vector_bytes) for kind in "fd"]
    if header == "linalg.h":
        fills = [fills[1] | names for names in (_ONE_MATRIX, _MATRIX_IN_EACH_LANE)]
    elif header == "fft.h":
        fills = [names for of_type in fills for names in _with_and_without_lanes(of_type)]
    text = Path(__file__).with_name(header).read_text(encoding="utf-8")
    found: dict[str, _Paragraph] = {}
    for template in text.split("\n\n")[1:]:
        defined = _DEFINED.search(template)
        assert defined is not None
        for values in fills:
            name = _filled(defined[1] or defined[2], values)
            place = found[name].place if name in found else (_HEADERS.index(header), len(found))
            found[name] = _Paragraph(place, template.strip(), values)
    return found


def _with_and_without_lanes(of_type: dict[str, Any]) -> list[dict[str, Any]]:
    plain = {"v": "", "V": of_type["T"], "STATIC": "static", "FUSED": ""}
    lanes = {"v": "_lanes", "V": f"ag_vector{of_type['f']}", "STATIC": "static ag_contracted"}
    return [of_type | plain, of_type | lanes | {"FUSED": "ag_fused"}]


def _filled(text: str, values: dict[str, Any]) -> str:
    return _BLANK.sub(lambda name: str(values[name[1]]), text)


@functools.cache
def _for_type(dtype: np.dtype[np.floating], vector_bytes: int) -> dict[str, Any]:
    info, is_single = np.finfo(dtype), dtype == np.float32
    double = np.dtype(float)
    lanes = vector_bytes // dtype.itemsize
    # The leading bits of log 2, so few that multiplying by an exponent is exact; and the rest.
    high, low = (0.693359375, -2.1219444005469057e-4) if is_single else _DOUBLE_LOG2

    def series(coefficients: list[float], dtype: Any = dtype) -> str:
        *rest, result = (literal(c, dtype) for c in coefficients)
        for coefficient in reversed(rest):
            result = f"ag_fma{suffix(dtype)}({result}, r, {coefficient})"
        return result

    return {
        "T": c_type(dtype),
        "f": suffix(dtype),
        "INT": f"int{info.bits}_t",
        "DIGITS": info.nmant,
        "BIAS": info.maxexp - 1,
        "TINY": literal(info.tiny, dtype),
        "ROUNDER": literal(1.5 * 2**info.nmant, dtype),  # adding it rounds to a whole number
        "EXP_LIMIT": 105 if is_single else 746,
        "LOG2_HIGH": literal(high, dtype),
        "LOG2_LOW": literal(low, dtype),
        "EXP_SERIES": series([1 / math.factorial(n) for n in range(2, 8 if is_single else 14)]),
        "LOG_SERIES": series([2 / n for n in range(3, 11 if is_single else 23, 2)]),
        "SINE_SERIES": series([(-1) ** n / math.factorial(2 * n + 1) for n in range(6)], double),
        "COSINE_SERIES": series([(-1) ** n / math.factorial(2 * n) for n in range(6)], double),
        "VECTOR_BYTES": vector_bytes,
        "LANES": lanes,
        "LANE_NUMBERS": ", ".join(map(str, range(lanes))),
        "p": "ps" if is_single else "pd",  # as x86's instructions name the type
        "X86_MASK": f"{'int' if is_single else 'long long'} __attribute__((vector_size(32)))",
        "LOW_HALVES": ", ".join(f"{i}, {i + lanes}" for i in range(lanes // 2)),
        "HIGH_HALVES": ", ".join(f"{i}, {i + lanes}" for i in range(lanes // 2, lanes)),
    }
