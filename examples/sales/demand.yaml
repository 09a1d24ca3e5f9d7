# A year's sales workbook from three CSV files, with no Python.
#   scalim run demand.yaml
#   scalim run demand.yaml --var since=2025-07-01
name: sales

vars:
  since: {type: date, default: 2025-01-01, description: First day to include}

main_source:
  source_id: orders
  loader: ^csv
  params: {path: data/orders.csv}
  fields:
    order_id: {name: Order}
    date: {name: Date}
    customer_id: {}
    sku: {}
    quantity: {name: Quantity, format: "#,##0"}

sources:
  customers:
    loader: ^csv
    params: {path: data/customers.csv}
    key: id
    fields:
      customer: {name: Customer, extract: name}
      country: {name: Country}
  products:
    loader: ^csv
    params: {path: data/products.csv}
    key: sku
    fields:
      product: {name: Product, extract: name}
      category: {name: Category}
      price: {name: Price, format: &money "#,##0.00"}

relations:
  order_customer: {steps: [{from: orders.customer_id, to: customers.id}]}
  order_product: {steps: [{from: orders.sku, to: products.sku}]}

fields:
  amount: {name: Amount, compute: price * quantity, format: *money}
  month: {name: Month, compute: month_start(date), format: mmm yyyy}
  quarter: {compute: "concat(year(date), ' Q', quarter(date))"}

resources:
  books:
    sales: {xlsx: {path: out}}

outputs:
  - name: by_month
    to: {book: sales, sheet: By month}
    title: Sales by month, from {since}
    where: &period date >= vars.since
    aggregate:
      group_by: [month]
      fields:
        orders: &orders {count: {}, name: Orders}
        revenue: &revenue {sum: {field: amount}, name: Revenue}
        before: {lag: {field: revenue, order_by: [month]}}
        change: {compute: revenue / before - 1, name: Change, format: "0.0%"}
        to_date: {running_sum: {field: revenue, order_by: [month]}, name: To date}
    fields: [month, orders, revenue, change, to_date]
    highlight:
      - {field: change, when: change <= -0.2, color: red}
      - {field: change, when: change >= 0.2, color: green}
    totals: {label: Total}
    chart: {type: column, x: month, y: [revenue], title: Revenue}

  - name: by_country
    to: {book: sales, sheet: By country}
    title: Sales by country
    where: *period
    aggregate:
      group_by: [country]
      fields:
        orders: *orders
        revenue: *revenue
        average: {avg: {field: amount}, name: Average order}
        part: {share: {of: revenue}, name: Share}
    fields: [country, orders, revenue, average, part]
    order_by: [-revenue]
    totals: {label: Total}
    chart: {type: bar, x: country, y: [revenue], title: Revenue}

  - name: by_category
    to: {book: sales, sheet: By category}
    title: Revenue by category and quarter
    where: *period
    aggregate:
      group_by: [category, quarter]
      fields: {revenue: *revenue}
    pivot: {columns: quarter, values: revenue, total: Total}
    totals: {label: Total}

  - name: detail
    to: {book: sales, sheet: Orders}
    where: *period
    fields: [order_id, date, customer, country, product, price, quantity, amount]
    totals: {label: Total, fields: [quantity, amount]}

checks:
  - {output: detail, min_rows: 1, unique: [order_id]}
  - {relation: order_product, max_miss_rate: 0}
