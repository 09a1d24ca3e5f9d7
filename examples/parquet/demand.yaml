# Meter readings from a Parquet file. Needs the extra `parquet`.
name: readings

main_source:
  source_id: readings
  loader: ^parquet
  params: {path: readings.parquet}
  fields:
    meter: {}
    kwh: {}

resources:
  files:
    usage: {csv_file: {path: ./out}}

outputs:
  - name: usage
    to: {file: usage}
    aggregate:
      group_by: [meter]
      fields:
        readings: {count: {}}
        total_kwh: {sum: {field: kwh}}
