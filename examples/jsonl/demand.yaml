# Nested JSON records, flattened to CSV.
main_source:
  path: parcels.jsonl
  params: {types: {sent: date}}
  fields:
    id: {}
    sent: {}
    city: {extract: to.city}
    kg: {}
    first_scan: {extract: "scans[0].at"}
    note: {optional: true}

fields:
  due: add_days(sent, 3)

outputs:
  - to: out/parcels.csv
    fields: [id, city, kg, sent, due, first_scan, note]
