name: sales

vars:
  month: {type: date, default: "2025-03-01", description: Any day of the month to close}
  first: {type: date, compute: month_start(vars.month)}
  last: {type: date, compute: "add_days(add_months(vars.first, 1), -1)"}
  period: {compute: "left(str(vars.month), 7)"}

main_source:
  source_id: invoices
  loader: ^csv
  params: {path: ../data/invoices.csv}
  fields:
    invoice: {name: Invoice}
    issued: {name: Issued}
    due: {}
    customer_id: {}
    amount: {name: Amount, format: "#,##0.00"}
    paid_on: {}

sources:
  customers:
    loader: ^csv
    key: id
    params: {path: ../data/customers.csv}
    fields:
      customer: {name: Customer, extract: name}
      region: {name: Region}

relations:
  billed_to: {steps: [{from: invoices.customer_id, to: customers.id}]}

fields:
  month: {compute: "left(str(issued), 7)"}

outputs:
  - name: by_customer
    to: {book: month_end, sheet: Sales}
    title: Sales by customer, {period}
    where: vars.first <= issued <= vars.last
    aggregate:
      group_by: [customer, region]
      fields:
        invoices: {name: Invoices, count: {}}
        revenue: {name: Revenue, sum: {field: amount}}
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
        revenue: {sum: {field: amount}}

checks:
  - {output: by_customer, min_rows: 1}
  - {relation: billed_to, max_miss_rate: 0}
