# Orders stream from SQLite, and each batch asks for just its own customers.
# For a server, replace `url` with `url_env: SHOP_DB` and put the URL in that environment variable.
name: shop

vars:
  since: {type: date, default: 2025-01-01, description: First day to include}

main_source:
  source_id: orders
  loader: ^sql
  params:
    url: sqlite:///shop.db
    query: select customer_id, total from orders where placed >= :since
    bind: {since: {$init_var: since}}
  fields:
    customer_id: {}
    total: {}

sources:
  customers:
    loader: ^sql
    key: id
    params:
      url: sqlite:///shop.db
      query: select id, name from customers where id in :ids
      bind: {ids: {$keys: {as: list}}}
    fields:
      customer: {extract: name}

relations:
  order_customer: {steps: [{from: orders.customer_id, to: customers.id}]}

resources:
  files:
    revenue: {csv_file: {path: ./out}}

outputs:
  - name: revenue
    to: {file: revenue}
    aggregate:
      group_by: [customer]
      fields:
        revenue: {sum: {field: total}}
