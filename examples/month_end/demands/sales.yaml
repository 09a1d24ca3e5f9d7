vars:
  month: {type: date, default: "2025-03-01", description: Any day of the month to close}
  first: {type: date, compute: month_start(vars.month)}
  last: {type: date, compute: "add_days(add_months(vars.first, 1), -1)"}
  period: {compute: "left(str(vars.month), 7)"}

main_source:
  path: ../data/invoices.csv
  fields:
    invoice: {name: Invoice}
    issued: {name: Issued}
    due: {}
    customer_id: {}
    amount: {name: Amount, format: "#,##0.00"}
    paid_on: {}

sources:
  customers:
    path: ../data/customers.csv
    on: {customer_id: id}
    fields:
      customer: {name: Customer, extract: name}
      region: {name: Region}

fields:
  month: left(str(issued), 7)

outputs:
  - name: by_customer
    to: ../out/month-end-{period}.xlsx
    sheet: Sales
    title: Sales by customer, {period}
    where: vars.first <= issued <= vars.last
    aggregate:
      group_by: [customer, region]
      fields:
        invoices: {name: Invoices, count: {}}
        revenue: {name: Revenue, sum: amount}
        part: {name: Share, share: {of: revenue}, format: "0.0%"}
    order_by: [-revenue]
    totals: {label: Total}
    chart: {type: bar, x: customer, y: [revenue], title: Revenue}

  - name: monthly
    to: {book: scratch, sheet: Revenue}
    where: issued <= vars.last
    aggregate:
      group_by: [month]
      fields:
        revenue: {sum: amount}

checks:
  - {output: by_customer, min_rows: 1}
  - {relation: customers, max_miss_rate: 0}
