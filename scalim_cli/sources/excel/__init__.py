"""Reading workbooks. Each format yields batches of cells, and `Sheet` makes a table of them."""
