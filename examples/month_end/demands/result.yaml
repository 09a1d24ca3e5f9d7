# Joins two sheets that other runs wrote.
vars:
  month: {type: date, default: "2025-03-01", description: Any day of the month to close}
  period: {compute: "left(str(vars.month), 7)"}

main_source:
  loader: ^workflow/book_sheet_rows
  params: {ref: {node: sales, book: scratch, sheet: Revenue}}
  fields:
    month: {name: Month}
    revenue: {name: Revenue, format: &money "#,##0.00"}

sources:
  monthly_costs:
    loader: ^workflow/book_sheet_rows
    on: month
    params: {ref: {node: expenses, book: scratch, sheet: Costs}}
    fields:
      costs: {name: Costs, format: *money}

fields:
  profit: {name: Profit, compute: revenue - costs, format: *money}
  margin: {name: Margin, compute: profit / revenue, format: "0.0%"}

outputs:
  - name: result
    to: ../out/month-end-{period}.xlsx
    sheet: Result
    title: Result by month, to {period}
    fields: [month, revenue, costs, profit, margin]
    order_by: [month]
    highlight: [{field: profit, when: profit < 0, color: red}]
    chart: {type: column, x: month, y: [revenue, costs], title: Revenue and costs}

checks:
  - {relation: monthly_costs, max_miss_rate: 0}
