name: monthly
imports: {model: model.yaml}
main_source: {$import: model.main_source}
sources: {$import: model.sources}
relations: {$import: model.relations}
fields: {$import: model.fields}
vars:
  since: {type: date, compute: "add_months(month_start(today()), -1)", description: First day to include}
  until: {type: date, compute: month_start(today()), description: First day to leave out}
resources:
  books:
    everyone: {xlsx: {path: out, filename: "sales-{since}.xlsx"}}
    per_rep: {xlsx: {path: out, filename: "sales-{since}-{rep}.xlsx", split_by: rep}}
outputs:
  - &country
    name: by_country
    to: {book: everyone, sheet: By country}
    title: Revenue by country, {since} to {until}
    where: &period vars.since <= invoice_date < vars.until
    aggregate:
      group_by: [country]
      fields:
        invoices: &invoices {count_distinct: {field: invoice_id}, name: Invoices}
        revenue: &revenue {sum: {field: amount}, name: Revenue}
        average: {compute: revenue / invoices, name: Average invoice, format: "#,##0.00"}
        part: {share: {of: revenue}, name: Share}
    fields: [country, invoices, revenue, average, part]
    order_by: [-revenue, country]
    totals: {label: Total}
  - &month
    name: by_month
    to: {book: everyone, sheet: By month}
    where: *period
    aggregate:
      group_by: [month]
      fields:
        invoices: *invoices
        revenue: *revenue
        to_date: {running_sum: {field: revenue, order_by: [month]}, name: Running total}
    totals: {label: Total}
    chart: {type: column, x: month, y: [revenue], title: Revenue by month}
  - &artists
    name: top_artists
    to: {book: everyone, sheet: Top artists}
    where: *period
    aggregate:
      group_by: [artist]
      fields: {revenue: *revenue, place: {rank: {by: revenue, top_k: 10}, name: Rank}}
    fields: [place, artist, revenue]
  - &genres
    name: genre_by_year
    to: {book: everyone, sheet: Genre by year}
    where: *period
    aggregate: {group_by: [genre, year], fields: {revenue: *revenue}}
    pivot: {columns: year, values: revenue, total: Total}
    totals: {label: Total}
  - &detail
    name: detail
    to: {book: everyone, sheet: Detail}
    where: *period
    fields: [line_id, invoice_id, invoice_date, country, rep, track, album, artist, genre, unit_price, quantity, amount]
    totals: {label: Total, fields: [quantity, amount]}
  - {<<: *country, name: rep_country, to: {book: per_rep, sheet: By country}}
  - {<<: *month, name: rep_month, to: {book: per_rep, sheet: By month}}
  - {<<: *artists, name: rep_artists, to: {book: per_rep, sheet: Top artists}}
  - {<<: *genres, name: rep_genres, to: {book: per_rep, sheet: Genre by year}}
  - {<<: *detail, name: rep_detail, to: {book: per_rep, sheet: Detail}}
checks:
  - {output: detail, min_rows: 1, unique: [line_id]}
