from itertools import count

import pytest

from veilboost_common.datasets import delimited, text
from veilboost_common.datasets.options import DatasetOptions
from veilboost_common.datasets.snapshot import create_snapshot
from veilboost_common.errors import InputError


@pytest.fixture
def add(tmp_path):
    """Makes a snapshot from a file's text or bytes, or from a path or URL given as `source`."""
    numbers = count()

    def add(content=None, *, source=None, **options):
        number = next(numbers)
        if source is None:
            source = tmp_path / f"{number}.csv"
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        checked = DatasetOptions(**{"id": ["id"]} | options)
        return create_snapshot(str(source), checked, tmp_path / "snapshots" / str(number))

    return add


@pytest.fixture
def refusal(add):
    def refusal(*content, **options):
        with pytest.raises(InputError) as caught:
            add(*content, **options)
        return str(caught.value)

    return refusal


@pytest.fixture
def column():
    """A file whose column `x` holds these cells, from line 2."""

    def column(*cells, separator=","):
        rows = (f'r{at}{separator}"{cell}"\n' for at, cell in enumerate(cells))
        return f"id{separator}x\n" + "".join(rows)

    return column


@pytest.fixture
def texts():
    def texts(table, name="x"):
        codes, levels = table.categories(name)
        return [levels[code] if code >= 0 else None for code in codes]

    return texts


@pytest.fixture
def understood(texts):
    """All that training would see of a snapshot."""

    def understood(snapshot):
        columns = {
            name: (
                kind,
                texts(snapshot, name)
                if kind == "category"
                else [None if v != v else v for v in snapshot.numbers(name).tolist()],
            )
            for name, kind in snapshot.features.items()
        }
        label = snapshot.info.label and texts(snapshot, snapshot.info.label.name)
        return snapshot.ids().to_list(), columns, label

    return understood


@pytest.fixture
def small_blocks(monkeypatch):
    """Takes a small file down the paths of a large one."""
    monkeypatch.setattr(text, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(delimited, "PART_BYTES", 512)
    monkeypatch.setattr(delimited, "_LEAST_ROWS", 1)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_A_COLUMN", 1)
