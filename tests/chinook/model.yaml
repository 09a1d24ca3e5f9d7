# The Chinook tables, joined. `data` is a link to the sample data, made by the test.
main_source:
  source_id: lines
  loader: ^csv
  params: {path: data/InvoiceLine.csv}
  fields:
    line_id: {name: Line, extract: InvoiceLineId}
    invoice_id: {name: Invoice}
    track_id: {}
    unit_price: {name: Price, format: "#,##0.00"}
    quantity: {name: Quantity}
sources:
  invoices:
    {loader: ^csv, params: {path: data/Invoice.csv}, key: InvoiceId,
     fields: {customer_id: {}, invoice_date: {name: Date, value_cast: date}, country: {name: Country, extract: BillingCountry}}}
  customers: {loader: ^csv, params: {path: data/Customer.csv}, key: CustomerId, fields: {rep_id: {extract: SupportRepId}}}
  reps: {loader: ^csv, params: {path: data/Employee.csv}, key: EmployeeId, fields: {first_name: {}, last_name: {}}}
  tracks: {loader: ^csv, params: {path: data/Track.csv}, key: TrackId, fields: {track: {name: Track, extract: Name}, album_id: {}, genre_id: {}}}
  albums: {loader: ^csv, params: {path: data/Album.csv}, key: AlbumId, fields: {album: {name: Album, extract: Title}, artist_id: {}}}
  artists: {loader: ^csv, params: {path: data/Artist.csv}, key: ArtistId, fields: {artist: {name: Artist, extract: Name}}}
  genres: {loader: ^csv, params: {path: data/Genre.csv}, key: GenreId, fields: {genre: {name: Genre, extract: Name}}}
relations:
  line_rep:
    steps:
      - {from: lines.invoice_id, to: invoices.InvoiceId}
      - {from: invoices.customer_id, to: customers.CustomerId}
      - {from: customers.rep_id, to: reps.EmployeeId}
  line_artist:
    steps:
      - {from: lines.track_id, to: tracks.TrackId}
      - {from: tracks.album_id, to: albums.AlbumId}
      - {from: albums.artist_id, to: artists.ArtistId}
  track_genre: {steps: [{from: tracks.genre_id, to: genres.GenreId}]}
fields:
  amount: {name: Amount, compute: unit_price * quantity, format: "#,##0.00"}
  rep: {name: Rep, compute: "concat(first_name, ' ', last_name)"}
  month: {name: Month, compute: "format(invoice_date, '%Y-%m')"}
  year: {compute: year(invoice_date)}
