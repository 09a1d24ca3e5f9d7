test:
  demand: demand.yaml
  cases:
    - name: 0, 30 and 31 days overdue fall in three bands, and April is left out
      expect:
        Ageing:
          - {customer: "Birch, Oak & Co", 31-60: 2150.75, Total: 2150.75}
          - {customer: Harbour Café, 1-30: 800, Over 60: 250, Total: 1050}
          - {customer: Mill Lane Deli, Not due: 310, Over 60: 0, Unallocated: -100, Total: 210}
          - {Not due: 310, 1-30: 800, 31-60: 2150.75, Over 60: 250, Unallocated: -100, Total: 3410.75}
    - name: each statement ends on the customer's total
      expect:
        Statement:
          - {invoice: INV-104, amount: 2150.75, balance: 2150.75}
          - {invoice: INV-101, amount: 1200, balance: 1200}
          - {invoice: INV-101, amount: -500, balance: 700}
          - {invoice: INV-103, amount: 860, balance: 1560}
          - {invoice: INV-101, amount: -450, balance: 1110}
          - {invoice: CN-007, amount: -60, balance: 1050}
          - {invoice: INV-102, amount: 480.50, balance: 480.50}
          - {invoice: INV-102, amount: -480.50, balance: 0}
          - {invoice: INV-105, amount: 310, balance: 310}
          - {invoice: null, amount: -100, balance: 210}
