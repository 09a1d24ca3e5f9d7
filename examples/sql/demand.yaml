# Orders stream from SQLite, and each batch asks for just its own customers.
# For a server, replace `path` with `loader: ^sql`, and add `url_env: SHOP_DB` to params: that environment
# variable then holds the URL.
vars:
  since: {type: date, default: 2025-01-01, description: First day to include}

main_source:
  path: shop.db
  params:
    query: select customer_id, total from orders where placed >= :since
    bind: {since: {$init_var: since}}

sources:
  customers:
    path: shop.db
    params:
      query: select id, name from customers where id in :ids
      bind: {ids: {$keys: {as: list}}}
    on: {customer_id: id}
    fields:
      customer: {extract: name}

outputs:
  - to: out/revenue.csv
    aggregate:
      group_by: [customer]
      fields:
        revenue: {sum: total}
