# A sheet kept by hand, with a title above the table and a total below it.
name: expenses

main_source:
  source_id: expenses
  loader: ^xlsx
  params: {path: expenses.xlsx, sheet: Q1, skip_footer: 1}
  fields:
    cost_centre: {name: Cost centre}
    paid_on: {}
    amount: {format: "#,##0.00"}

resources:
  books:
    summary: {xlsx: {path: ./out}}

outputs:
  - name: by_centre
    to: {book: summary, sheet: By cost centre}
    aggregate:
      group_by: [cost_centre]
      fields:
        spent: {name: Spent, sum: {field: amount}}
        last_paid: {name: Last payment, max: {field: paid_on}}
    fields: [cost_centre, spent, last_paid]
