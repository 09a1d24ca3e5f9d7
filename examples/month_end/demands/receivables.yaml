# In the workflow its rows are those of the run `sales`, with the customer already looked up.
vars:
  month: {type: date, default: "2025-03-01", description: Any day of the month to close}
  last: {type: date, compute: "add_days(add_months(month_start(vars.month), 1), -1)"}
  period: {compute: "left(str(vars.month), 7)"}
  invoices: {type: int, description: How many invoices the ledger holds}

main_source:
  path: ../data/invoices.csv
  fields:
    invoice: {name: Invoice}
    customer: {name: Customer}
    issued: {name: Issued}
    due: {name: Due}
    paid_on: {}
    amount: {name: Amount, format: "#,##0.00"}

fields:
  days_late: {name: Days overdue, compute: "max(days_between(due, vars.last), 0)"}

outputs:
  - name: open_invoices
    to: ../out/month-end-{period}.xlsx
    sheet: Receivables
    title: Unpaid at {last}, out of {invoices} invoices on file
    where: issued <= vars.last and (paid_on is None or paid_on > vars.last)
    fields: [invoice, customer, issued, due, days_late, amount]
    order_by: [-days_late, invoice]
    highlight:
      - {field: days_late, when: days_late > 30, color: red}
      - {field: days_late, when: days_late > 0, color: amber}
    totals: {label: Total, fields: [amount]}
