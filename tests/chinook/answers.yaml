name: answers
imports: {model: model.yaml}
main_source: {$import: model.main_source}
sources: {$import: model.sources}
relations: {$import: model.relations}
fields: {$import: model.fields}
_templates:
  out: &out {csv_file: {path: out}}
  by_id: &by_id {header_fields_output_by: field_id}
  revenue: &revenue {sum: {field: amount}}
  invoices: &invoices {count_distinct: {field: invoice_id}}
  average: &average {compute: "round_half_up(revenue / invoices, 2)"}
resources:
  files:
    revenue_by_country: *out
    revenue_by_month: *out
    revenue_by_country_month: *out
    top3_artists_per_genre: *out
    genre_by_year: *out
    rep_totals: *out
outputs:
  - name: by_country
    to: {file: revenue_by_country}
    write: *by_id
    aggregate:
      group_by: [country]
      fields:
        invoices: *invoices
        revenue: *revenue
        avg_invoice: *average
        part: {share: {of: revenue}}
        share_pct: {compute: "round_half_up(100 * part, 2)"}
    fields: [country, invoices, revenue, avg_invoice, share_pct]
    order_by: [-revenue, country]
  - name: by_month
    to: {file: revenue_by_month}
    write: *by_id
    aggregate:
      group_by: [month]
      fields:
        invoices: *invoices
        revenue: *revenue
        running_total: {running_sum: {field: revenue, order_by: [month]}}
        before: {lag: {field: revenue, order_by: [month]}}
        change: {compute: revenue - before}
        change_pct: {compute: "round_half_up(100 * change / before, 2)"}
    fields: [month, invoices, revenue, running_total, change, change_pct]
  - name: by_country_month
    to: {file: revenue_by_country_month}
    write: *by_id
    aggregate: {group_by: [country, month], fields: {revenue: *revenue}}
  - name: top_artists
    to: {file: top3_artists_per_genre}
    write: *by_id
    aggregate:
      group_by: [genre, artist]
      fields: {revenue: *revenue, rank: {rank: {by: revenue, partition_by: [genre], top_k: 3}}}
    fields: [genre, rank, artist, revenue]
  - name: genre_by_year
    to: {file: genre_by_year}
    write: *by_id
    aggregate: {group_by: [genre, year], fields: {revenue: *revenue}}
    pivot: {columns: year, values: revenue, total: total}
  - name: by_rep
    to: {file: rep_totals}
    write: *by_id
    aggregate:
      group_by: [rep_id, rep]
      fields:
        customers: {count_distinct: {field: customer_id}}
        invoices: *invoices
        lines: {count: {}}
        revenue: *revenue
        avg_invoice: *average
    fields: [rep_id, rep, customers, invoices, lines, revenue, avg_invoice]
