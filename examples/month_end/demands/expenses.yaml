vars:
  month: {type: date, default: "2025-03-01", description: Any day of the month to close}
  period: {compute: "left(str(vars.month), 7)"}

main_source:
  path: ../data/expenses.csv
  fields:
    booked: {name: Booked}
    category: {name: Category}
    supplier: {name: Supplier}
    amount: {name: Amount, format: "#,##0.00"}

fields:
  month: left(str(booked), 7)

outputs:
  - name: detail
    to: ../out/month-end-{period}.xlsx
    sheet: Expenses
    title: Expenses, {period}
    where: month == vars.period
    fields: [booked, category, supplier, amount]
    order_by: [-amount]
    totals: {label: Total, fields: [amount]}

  - name: monthly
    to: {book: scratch, sheet: Costs}
    aggregate:
      group_by: [month]
      fields:
        costs: {sum: amount}
