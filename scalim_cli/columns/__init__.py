"""How rows are held: columns, batches of them, and the spool in which they wait on disk."""
