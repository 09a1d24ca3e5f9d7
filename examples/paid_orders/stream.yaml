# Pairs each payment with its order. An order may have several payments, or none. demand.yaml reads `settled`.
stream:
  name: paid_orders
  steps:
    - {id: orders, source: {loader: ^csv, params: {path: orders.csv}}}
    - {id: orders_by_id, key_by: order_id}
    - {id: payments, source: {loader: ^jsonl, params: {path: payments.jsonl, types: {paid_on: date}}}}
    - {id: payments_by_order, key_by: order_id}
    - {id: paired, from: [orders_by_id, payments_by_order], join: {how: left, misses: expected}}
    - id: settled
      map:
        fields:
          paid_so_far: {running_sum: paid}
          still_due: amount - paid_so_far
