# A sheet kept by hand, with a title above the table and a total below it.
main_source:
  path: expenses.xlsx
  params: {sheet: Q1, skip_footer: 1}
  fields:
    cost_centre: {name: Cost centre}
    paid_on: {}
    amount: {format: "#,##0.00"}

outputs:
  - to: out/summary.xlsx
    sheet: By cost centre
    aggregate:
      group_by: [cost_centre]
      fields:
        spent: {name: Spent, sum: amount}
        last_paid: {name: Last payment, max: paid_on}
    fields: [cost_centre, spent, last_paid]
