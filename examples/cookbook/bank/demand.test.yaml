test:
  demand: demand.yaml
  cases:
    - name: a payment made twice, swapped digits, a fee and an uncashed cheque stand out
      expect:
        summary: [{bank: -2118.85, ledger: -1862.70, difference: -256.15}]
        unmatched:
          - {day: 2025-03-13, ref: PAY-884, amount: -318.20}
          - {day: 2025-03-18, ref: INV-102, amount: 480.05}
          - {day: 2025-03-31, ref: null, amount: -12.50}
          - {amount: 149.35}
          - {day: 2025-03-18, ref: INV-102, amount: 480.50}
          - {day: 2025-03-28, ref: PAY-890, amount: -75}
          - {amount: 405.50}
        Matched:
          - {ref: PAY-881, booked: 2025-03-03, amount: -2400}
          - {ref: INV-101, booked: 2025-03-05, amount: 450}
          - {ref: PAY-884, booked: 2025-03-12, amount: -318.20}
