# Monthly exports with title rows, semicolons, decimal commas and a total row, joined to a plain CSV file.
name: orders

main_source:
  source_id: orders
  loader: ^csv
  params:
    path: orders-*.csv
    null_values: [n/a]
    skip_footer: 1
  fields:
    order_no: {name: Order}
    order_date: {name: Date}
    customer_id: {}
    quantity: {name: Quantity}
    unit_price: {name: Unit price}

sources:
  customers:
    loader: ^csv
    key: id
    params: {path: customers.csv, types: {zip: str}}
    fields:
      customer: {name: Customer, extract: name}
      zip: {name: Postal code}

relations:
  order_customer: {steps: [{from: orders.customer_id, to: customers.id}]}

fields:
  amount: {name: Amount, compute: quantity * unit_price}

resources:
  files:
    orders: {csv_file: {path: ./out}}

outputs:
  - name: orders
    to: {file: orders}
    fields: [order_no, order_date, customer, zip, quantity, unit_price, amount]
