test:
  demand: demand.yaml
  cases:
    - name: a filled blank is a change, and another spelling of a price is none
      expect:
        Changes:
          - {change: Added, sku: "00520", price: null, price_right: 24, supplier: null}
          - {change: Changed, sku: "00102", price: 3.90, price_right: 4.20, supplier: Leaf & Co}
          - {change: Changed, sku: "00205", price: 8, price_right: 8, supplier: null}
          - {change: Changed, sku: "00412", price: 2.10, price_right: 2.40, supplier: Wire Works}
          - {change: Removed, sku: "00310", price: 5.25, price_right: null, supplier: Linen House}
    - name: an export that repeats a product stops the run
      sources:
        main.left: [{sku: A, name: Tea, price: 1, supplier: Leaf}]
        main.right:
          - {sku: A, name: Tea, price: 1, supplier: Leaf}
          - {sku: A, name: Tea, price: 3, supplier: Leaf}
      fails: unique
