stream:
  name: stored
  resources: {files: {out: {csv_file: {path: out}}}}
  steps:
    - {id: days, source: {loader: ^csv, params: {path: "day-*.csv"}}}
    - {id: sums, map: {fields: {so_far: {running_sum: n}}}}
    - {id: out, sink: {file: out}}
