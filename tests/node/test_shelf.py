from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from veilboost_common.node.shelf import Shelf
from veilboost_common.node.store import Store


class Growing(BaseModel):
    version: int = 1
    items: list[dict[int, float]] = []


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 8), st.booleans(), st.booleans()), max_size=8))
def test_checkpoints_load_as_they_were_put_after_any_rewinding(tmp_path_factory, steps):
    store = Store(tmp_path_factory.mktemp("shelf") / "node.db")
    shelf, items = Shelf(store, "model"), [{0: 0.1}, {1: 0.2}]
    for step, (kept, grows, complete) in enumerate(steps):
        items = items[:kept] + [{step: step / 3}] * grows
        shelf.put("job", "name", Growing(items=items), {}, complete=complete, growing="items")
        assert shelf.load("job", Growing).items == items
    shelf.delete("name")
    assert store.execute("SELECT * FROM pieces") == []
    store.close()
