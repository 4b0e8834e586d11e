"""Streams the rows of a parquet file.

Code that pandas wrote as a category cannot be streamed, and takes about five times its size in
memory.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from contests.files.documents import LFS_POINTER, refuse_lfs_pointer
from runner.errors import InputError
from runner.spec import Json

# Few, because one row may hold megabytes of code.
BATCH_ROWS = 64
# Without a buffer a column is read whole, and upstream writes a file as one row group.
BUFFER_BYTES = 1 << 20


class ParquetTable:
    """One parquet file, whose columns go by their names in lower case."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name, self._path = name, folder / name
        with self._open() as file:
            self.row_count: int = file.metadata.num_rows
            self.columns = {column.strip().lower(): column for column in file.schema_arrow.names}

    def rows(self, columns: Iterable[str]) -> Iterator[Json]:
        wanted = [column for column in columns if column in self.columns]
        stored = [self.columns[column] for column in wanted]
        try:
            with self._open() as file:
                for batch in file.iter_batches(BATCH_ROWS, columns=stored, use_threads=False):
                    values = (_values(batch.column(column)) for column in stored)
                    for row in zip(*values, strict=True):
                        yield dict(zip(wanted, row, strict=True))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name} is damaged: {error}") from None

    def _open(self) -> pq.ParquetFile:
        try:
            with self._path.open("rb") as file:
                refuse_lfs_pointer(file.read(len(LFS_POINTER)), Path(self.name))
            return pq.ParquetFile(self._path, buffer_size=BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name} is not a whole parquet file: {error}") from None


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        # Pandas writes nanoseconds, which Python cannot hold.
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):
        return [_value(cell) for cell in column]


def _value(cell: pa.Scalar) -> Any:
    """Convert one cell. One that Python cannot hold becomes its bytes, or None."""
    try:
        return cell.as_py()
    except (ValueError, OverflowError):
        return cell.as_buffer().to_pybytes() if hasattr(cell, "as_buffer") else None
