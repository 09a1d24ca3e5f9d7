"""Fills a copy of a company's workbook, by editing the parts of its zip file.

Rows wait on disk until their number is known, and then pass through the `ColumnCells` of a plain workbook.
Sample texts and pivot items are blanked where they stand, so that the parts that count them need no change.
"""
