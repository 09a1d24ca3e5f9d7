# Meter readings from a Parquet file.
main_source: readings.parquet

outputs:
  - to: out/usage.csv
    aggregate:
      group_by: [meter]
      fields:
        readings: {count: {}}
        total_kwh: {sum: kwh}
