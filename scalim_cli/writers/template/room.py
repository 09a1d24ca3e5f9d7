"""Takes the sample rows out of a sheet, and checks that the new rows have room."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import count

from scalim_cli.errors import counted
from scalim_cli.writers.template.blocks import RowBlock
from scalim_cli.writers.template.grid import CellGrid, GridCell
from scalim_cli.writers.template.markup import Tag, edited, first, tags, without
from scalim_cli.writers.template.package import ZipPackage
from scalim_cli.writers.template.references import Area, Corner, address, areas
from scalim_cli.writers.template.workbook import TemplateBook
from scalim_cli.writers.xlsx.sheet import MAX_ROWS

_MOVE = (
    "no rows are inserted, and only the Total Row of an Excel table (Ctrl+T) moves down; in the template, "
    "put anything else beside or above the rows, or leave enough empty rows. Or keep fewer with `limit`"
)


def make_room(grid: CellGrid, blocks: Sequence[RowBlock], book: TemplateBook, package: ZipPackage) -> None:
    """Leave no cell where the new rows go, and put each totals row under them."""
    totals = [_take_samples(grid, block, package) for block in blocks]
    for block in blocks:
        _refuse_obstacles(grid, block, [other for other in blocks if other is not block], book)
    sample = book.grids[grid.name]
    for block, cells in zip(blocks, totals, strict=True):
        for row, column, _ in list(grid.within(block.new, block.columns)):
            del grid.cells[row][column]
        for row in filter(block.new.__contains__, list(grid.rows)):
            if grid.rows[row].is_on("hidden"):
                grid.rows[row] = grid.rows[row].having(hidden=None)
        for column, cell in cells.items():
            is_array = cell.formula and cell.formula.get("ref")
            own = (
                cell.formula.having(ref=address(block.new.stop, column))
                if cell.formula and is_array
                else cell.formula
            )
            grid.put(block.new.stop, column, cell._replace(formula=own))
        if block.totalled and block.new != block.old:
            grid.rows.pop(block.old.stop, None)
            grid.rows[block.new.stop] = sample.rows.get(block.old.stop, Tag("row"))
        for column in () if block.count else block.columns:
            grid.put(
                block.new.start, column, GridCell(Tag("c").having(s=sample.style(block.new.start, column)))
            )
    grid.is_changed = True


def _take_samples(grid: CellGrid, block: RowBlock, package: ZipPackage) -> dict[int, GridCell]:
    """Remove the sample rows with their links, comments and filters, and the totals row, which it gives."""
    columns = block.columns
    for row, column, _ in list(grid.within(block.samples, columns)):
        del grid.cells[row][column]
    for row, column in block.spare:
        grid.put(row, column, grid.at(row, column).emptied)
    for row in filter(grid.rows.__contains__, block.samples):
        grid.rows[row] = grid.rows[row].having(hidden=None)

    def is_sample(tag: Tag) -> bool:
        return any(area.meets(block.samples, columns) for area in areas(tag.get("ref")))

    drop_links(grid, package, block.samples, columns)
    grid.frame = edited(grid.frame, "sortState", lambda tag: "" if is_sample(tag) else tag)
    grid.frame = edited(grid.frame, "autoFilter", lambda tag: unfiltered(tag) if is_sample(tag) else tag)

    def kept_shape(shape: Tag) -> Tag | str:
        row, column = first(shape.body, "Row"), first(shape.body, "Column")
        is_gone = row and column and int(row.body) + 1 in block.samples and int(column.body) in columns
        return "" if is_gone else shape

    for part in package.related(grid.part, "comments", "threadedComment"):
        package.edit(
            part,
            lambda xml: edited(xml, "comment|threadedComment", lambda tag: "" if is_sample(tag) else tag),
        )
    for part in package.related(grid.part, "vmlDrawing"):  # The boxes of comments, in no set encoding.
        package.parts[part] = edited(package.parts[part].decode("latin-1"), "shape", kept_shape).encode(
            "latin-1"
        )
    row_cells = grid.cells.get(block.old.stop, {})
    return {column: row_cells.pop(column) for column in block.totalled if column in row_cells}


def drop_links(grid: CellGrid, package: ZipPackage, rows: range, columns: Collection[int]) -> None:
    """Remove the hyperlinks of these cells, which would lead from a new text to a sample's address."""

    def is_gone(tag: Tag) -> bool:
        return any(area.meets(rows, columns) for area in areas(tag.get("ref")))

    dropped = {tag.link for tag in tags(grid.frame, "hyperlink") if is_gone(tag)}
    grid.frame = edited(grid.frame, "hyperlink", lambda tag: "" if is_gone(tag) else tag)
    grid.frame = edited(grid.frame, "hyperlinks", lambda tag: tag if tag.body.strip() else "")
    for link_id in dropped - {"", *(tag.link for tag in tags(grid.frame, "hyperlink"))}:
        package.unlink(grid.part, link_id)


def unfiltered(auto_filter: Tag) -> Tag:
    """A filter's buttons without its choices, which were made among the samples."""
    body = without(auto_filter.body, "sortState")
    return auto_filter.holding(
        edited(body, "filterColumn", lambda tag: tag.holding("") if tag.is_on("hiddenButton") else "")
    )


def _refuse_obstacles(
    grid: CellGrid, block: RowBlock, others: Sequence[RowBlock], book: TemplateBook
) -> None:
    rows = f"its {counted(block.count, 'row')}"
    if block.reach[-1] > MAX_ROWS:
        raise block.fault(f"{rows} would run off the sheet", "split the file, or write a CSV file")
    for name, area in _taken_areas(grid, block, others, book):
        if area.meets(block.new, block.columns) or area.meets(block.reach, block.totalled):
            raise block.fault(f"{rows} would run over {name}", _MOVE)
    for row, column, cell in (
        *grid.within(block.new, block.columns),
        *grid.within(block.reach, block.totalled),
    ):
        if cell.is_filled:
            raise block.fault(f"{rows} would run over the filled cell {grid.name_of(row, column)}", _MOVE)
    for column in _sample_columns(grid, block, others):
        hint = "add a field for it, or leave an empty column between the rows and other cells"
        if column in block.inputs:
            hint = "add a field for it, since the rows' formulas read it"
        raise block.fault(f"nothing fills the sample column at {grid.name_of(block.old.start, column)}", hint)


def _sample_columns(grid: CellGrid, block: RowBlock, others: Sequence[RowBlock]) -> Iterator[int]:
    """Typed columns that belong to the sample rows, though no output fills them."""
    taken = block.columns.union(*(other.columns for other in others))
    labels = block.inputs - taken
    if not block.table:
        labels |= {block.shown[0] - 1} - taken
        for column in count(block.shown[-1] + 1):
            if column in block.columns:
                continue
            typed = [grid.at(row, column).tag.body for row in block.samples]
            has_header = grid.at(block.old.start - 1, column).is_filled
            if any(typed) and (all(typed) or has_header):
                yield column
            if not has_header or column in taken:
                break
    # Labels and rates may be meant to stay, but then the new rows need them too.
    for column in sorted(labels) if len(block.new) > len(block.old) else ():
        is_typed = all(grid.at(row, column).tag.body for row in block.old)
        if is_typed and not grid.at(block.new[-1], column).is_filled:
            yield column


def _taken_areas(
    grid: CellGrid, block: RowBlock, others: Sequence[RowBlock], book: TemplateBook
) -> Iterator[tuple[str, Area]]:
    filled = [each.table for each in (block, *others)]
    for other in others:
        top = other.table.area.rows.start if other.table else other.new.start
        for at in other.columns:
            yield f"the rows of {other.owner}", Area(Corner(top, at), Corner(other.reach[-1], at))
    yield from (
        (f"the table {t.name!r}", t.area) for t in book.tables if t.sheet == grid.name and t not in filled
    )
    yield from ((f"the merged cells {grid.name}!{area}", area) for area in grid.merged())
    for part in book.package.related(grid.part, "pivotTable"):
        for tag in tags(book.package.text(part), "location"):
            yield from ((f"the pivot table at {grid.name}!{area}", area) for area in areas(tag.get("ref")))
