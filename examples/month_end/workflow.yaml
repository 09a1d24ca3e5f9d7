# The month-end close as one workbook. Run: scalim workflow workflow.yaml --var month=2025-02-01
# Sheets stand in the order of this list, whatever order the runs execute in.
workflow:
  resources:
    books:
      # No path: these sheets only carry rows from one run to another.
      scratch: {xlsx: {}}
  runs:
    - id: result
      demand: demands/result.yaml
      depends_on: [sales, expenses]

    - id: sales
      demand: demands/sales.yaml

    - id: expenses
      demand: demands/expenses.yaml

    - id: receivables
      demand: demands/receivables.yaml
      depends_on: [sales]
      main_rows_from: {run: sales}
      init_vars:
        invoices: {$ctx: {node: sales, key: total_rows}}
