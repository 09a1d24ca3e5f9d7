stream:
  name: stored
  resources: {files: {out: {csv_file: {path: out}}}}
  steps:
    - {id: orders, source: {loader: ^csv, params: {path: orders.csv}}}
    - {id: by_customer, key_by: customer}
    - {id: sums, map: {fields: {so_far: {running_sum: amount}}}}
    - {id: visits, map: {function: "ops:Visits"}}
    - {id: left, key_by: id}
    - {id: payments, source: {loader: ^jsonl, params: {path: payments.jsonl}}}
    - {id: right, key_by: id}
    - {id: pairs, from: [left, right], join: {how: left}}
    - {id: again, key_by: customer}
    - {id: twos, batch: {function: "ops:sized", size: 2}}
    - {id: out, sink: {file: out, fields: [id, day, paid, so_far, visit, batch]}}
