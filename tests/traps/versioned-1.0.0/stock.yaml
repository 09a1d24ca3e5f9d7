# scalim 1.0.0 wrote published/ from this file. Never write it again with a later release.
name: stock
main_source: {source_id: stock, loader: ^csv, params: {path: stock.csv}, fields: {item: {}, count: {}}}
resources:
  files:
    levels: {csv_file: {path: published}}
    parts: {csv_file: {path: published, filename: "item-{item}", split_by: item}}
  books:
    book: {xlsx: {path: published}}
outputs:
  - {name: levels, to: {file: levels}, fields: [item, count]}
  - {name: parts, to: {file: parts}, fields: [count]}
  - {name: Stock, to: {book: book}, fields: [item, count]}
