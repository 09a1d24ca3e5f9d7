test:
  demand: demand.yaml
  cases:
    - name: an order counts once, at its latest amount, in the month it was placed
      expect:
        Months:
          - {month: 2025-01-01, orders: 2, sales: 350.50}
          - {month: 2025-02-01, orders: 2, sales: 410} # A-004 was cut from 260 to 210 on March's sheet.
          - {month: 2025-03-01, orders: 1, sales: 300}
          - {month: 2025-04-01, orders: 2, sales: 1650}
          - {month: 2025-05-01, orders: 1, sales: 500} # A-008 was pasted twice.
          - {month: 2025-06-01, orders: 2, sales: 675.25} # A-010 is on July's sheet too, as a-010.
          - {month: 2025-07-01, orders: 1, sales: 700}
          - {month: 2025-09-01, orders: 1, sales: 900} # August's sheet has no rows.
          - {month: 2025-10-01, orders: 2, sales: 960}
          - {month: 2025-11-01, orders: 1, sales: 1100}
          - {month: 2025-12-01, orders: 1, sales: 1200}
          - {month: Total, orders: 16, sales: 8745.75}
