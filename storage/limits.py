"""The most that is read. Each limit is well above real data; docs/limits.md lists them."""

from cohortrank.storage.errors import InputError

GIB = 2**30
MIB = 2**20

FILE_BYTES = 64 * GIB
ANNOTATION_BYTES = 2 * GIB
WORKBOOK_BYTES = 2 * GIB
MODEL_BYTES = GIB
LINE_BYTES = 64 * MIB
EXPANSION = 300
EXPANSION_ALLOWANCE = 32 * MIB

SIDE = 5_000_000
CELLS = 10_000_000_000
TABLE_CELLS = 200_000_000


def beyond(
    origin: object, what: str, remedy: str = "Split it, or check that it is the right file."
) -> InputError:
    return InputError(f"{origin} is beyond a limit: {what}. {remedy}")


def check_bytes(origin: object, size: int, most: int) -> None:
    if size > most:
        amount = f"{most // GIB} GiB" if most >= GIB else f"{most // MIB} MiB"
        raise beyond(origin, f"it holds more than {amount}")


def check_expansion(origin: object, packed: int, unpacked: int) -> None:
    if unpacked > max(EXPANSION_ALLOWANCE, EXPANSION * packed):
        raise beyond(
            origin,
            f"it unpacks to over {EXPANSION} times its size",
            "If it is sound, unpack it yourself first.",
        )


def check_shape(origin: object, rows: int, columns: int) -> None:
    """Either axis may turn out to be the features."""
    if max(rows, columns) > SIDE or rows * columns > CELLS:
        raise beyond(
            origin,
            f"it has at least {rows:,} × {columns:,} values, and the most is {SIDE:,} along a side "
            f"and {CELLS:,} in all",
        )


def check_table(origin: object, rows: int, columns: int) -> None:
    if rows * columns > TABLE_CELLS:
        raise beyond(origin, f"it spans {rows:,} × {columns:,} cells, and the most is {TABLE_CELLS:,}")
