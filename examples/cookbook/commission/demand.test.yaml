test:
  demand: demand.yaml
  cases:
    - name: a Saturday takes Friday's rate, and a band starts at its least amount
      expect:
        Commission:
          - {order: 5001, rate: 1.08, euros: 1000, commission: 35}
          - {order: 5002, rate: 1.10, euros: 5000, commission: 175}
          - {order: 5005, rate: 0.85, euros: 494.12, commission: 9.88}
          - {euros: 6494.12, commission: 219.88}
          - {order: 5003, rate: 0.85, euros: 10000, commission: 500}
          - {order: 5004, rate: 1, euros: 999.99, commission: 20}
          - {order: 5006, rate: 1.09, euros: 229.36, commission: 4.59}
          - {order: 5007, rate: 1, euros: -200, commission: -4}
          - {euros: 11029.35, commission: 520.59}
          - {euros: 17523.47, commission: 740.47}
    - name: a sale with no recent rate stops the run
      sources:
        main: [{order: 1, sold: 2025-03-17, seller: Amira, currency: USD, amount: 10}]
      fails: "`rate` comes from a lookup"
