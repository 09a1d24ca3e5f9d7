# Monthly exports with title rows, semicolons, decimal commas and a total row, joined to a plain CSV file.
main_source:
  path: orders-*.csv
  params: {null_values: [n/a], skip_footer: 1}
  fields:
    order_no: {name: Order}
    order_date: {name: Date}
    customer_id: {}
    quantity: {name: Quantity}
    unit_price: {name: Unit price}

sources:
  customers:
    path: customers.csv
    params: {types: {zip: str}}
    on: {customer_id: id}
    fields:
      customer: {name: Customer, extract: name}
      zip: {name: Postal code}

fields:
  amount: {name: Amount, compute: quantity * unit_price}

outputs:
  - to: out/orders.csv
    fields: [order_no, order_date, customer, zip, quantity, unit_price, amount]
