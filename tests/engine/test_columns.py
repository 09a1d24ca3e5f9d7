from scalim_cli.columns.batch import Batch, resized
from scalim_cli.columns.column import ASKED, Column


def test_a_blank_position_gives_a_blank_and_the_types_say_so():
    taken = Column([10, 20], frozenset({int})).take(Column([1, None, 0]))
    assert (taken.to_list(), taken.types) == ([20, None, 10], {int, type(None)})


def test_the_reasons_for_blanks_follow_their_rows():
    column = Column.concat([Column([1, None]), Column([None, 4], blanks=[ASKED, None])])
    assert column.blanks == [None, None, ASKED, None]
    assert column.take([2, 1]).blanks == column.slice(2).blanks == [ASKED, None]
    assert column.filter([0, 1, 1, 0]).blanks == [None, ASKED]
    back = column.passed_on().received()
    assert (back.to_list(), back.blanks) == (column.to_list(), column.blanks)


def test_a_replaced_column_leaves_nothing_behind():
    batch = Batch(range(2), columns={"a": Column([1, None], blanks=[None, ASKED]), "b": Column([3, 4])})
    assert batch.rows(("a", "b")) == [(1, 3), (None, 4)]
    batch.put("a", Column(["x", "y"]))
    assert (batch.rows(("a", "b")), batch.types("a"), batch["a"].blanks) == (
        [("x", 3), ("y", 4)],
        {str},
        None,
    )


def test_batches_are_cut_to_size_with_their_row_ids():
    parts = [range(3), range(3, 4), range(4, 9)]
    cut = resized([Batch(ids, columns={"n": Column(list(ids))}) for ids in parts], 4)
    assert [(batch.number, list(batch.row_ids), batch["n"].to_list()) for batch in cut] == [
        (1, [0, 1, 2, 3], [0, 1, 2, 3]),
        (2, [4, 5, 6, 7], [4, 5, 6, 7]),
        (3, [8], [8]),
    ]
