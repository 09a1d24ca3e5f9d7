# Keeps each customer's total over a log that grows. Each run reads only the new lines, so in a crontab:
#   */5 * * * *  scalim stream /srv/shop/stream.yaml --checkpoint /srv/shop/state --quiet
stream:
  name: running_totals
  resources:
    files:
      totals: {csv_file: {path: out}}
      rejected: {csv_file: {path: out}}
  steps:
    - id: orders
      source: {loader: ^jsonl, params: {path: orders.jsonl}}
    - id: paid
      filter: status == 'paid'
    - id: by_customer
      key_by: customer
      on_error: {send_to: rejected}   # An order with no customer is set aside, and the job goes on.
    - id: running
      map:
        fields:
          amount: qty * price
          so_far: {running_sum: amount}
          orders: {running_sum: 1}
      on_error: {send_to: rejected}
    - id: totals
      sink: {file: totals, fields: [order_id, customer, amount, so_far, orders]}
    - id: rejected
      sink: {file: rejected, fields: [order_id, step, error]}
