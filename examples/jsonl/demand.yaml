# Nested JSON records, flattened to CSV.
name: parcels

main_source:
  source_id: parcels
  loader: ^jsonl
  params: {path: parcels.jsonl, types: {sent: date}}
  fields:
    id: {}
    sent: {}
    city: {extract: to.city}
    kg: {}
    first_scan: {extract: "scans[0].at"}
    note: {optional: true}

fields:
  due: {compute: "add_days(sent, 3)"}

resources:
  files:
    parcels: {csv_file: {path: ./out}}

outputs:
  - name: parcels
    to: {file: parcels}
    fields: [id, city, kg, sent, due, first_scan, note]
